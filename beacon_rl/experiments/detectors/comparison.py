"""The open-loop benchmark: tune on some tasks, then judge on others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tqdm import tqdm

from beacon_rl.errors import InputError
from beacon_rl.experiments.detectors.checkpoints import Checkpoint
from beacon_rl.experiments.detectors.config import Config
from beacon_rl.experiments.detectors.lineup import Entry, Thresholds
from beacon_rl.experiments.detectors.scoring import Judged, Scored
from beacon_rl.experiments.detectors.seat import Run
from beacon_rl.experiments.detectors.simulation import Split, simulate
from beacon_rl.experiments.detectors.tuning import budget_for, successes_needed

SWEEP = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5)  # false-stop budgets


@dataclass(frozen=True)
class Comparison:
    tuning_runs: int
    runs: Scored
    own: list[Judged]  # at each rule's own threshold
    tuned: list[Judged]  # at the false-stop budget; empty if too few runs succeeded
    curves: list[list[Judged]]  # for each tuned detector, at each budget of the sweep


def compare(
    config: Config, entries: Sequence[Entry], checkpoints: Sequence[Checkpoint]
) -> Comparison:
    def play(split: Split) -> Iterator[Run]:
        runs = simulate(config, split, checkpoints)
        yield from tqdm(runs, desc=split, unit=" runs", leave=False, disable=None)

    false_stops, confidence = config.bound
    tunable = [entry for entry in entries if entry.tune]
    tuning = Scored(play("tuning"), tunable, config.window, only_to_window=True)
    count = int(tuning.healthy.sum())
    budgets = {
        rate: budget
        for rate in sorted({false_stops, *SWEEP})
        if (budget := budget_for(range(count), rate, confidence))
    }
    if false_stops not in budgets:
        if config.false_stops or config.confidence:
            raise InputError(too_few(config, count))
        tunable = []
    sweeps = {e.name: [tuning.tune(e, budget) for budget in budgets.values()] for e in tunable}
    enough = {entry.name: _highest(entry, sweeps[entry.name]) for entry in tunable}
    runs = Scored(play("test"), entries, config.window, enough)
    curves = [[runs.judge(entry, chosen) for chosen in sweeps[entry.name]] for entry in tunable]
    own = [runs.judge(entry, {}) for entry in entries if entry.threshold is not None]
    tuned = [curve[list(budgets).index(false_stops)] for curve in curves]
    return Comparison(count, runs, own, tuned, curves)


def too_few(config: Config, successes: int) -> str:
    return (
        f"false_stops={config.bound[0]:g} needs {successes_needed(*config.bound)} successful "
        f"tuning runs, and there are {successes}; raise false_stops or tuning_episodes"
    )


def _highest(entry: Entry, sweep: list[Thresholds]) -> Thresholds:
    """A score at or above these has stopped its run at every threshold that will be tried."""
    own = [] if entry.threshold is None else [entry.threshold]
    return {name: max(own + [chosen[name] for chosen in sweep]) for name in sweep[0]}
