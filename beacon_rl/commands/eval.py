"""`beacon-rl eval`"""

import argparse
import importlib
import json
from typing import TYPE_CHECKING

from beacon_rl.errors import InputError
from beacon_rl.reports.stats import proportion
from beacon_rl.runtime.reporting.terminal import printable

if TYPE_CHECKING:
    from beacon_rl.train.trainer import Trainer


def describe_outcomes(outcomes: dict[str, float], episodes: int) -> str:
    success = proportion(round(outcomes["success"] * episodes), episodes)
    return (
        f"success on {episodes} unseen tasks: {success.value:.1%} "
        f"(95% interval {success.low:.1%} to {success.high:.1%}); "
        f"partial progress {outcomes['partial']:.1%}, mean return {outcomes['return']:.2f}"
    )


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="beacon-rl eval", description="Evaluate a run's policy on unseen tasks."
    )
    parser.add_argument("run_dir")
    parser.add_argument("--episodes", type=int, help="default: the run's eval.episodes")
    parser.add_argument("--show", action="store_true", help="also print one episode")
    parser.add_argument("--greedy", action="store_true", help="take the likeliest action")
    parser.add_argument("--checkpoint", choices=("latest", "start"), default="latest")
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module of yours that the run's environment, policy or estimator is in",
    )
    arguments = parser.parse_args(argv)
    if arguments.episodes is not None and arguments.episodes < 1:
        raise InputError(f"--episodes must be at least 1, not {arguments.episodes}")
    for module in arguments.modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise InputError(f"cannot import {module}: {error}") from None

    from beacon_rl.train.evaluation import evaluate
    from beacon_rl.train.run import open_run

    with open_run(arguments.run_dir, arguments.checkpoint) as run:
        if arguments.show:
            _print_episode(run, arguments.greedy)
        episodes = arguments.episodes or run.config.eval.episodes
        outcomes = evaluate(run.policy, run.eval_envs, episodes, arguments.greedy)
        print(f"iteration {run.iteration}: {describe_outcomes(outcomes, episodes)}")
    return 0


def _print_episode(run: "Trainer", greedy: bool) -> None:
    from beacon_rl.train.evaluation import first_episode

    episode, events = first_episode(run.policy, run.eval_envs, greedy)
    for index, event in enumerate(events):
        arguments = ", ".join(
            f"{k}={json.dumps(v, default=str)}" for k, v in event.arguments.items()
        )
        mark = "  [milestone]" * bool(episode.steps["milestone"][index])
        print(f"{index + 1:3} {event.tool}({arguments}){mark}")
        for line in event.result.splitlines():
            print(f"      {printable(line.expandtabs())}")
    ending = "out of steps" if episode.truncated[0] else "failure"
    print(f"ended: {'success' if episode.success[0] else ending}\n")
