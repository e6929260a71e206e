import math

import numpy as np
import pytest

from beacon_rl.experiments.detectors.lineup import Entry, Trace
from beacon_rl.experiments.detectors.scoring import Scored
from beacon_rl.experiments.detectors.thresholds import choose_thresholds, successes_needed
from beacon_rl.experiments.detectors.world import Run
from beacon_rl.progress import ToolEvent
from beacon_rl.runtime import Cause
from beacon_rl.runtime.detectors import Step
from beacon_rl.runtime.detectors.caps import StepCap


class CapThatSaysLoop(StepCap):
    cause = Cause.LOOP


def run(length, last_progress, success=False, cause=None):
    steps = [Step(ToolEvent("t"), number) for number in range(1, length + 1)]
    return Run("env", "agent", steps, success, last_progress, cause)


def test_every_measure_on_runs_with_known_answers():
    cap = Entry("cap", "cap", 30, True, CapThatSaysLoop)
    runs = [
        run(30, 30, success=True),  # a stop after the last call is none
        run(31, 31, success=True),
        run(100, 20, cause=Cause.LOOP),  # caught after 10
        run(100, 10, cause=Cause.AMNESIA),  # after 20, the last that counts
        run(100, 0),  # late
        run(100, 30),  # early
        run(100, 90),  # failed, but not stalled
    ]
    judged = Scored(runs, [cap], window=20).judge(cap, {})
    assert judged.false_stops().value == 1 / 2
    assert judged.recall().value == 2 / 4
    assert judged.stopped_at_all().value == 3 / 4
    assert judged.too_early().value == 1 / 4
    assert judged.delay().value == 20
    assert judged.steps_saved().value == pytest.approx(4 * 70 / (80 + 90 + 100 + 70))
    assert judged.diagnosis().value == 1 / 2


def traces(peaks):
    return [Trace({str(i): [(peak, 1)] for i, peak in enumerate(row)}, {}) for row in peaks]


@pytest.mark.parametrize("scores", [1, 3])
def test_the_bound_holds_with_about_its_confidence(scores):
    rng, rates = np.random.default_rng(0), []
    for _ in range(300):
        chosen = choose_thresholds(traces(rng.random((150, scores))), 0.05, 0.8, lambda _: 0)
        rates.append(1 - math.prod(chosen.values()))  # the true rate, for uniform peaks
    assert 0.8 <= np.mean(np.array(rates) <= 0.05) <= 0.95


def test_too_few_successes_switch_a_detector_off():
    needed = successes_needed(0.01, 0.8)
    assert choose_thresholds(traces([[1]] * (needed - 1)), 0.01, 0.8, len) == {"0": math.inf}
    assert 1 < choose_thresholds(traces([[1]] * needed), 0.01, 0.8, len)["0"] < 1.001


def test_the_cuts_go_to_the_score_that_has_merit():
    past = traces(np.random.default_rng(0).random((400, 2)))
    first = choose_thresholds(past, 0.05, 0.8, lambda tried: -tried["0"])
    second = choose_thresholds(past, 0.05, 0.8, lambda tried: -tried["1"])
    assert first["0"] < second["0"] and second["1"] < first["1"]
