"""Running the benchmark's parts side by side, and showing how far each has got."""

import multiprocessing
import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

REPORT_SECONDS = 10
Item = TypeVar("Item")

_jobs: list[Iterator[Any]] = []  # inherited, since a user's detector may not pickle


def run_all(phase: str, jobs: Mapping[str, Iterable[Item]], workers: int | None) -> list[Item]:
    """What the jobs yield, in order. Only Linux forks safely, so elsewhere they take turns."""
    _jobs[:] = [counted(job, f"{phase}, {name}") for name, job in jobs.items()]
    cores = (workers or len(os.sched_getaffinity(0))) if sys.platform == "linux" else 1
    if (count := min(len(jobs), cores)) < 2:
        return [item for job in _jobs for item in job]
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork")) as pool:
        return [item for items in pool.map(_run, range(len(jobs))) for item in items]


def counted(runs: Iterable[Item], label: str) -> Iterator[Item]:
    """Pass on `runs`, and report their number in whole lines, which a log file can take."""
    count, reported = 0, time.monotonic()
    for count, run in enumerate(runs, 1):
        yield run
        if time.monotonic() - reported > REPORT_SECONDS:
            print(f"{label}: {count} runs so far", file=sys.stderr, flush=True)
            reported = time.monotonic()
    if count:
        print(f"{label}: {count} runs", file=sys.stderr, flush=True)


def _run(number: int) -> list[Any]:
    import torch

    torch.set_num_threads(1)  # the parent's threads did not survive the fork
    return list(_jobs[number])
