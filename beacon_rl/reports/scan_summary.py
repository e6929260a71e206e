"""What `scan` found, in words: a line for one run, and totals for many."""

from collections import Counter
from typing import NamedTuple

from beacon_rl.runtime import Cause
from beacon_rl.runtime.replay import Replay


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe(run: Replay) -> str:
    parts = [count(len(run.verdicts), "step")]
    if run.milestones:
        parts.append(count(len(run.milestones), "milestone"))
    if run.alarm_step is None:
        return ", ".join([*parts, "no stall"])
    parts.append(f"alarm at {run.alarm_step}")
    if run.halt_step:
        parts.append(f"halt at {run.halt_step}")
    return f"{', '.join(parts)}: {run.reason}"


class _Totals(NamedTuple):
    """All that the summary keeps of a run, so that its text can be freed."""

    task: str
    success: bool | None
    steps: int
    stalled_steps: int
    steps_saved: int
    cut_short: bool


class Summary:
    def __init__(self) -> None:
        self.runs: list[_Totals] = []
        self._counts: Counter[str] = Counter()
        self._causes: Counter[Cause | None] = Counter()

    def add(self, run: Replay) -> None:
        episode, steps = run.episode, len(run.verdicts)
        lost = run.stalled_steps, run.steps_saved
        self.runs.append(_Totals(episode.task, episode.success, steps, *lost, run.cut_short))
        self._counts.update(
            empty=not steps,
            unanswered=run.verdicts.count(None),
            compactions=episode.compactions,
            halted=run.halt_step is not None,
            progressed=bool(run.milestones),
        )
        if run.finding:
            self._causes[run.finding.cause] += 1
            self._counts.update(
                kept=len(run.milestones), stalled_with_progress=bool(run.milestones)
            )

    def rows(self) -> list[tuple[str, str]]:
        """Labelled lines. A run without tool calls can't stall, so it is in no share."""
        from beacon_rl.reports.stats import proportion, ratio  # slow, and `--json` needs neither

        def runs_share(part: int, whole: int) -> str:
            return f"{part:,} of {whole:,}, {proportion(part, whole).format(1, percent=True)} %"

        def steps_share(runs: list[_Totals], field: str) -> str:
            parts, wholes = [getattr(run, field) for run in runs], [run.steps for run in runs]
            if not any(parts):  # a bootstrap would claim certainty
                return f"0 of {sum(wholes):,}"
            share = ratio(parts, wholes, [run.task for run in runs])
            return f"{sum(parts):,} of {sum(wholes):,}, {share.format(1, percent=True)} %"

        counts, stalled = self._counts, self._causes.total()
        runs = [run for run in self.runs if run.steps]
        steps = count(sum(run.steps for run in runs), "step")
        rows = [
            (
                "Runs",
                f"{len(runs):,}, with {steps} and {count(counts['compactions'], 'compaction')}",
            )
        ]
        if not runs:
            return rows
        causes = [f"{cause.replace('_', ' ')} {self._causes[cause]:,}" for cause in Cause]
        causes += [f"a limit {self._causes[None]:,}"] if self._causes[None] else []
        rows += [
            ("Stalled runs", runs_share(stalled, len(runs))),
            ("Halted runs", runs_share(counts["halted"], len(runs))),
            ("Wasted steps", f"{steps_share(runs, 'stalled_steps')}: stale steps inside stalls"),
            ("Saved by halting", f"{steps_share(runs, 'steps_saved')}: steps after a halt"),
            ("Causes", ", ".join(causes)),
            (
                "Partial progress",
                f"{count(counts['progressed'], 'run')} reached a milestone; "
                f"{counts['stalled_with_progress']:,} of them stalled, "
                f"with {count(counts['kept'], 'milestone')} to keep",
            ),
        ]
        if good := [run for run in runs if run.success]:
            share = runs_share(sum(run.cut_short for run in good), len(good))
            rows.append(("Successful runs", f"{share}: halted before their last call"))
        if failed := [run for run in runs if run.success is False]:
            rows.append(("Failed runs", f"{steps_share(failed, 'steps_saved')}: steps saved"))
        return [*rows, ("", "Brackets are 95% intervals.")]

    def caveats(self) -> list[str]:
        """What could not be judged, lest a log that we misread pass for a healthy one."""
        empty, unanswered = self._counts["empty"], self._counts["unanswered"]
        found = [f"{count(empty, 'run')} had no tool calls"] if empty else []
        if unanswered:
            found.append(f"{count(unanswered, 'call')} had no result in the log to judge")
        return found
