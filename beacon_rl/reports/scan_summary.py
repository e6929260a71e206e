"""What `scan` found, in words: a line for one run, and totals for many."""

from collections import Counter
from typing import NamedTuple

from beacon_rl.progress import REPLY
from beacon_rl.runtime import Cause
from beacon_rl.runtime.replay import Replay
from beacon_rl.runtime.traces.usage import Price, no_money_because


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe(run: Replay) -> str:
    parts = [count(len(run.verdicts), "step")]
    if run.milestones:
        parts.append(count(len(run.milestones), "milestone"))
    if run.answers:
        parts.append(f"answered a warning after {', '.join(map(str, run.answers))}")
    if run.alarm_step is None:
        return ", ".join([*parts, "no stall" if run.judged else "nothing to judge"])
    parts.append(f"alarm at {run.alarm_step}")
    if run.halt_step:
        parts.append(f"halt at {run.halt_step}")
    return f"{', '.join(parts)}: {run.reason}"


def amounts(run: Replay, price: Price | None) -> dict[str, float]:
    """The run's `steps`, `tokens` and `cost`, each also with the suffix `_wasted` and `_saved`."""
    found: dict[str, float] = {}
    for suffix, steps in ("", run.episode.steps), ("_wasted", run.wasted), ("_saved", run.saved):
        found[f"steps{suffix}"] = len(steps)
        found[f"tokens{suffix}"] = sum(step.tokens or 0 for step in steps)
        if price:
            found[f"cost{suffix}"] = sum(map(price.of, steps), 0.0)
    return found


class RunTotals(NamedTuple):
    """All that the summary keeps of a run, so that its text can be freed."""

    task: str
    success: bool | None
    cut_short: bool
    amounts: dict[str, float]


class ScanSummary:
    """Totals over the runs in which something could be judged."""

    def __init__(self, price: Price | None = None) -> None:
        self.runs: list[RunTotals] = []
        self.causes: Counter[Cause | None] = Counter()  # one for each stalled run
        self._price, self._price_gaps = price, set[str]()
        self._counts: Counter[str] = Counter()

    def add(self, run: Replay) -> None:
        episode = run.episode
        unanswered = sum(not (s.answered or s.event.tool == REPLY) for s in episode.steps)
        self._counts.update(empty=not (run.judged or unanswered), unanswered=unanswered)
        if self._price:
            self._price_gaps |= self._price.gaps(episode.steps)
        if not run.judged:
            return
        spent = amounts(run, self._price)
        self.runs.append(RunTotals(episode.task, episode.success, run.cut_short, spent))
        self._counts.update(compactions=episode.compactions, halted=run.halt_step is not None)
        self._counts.update(steps=len(episode.steps), progressed=bool(run.milestones))
        if run.finding:
            self.causes[run.finding.cause] += 1
            self._counts["kept"] += len(run.milestones)
            self._counts["stalled_with_progress"] += bool(run.milestones)

    def rows(self) -> list[tuple[str, str]]:
        """Labelled lines."""
        runs, counts = self.runs, self._counts
        if not runs:
            return [("Runs", "none that could be judged")]
        steps = count(counts["steps"], "step")
        compactions = count(counts["compactions"], "compaction")
        causes = [f"{cause.replace('_', ' ')} {self.causes[cause]:,}" for cause in Cause]
        causes += [f"a limit {self.causes[None]:,}"] if self.causes[None] else []
        rows = [
            ("Runs", f"{len(runs):,}, with {steps} and {compactions}"),
            ("Stalled runs", _runs_share(self.causes.total(), len(runs))),
            ("Halted runs", _runs_share(counts["halted"], len(runs))),
            ("Wasted steps", f"{_share(runs, 'wasted', 'steps')}: stale steps inside stalls"),
            ("Saved by halting", f"{_share(runs, 'saved', 'steps')}: steps after a halt"),
            *self._usage_rows(),
            ("Causes", ", ".join(causes)),
            (
                "Partial progress",
                f"{count(counts['progressed'], 'run')} reached a milestone; "
                f"{counts['stalled_with_progress']:,} of them stalled, "
                f"with {count(counts['kept'], 'milestone')} to keep",
            ),
        ]
        if good := [run for run in runs if run.success]:
            share = _runs_share(sum(run.cut_short for run in good), len(good))
            rows.append(("Successful runs", f"{share}: halted before their last call"))
        if failed := [run for run in runs if run.success is False]:
            rows.append(("Failed runs", f"{_share(failed, 'saved', 'steps')}: steps saved"))
        return [*rows, ("", "Brackets are 95% intervals.")]

    def _usage_rows(self) -> list[tuple[str, str]]:
        if not (runs := [run for run in self.runs if run.amounts["tokens"]]):
            return []
        among = f": in the {count(len(runs), 'run')} with usage" if runs != self.runs else ""
        units = {"tokens": "tokens"}
        if self._price and not self._price_gaps:
            units["money"] = "cost"
        return [
            (f"{part.title()} {name}", _share(runs, part, unit) + among)
            for name, unit in units.items()
            for part in ("wasted", "saved")
        ]

    def caveats(self) -> list[str]:
        """What could not be judged, lest a log that we misread pass for a healthy one."""
        empty, unanswered = self._counts["empty"], self._counts["unanswered"]
        found = [f"{count(empty, 'run')} had no tool calls"] if empty else []
        if unanswered:
            found.append(f"{count(unanswered, 'call')} had no result in the log to judge")
        if self._price and (uncounted := sum(not run.amounts["tokens"] for run in self.runs)):
            runs = count(uncounted, "run")
            found.append(f"{runs} had no token usage, step by step, to put a price on")
        return [*found, no_money_because(self._price_gaps)] if self._price_gaps else found


def _runs_share(part: int, whole: int) -> str:
    from beacon_rl.reports.stats import proportion  # slow to import, and `--json` needs none

    return f"{part:,} of {whole:,}, {proportion(part, whole).format(1, percent=True)} %"


def _share(runs: list[RunTotals], part: str, unit: str) -> str:
    from beacon_rl.reports.stats import ratio

    parts = [run.amounts[f"{unit}_{part}"] for run in runs]
    wholes = [run.amounts[unit] for run in runs]
    digits = 0 if unit != "cost" else 2 if sum(wholes) >= 1 else 4
    sums = f"{sum(parts):,.{digits}f} of {sum(wholes):,.{digits}f}"
    if not any(parts):  # a bootstrap would claim certainty
        return sums
    return f"{sums}, {ratio(parts, wholes, [r.task for r in runs]).format(1, percent=True)} %"
