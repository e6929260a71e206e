"""The detectors that a config names, and their scores on one run."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from hydra.errors import InstantiationException
from hydra.utils import instantiate

from beacon_rl.errors import InputError
from beacon_rl.runtime.detectors import Detector, Step

_NUMBER = (float, int, np.floating, np.integer, np.bool_)
Thresholds = Mapping[str, float]  # by the name of the score; a lone score is named ""


@dataclass(frozen=True, slots=True)
class Trace:
    """One detector's view of one run, from which its stop at any thresholds can be read."""

    records: dict[str, list[tuple[float, int]]]  # for each score: (a new high, its step)
    causes: dict[int, str | None]  # at those steps, if the detector gives diagnoses

    @property
    def peaks(self) -> dict[str, float]:
        return {name: records[-1][0] for name, records in self.records.items()}


@dataclass(frozen=True)
class Entry:
    name: str
    label: str
    threshold: float | None  # the rule's own, if it has one
    tune: bool
    build: Callable[[], Detector]

    @property
    def own_threshold(self) -> float:
        return math.inf if self.threshold is None else self.threshold

    def trace(self, steps: Sequence[Step], length: int, enough: Thresholds | None = None) -> Trace:
        """Show a new detector a run of `length` calls, or until a score reaches `enough`.

        The last call is left out: a stop after it would change nothing.
        """
        detector, trace = self.build(), Trace({}, {})
        diagnoses, enough = hasattr(detector, "cause"), enough or {}
        highest: dict[str, float] = {}
        done = False
        for step in steps:
            if done or step.number >= length:
                break
            scores = detector.observe(step)
            for name, score in scores.items() if isinstance(scores, dict) else [("", scores)]:
                if not isinstance(score, _NUMBER) or math.isnan(score):
                    raise InputError(f"detector.{self.name} gave {score!r}, not a number")
                if score > highest.get(name, -math.inf):
                    highest[name] = float(score)
                    trace.records.setdefault(name, []).append((highest[name], step.number))
                    done |= highest[name] >= enough.get(name, math.inf)
                    if diagnoses:
                        trace.causes[step.number] = getattr(detector, "cause", None)
        return trace

    def stop(self, trace: Trace, thresholds: Thresholds) -> float:
        """The step after which the run is stopped, or infinity. Unlisted scores keep their own."""
        stop = math.inf
        for name, records in trace.records.items():
            index = bisect_left(records, (thresholds.get(name, self.own_threshold), 0))
            if index < len(records):
                stop = min(stop, records[index][1])
        return stop


def lineup(configs: Mapping[str, Any], data: Literal["simulated", "logs"]) -> list[Entry]:
    """The detectors for this kind of data. One with the key `only` is for that kind alone."""
    entries = []
    for name, config in configs.items():
        if not isinstance(config, Mapping) or "_target_" not in config:
            raise InputError(f"detector.{name} needs a _target_, the dotted path of its class")
        arguments = dict(config)
        if (only := arguments.pop("only", data)) == data:
            entries.append(_entry(name, arguments))
        elif only not in ("simulated", "logs"):
            raise InputError(f"detector.{name}.only must be simulated or logs, not {only!r}")
    if not entries:
        raise InputError(f"none of these detectors is for {data} data: {', '.join(configs)}")
    return entries


def _entry(name: str, arguments: dict[str, Any]) -> Entry:
    label, threshold = str(arguments.pop("label", name)), arguments.pop("threshold", None)
    tune = bool(arguments.pop("tune", True))
    if not isinstance(threshold, int | float) and (threshold is not None or not tune):
        raise InputError(f"detector.{name}.threshold must be a number, not {threshold!r}")
    try:
        build = instantiate(arguments, _partial_=True, _convert_="all")
        sample = build()
    except (InstantiationException, TypeError, ValueError) as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise InputError(f"cannot build detector.{name}: {cause}") from None
    if not callable(getattr(sample, "observe", None)):
        raise InputError(f"detector.{name} has no method observe(step)")
    return Entry(name, label, threshold, tune, build)
