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
class ScoreHistory:
    """One detector's view of one run, from which its stop at any thresholds can be read."""

    records: dict[str, list[tuple[float, int]]]  # for each score: (a new high, its step)
    causes: dict[float, str | None]  # at those steps, if the detector gives diagnoses
    warnings: list[int] | None = None  # the steps at which it warned, if it ever does


@dataclass(frozen=True)
class Contender:
    """A detector as the config sets it up."""

    name: str
    label: str
    threshold: float  # the rule's own; infinite if it has none
    tune: bool
    build: Callable[[], Detector]

    def trace(
        self, steps: Sequence[Step], length: int, enough: Thresholds | None = None
    ) -> ScoreHistory:
        """Show a new detector a run of `length` calls, or until a score reaches `enough`.

        The last call is left out: a stop after it would change nothing.
        """
        detector: Any = self.build()
        trace = ScoreHistory({}, {}, [] if hasattr(detector, "warning") else None)
        diagnoses, enough = hasattr(detector, "cause"), enough or {}
        highest: dict[str, float] = {}
        done = False
        for step in steps:
            if done or step.number >= length:
                break
            scores = detector.observe(step)
            if trace.warnings is not None and detector.warning >= self.threshold:
                trace.warnings.append(step.number)
            for name, score in scores.items() if isinstance(scores, dict) else [("", scores)]:
                if not isinstance(score, _NUMBER) or math.isnan(score):
                    raise InputError(f"detector.{self.name} gave {score!r}, not a number")
                if score > highest.get(name, -math.inf):
                    highest[name] = float(score)
                    trace.records.setdefault(name, []).append((highest[name], step.number))
                    done |= highest[name] >= enough.get(name, math.inf)
                    if diagnoses:
                        trace.causes[step.number] = detector.cause
        return trace

    def stop(self, trace: ScoreHistory, thresholds: Thresholds) -> float:
        """The step after which the run is stopped, or infinity. Unlisted scores keep their own."""
        stop = math.inf
        for name, records in trace.records.items():
            index = bisect_left(records, (thresholds.get(name, self.threshold), 0))
            if index < len(records):
                stop = min(stop, records[index][1])
        return stop


def lineup(configs: Mapping[str, Any], data: Literal["simulated", "logs"]) -> list[Contender]:
    """The detectors for this kind of data. One with the key `only` is for that kind alone."""
    contenders = []
    for name, config in configs.items():
        if not isinstance(config, Mapping) or "_target_" not in config:
            raise InputError(f"detector.{name} needs a _target_, the dotted path of its class")
        arguments = dict(config)
        if (only := arguments.pop("only", data)) == data:
            contenders.append(_contender(name, arguments))
        elif only not in ("simulated", "logs"):
            raise InputError(f"detector.{name}.only must be simulated or logs, not {only!r}")
    if not contenders:
        raise InputError(f"none of these detectors is for {data} data: {', '.join(configs)}")
    if len({each.label for each in contenders}) < len(contenders):
        raise InputError("two detectors have the same label, so a table could not tell them apart")
    return contenders


def _contender(name: str, arguments: dict[str, Any]) -> Contender:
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
    return Contender(name, label, math.inf if threshold is None else threshold, tune, build)
