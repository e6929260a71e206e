"""The open-loop benchmark: tune on some tasks, then judge on others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tqdm import tqdm

from beacon_rl.errors import InputError
from beacon_rl.experiments.detectors.checkpoints import Checkpoint
from beacon_rl.experiments.detectors.config import Config
from beacon_rl.experiments.detectors.lineup import Entry, Thresholds
from beacon_rl.experiments.detectors.scoring import Judged, Scored
from beacon_rl.experiments.detectors.simulation import Split, worlds
from beacon_rl.experiments.detectors.thresholds import successes_needed
from beacon_rl.experiments.detectors.world import Run

SWEEP = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5)  # false-stop budgets


@dataclass(frozen=True)
class Comparison:
    tuning_runs: int
    runs: Scored
    own: list[Judged]  # at each rule's own threshold
    tuned: list[Judged]  # at the false-stop budget
    curves: list[list[Judged]]  # for each tuned detector, at each budget of the sweep


def compare(
    config: Config, entries: Sequence[Entry], checkpoints: Sequence[Checkpoint]
) -> Comparison:
    def play(split: Split) -> Iterator[Run]:
        runs = (run for world in worlds(config, checkpoints, split) for run in world.play())
        yield from tqdm(runs, desc=split, unit=" runs", leave=False, disable=None)

    budget, confidence = config.bound
    tunable = [entry for entry in entries if entry.tune]
    tuning = Scored(play("tuning"), tunable, config.window, only_to_window=True)
    count, needed = int(tuning.healthy.sum()), successes_needed(budget, confidence)
    if count < needed:
        raise InputError(
            f"false_stops={budget:g} needs {needed} successful tuning runs, and there are "
            f"{count}; raise false_stops or tuning_episodes.healthy"
        )
    rates = sorted({budget, *(r for r in SWEEP if successes_needed(r, confidence) <= count)})
    sweeps = {e.name: [tuning.tune(e, rate, confidence) for rate in rates] for e in tunable}
    enough = {entry.name: _highest(entry, sweeps[entry.name]) for entry in tunable}
    runs = Scored(play("test"), entries, config.window, enough)
    curves = [[runs.judge(entry, chosen) for chosen in sweeps[entry.name]] for entry in tunable]
    own = [runs.judge(entry, {}) for entry in entries if entry.threshold is not None]
    return Comparison(count, runs, own, [curve[rates.index(budget)] for curve in curves], curves)


def _highest(entry: Entry, sweep: list[Thresholds]) -> Thresholds:
    """A score at or above these has stopped its run at every threshold that will be tried."""
    own = [] if entry.threshold is None else [entry.threshold]
    return {name: max(own + [chosen[name] for chosen in sweep]) for name in sweep[0]}
