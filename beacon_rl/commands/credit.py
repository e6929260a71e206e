"""`beacon-rl credit`: give each step of an agent's logs its advantage."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from beacon_rl.commands.log_input import LogInput, add_log_paths, has_results
from beacon_rl.credit import ESTIMATORS, Credit
from beacon_rl.credit.episodes import StepCredit, credit_episodes
from beacon_rl.credit.settings import Settings
from beacon_rl.errors import InputError
from beacon_rl.progress import Episode
from beacon_rl.progress.discovery import DiscoveredMilestones, Discovery, agreement
from beacon_rl.runtime.replay import replay
from beacon_rl.runtime.reporting.quotations import printable

SETTINGS = [field for field in fields(Settings) if field.type in (float, str, bool)]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="beacon-rl credit",
        description="Give each step of each logged run its advantage. Runs with one `task` are a "
        "group, and `success` is a reward of 10 unless the runs' own rewards pay for it.",
    )
    add_log_paths(parser)
    add = parser.add_argument
    add("--estimator", default="beacon", help=f"{', '.join(ESTIMATORS)}, or your module.function")
    add("--json", action="store_true", help="print one JSON object for each step")
    add("--html", type=Path, metavar="PAGE", help="write each run's timeline, with its advantages")
    add("--excerpts", action="store_true", help="let the page quote calls and results")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--segmentation",
        choices=("structural", "discovered"),
        help="cut at the milestones that the log shows (the default), or learn them from outcomes",
    )
    source.add_argument("--milestones", type=Path, metavar="FILE", help="cut at saved milestones")
    add("--save-milestones", type=Path, metavar="FILE", help="save what was discovered")
    group = parser.add_argument_group("the estimator's settings")
    for field in SETTINGS:
        how: dict[str, Any] = {"type": field.type, "metavar": str(field.default)}
        if field.type is bool:
            how = {"action": "store_true"}
        group.add_argument(f"--{field.name.replace('_', '-')}", default=argparse.SUPPRESS, **how)
    return parser


def main(argv: list[str]) -> int:
    options = _parser().parse_intermixed_args(argv)
    settings = {f.name: getattr(options, f.name) for f in SETTINGS if f.name in options}
    method = Credit.named(options.estimator, **settings)
    if options.save_milestones and options.segmentation != "discovered":
        raise InputError("--save-milestones needs --segmentation discovered")
    if options.save_milestones and options.save_milestones.exists():
        raise InputError(f"{options.save_milestones} exists; remove it, or choose another name")
    if options.excerpts and not options.html:
        raise InputError("--excerpts needs --html")
    page = None
    if options.html:
        from beacon_rl.reports.timeline import Timeline

        page = Timeline(options.html, excerpts=options.excerpts)

    logs = LogInput("credit", options.paths, _can_be_credited)
    episodes: Iterable[Episode] = logs
    if options.segmentation == "discovered":
        episodes = _discover(list(logs), options.save_milestones)
    elif options.milestones:
        episodes = map(DiscoveredMilestones.load(options.milestones).mark, logs)
    runs: list[Episode] = []

    def noted() -> Iterator[Episode]:
        for episode in episodes:
            runs.append(episode if page else replace(episode, steps=(), prompt=""))
            yield episode

    credits, unknown = credit_episodes(method, noted())
    for run, credit in zip(runs, credits, strict=True):
        if options.json:
            for number, step in enumerate(credit, 1):
                print(json.dumps({"id": run.id, "step": number, **step._asdict()}))
        else:
            print(f"{printable(run.id)}: {_in_words(credit)}")
        if page:
            page.add(replay(run), advantages=[step.advantage for step in credit])
    if page and runs:
        page.write()
    for caveat in _caveats(runs, credits, unknown):
        print(f"warning: {caveat}", file=sys.stderr)
    return logs.finish()


def _can_be_credited(run: Episode) -> bool:
    stated = (run.success, run.reward, *(step.reward for step in run.steps))
    return has_results(run) or any(value is not None for value in stated)


def _discover(episodes: list[Episode], save_to: Path | None) -> Iterator[Episode]:
    found = Discovery().learn(episodes)
    print(printable(f"Discovered milestones:\n{found}", keep="\n"), file=sys.stderr)
    if any(step.milestone for episode in episodes for step in episode.steps):
        print(f"Against the log's own milestones: {agreement(found, episodes)}", file=sys.stderr)
    if save_to:
        found.save(save_to)
    return map(found.mark, episodes)


def _in_words(credit: list[StepCredit]) -> str:
    if not credit:
        return "no steps"
    values = [step.advantage for step in credit]
    return (
        f"{len(credit)} steps, {sum(step.milestone for step in credit)} milestones; mean "
        f"advantage {sum(values) / len(values):+.2f}, from {min(values):+.2f} to {max(values):+.2f}"
    )


def _caveats(runs: list[Episode], credits: list[list[StepCredit]], unknown: int) -> Iterator[str]:
    sizes = Counter(run.task for run in runs)
    if alone := list(sizes.values()).count(1):
        yield f"{alone} run(s) share their `task` with no other, so have none to be compared with"
    if unknown:
        yield (
            f"{unknown} run(s) state neither `success` nor a reward for the whole run, and are "
            "credited for their milestones alone"
        )
    if empty := credits.count([]):
        yield f"{empty} run(s) have no step, and count in their groups by their outcome alone"
    on_the_way = (
        credit[:-1] if run.success else credit for run, credit in zip(runs, credits, strict=True)
    )
    if any(credits) and not any(step.milestone for credit in on_the_way for step in credit):
        yield "no step reached a milestone on the way; `--segmentation discovered` may learn some"
