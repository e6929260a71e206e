"""Time and peak memory: to reach 80% success, at ten times the size, and over a long run.

Each measurement has a process of its own. Times leave out the imports. Linux only.
"""

import argparse
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from beacon_rl.reports import stats
from beacon_rl.train.config import load_config
from beacon_rl.train.evaluation import evaluate
from beacon_rl.train.trainer import Trainer


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def trainer(overrides: str) -> Trainer:
    return Trainer(load_config(f"eval.every=0 {overrides}".split()))


def to_target(overrides: str) -> tuple[float, ...]:
    """Warm start and train until a batch, and then 128 unseen tasks, show 80%."""
    with trainer(overrides) as run:
        started, reached = time.perf_counter(), False
        run.warm_start()
        while not reached and run.iteration < 2 * run.config.train.iterations:
            reached = run.step()["train/success"] >= 0.8
            reached = reached and evaluate(run.policy, run.eval_envs, 128)["success"] >= 0.8
        return time.perf_counter() - started, peak_megabytes(), reached


def one_iteration(overrides: str) -> tuple[float, ...]:
    with trainer(overrides) as run:
        before, started = peak_megabytes(), time.perf_counter()
        for _ in range(3):
            run.step()
        return 1000 * (time.perf_counter() - started) / 3, peak_megabytes() - before


def long_run(overrides: str) -> tuple[float, ...]:
    with trainer(overrides) as run:
        run.warm_start()
        peaks = [(run.step(), peak_megabytes())[1] for _ in range(1000)]
        return peaks[99], peaks[499], peaks[999]


def measure(job: Callable[[str], tuple[float, ...]], overrides: str, seeds: int) -> Any:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        return np.transpose(list(pool.map(job, [f"{overrides} seed={s}" for s in range(seeds)])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = parser.parse_args().seeds
    arms = ("algo=beacon", "algo=beacon_plus")
    for overrides in (f"env={env} {arm}" for env in ("tool_chain", "minigrid") for arm in arms):
        seconds, peak, reached = measure(to_target, overrides, seeds)
        print(
            f"to 80%, {overrides}: {stats.median(seconds).format(1)} s, "
            f"{stats.median(peak).format(0)} MB, reached by {reached.sum():.0f} of {seeds}"
        )
    sizes = ("", "+env.kwargs.milestones=90", "train.groups=160")
    for overrides in (f"{arm} {size}" for arm in arms for size in sizes):
        spent, growth = measure(one_iteration, overrides, min(seeds, 3))
        print(
            f"an iteration, {overrides}: {stats.mean(spent).format(0)} ms, +{growth.mean():.0f} MB"
        )
    for arm in arms:
        peaks = measure(long_run, arm, 1)[:, 0].round()
        print(f"peak MB after 100, 500 and 1000 iterations, {arm}:", *peaks)


if __name__ == "__main__":
    main()
