import math

import numpy as np
import pytest

from beacon_rl.experiments.detectors.lineup import Contender, ScoreHistory
from beacon_rl.experiments.detectors.scoring import BenchmarkRun, ScoredRuns, score
from beacon_rl.experiments.detectors.tuning import budget_for, successes_needed, tune
from beacon_rl.progress import ToolEvent
from beacon_rl.runtime import Cause
from beacon_rl.runtime.calibration.thresholds import Budget
from beacon_rl.runtime.detectors import Step
from beacon_rl.runtime.detectors.caps import StepCap


class CapThatSaysLoop(StepCap):
    cause, warning = Cause.LOOP, 0

    def observe(self, step):
        self.warning = 30 * (step.number in (15, 40))  # the second comes after the stop
        return super().observe(step)


def run(length, last_progress, success=False, cause=None):
    steps = [Step(ToolEvent("t"), number) for number in range(1, length + 1)]
    return BenchmarkRun("task", success, steps, length, last_progress, cause=cause)


def test_every_measure_on_runs_with_known_answers():
    cap = Contender("cap", "cap", 30, True, CapThatSaysLoop)
    runs = [
        run(30, 30, success=True),  # a stop after the last call is none
        run(31, 31, success=True),
        run(100, 20, cause=Cause.LOOP),  # caught after 10
        run(100, 10, cause=Cause.AMNESIA),  # after 20, the last that counts
        run(100, 0),  # late
        run(100, 30),  # early
        run(100, 90),  # failed, but not stalled
    ]
    scored = ScoredRuns(score(runs, [cap]), window=20)
    judged = scored.stops(cap, {}, scored.all)
    assert judged.stopped(scored.healthy).value == 1 / 2
    assert judged.warned(scored.healthy).value == 1
    assert judged.warned(scored.stalled, in_window=True).value == 2 / 4
    assert judged.recall().value == 2 / 4
    assert judged.recall(window=100).value == 3 / 4
    assert judged.too_early().value == 1 / 4
    assert judged.delay().value == 20
    assert judged.saved(scored.stalled).value == pytest.approx(4 * 70 / (80 + 90 + 100 + 70))
    assert judged.diagnosis().value == 1 / 2


def tuned(peaks, confidence, merit=lambda _: 0):
    traces = [
        ScoreHistory({str(i): [(peak, 1)] for i, peak in enumerate(row)}, {}) for row in peaks
    ]
    tasks = range(len(traces))
    return tune(traces, tasks, budget_for(tasks, 0.05, confidence), merit)


@pytest.mark.parametrize("scores", [1, 3])
def test_the_bound_holds_on_average_or_with_about_its_confidence(scores):
    rng = np.random.default_rng(0)

    def true_rates(confidence):  # for uniform peaks
        chosen = (tuned(rng.random((139, scores)), confidence) for _ in range(200))
        return np.array([1 - math.prod(thresholds.values()) for thresholds in chosen])

    assert true_rates(None).mean() == pytest.approx(0.05, abs=0.004)
    assert 0.78 <= np.mean(true_rates(0.8) <= 0.05) <= 0.95


@pytest.mark.parametrize(("confidence", "needed"), [(0.8, 161), (None, 99)])
def test_too_few_successes_give_no_budget(confidence, needed):
    assert successes_needed(0.01, confidence) == needed
    assert budget_for(range(needed), 0.01, confidence)
    assert not budget_for(range(needed - 1), 0.01, confidence)


def test_the_budget_goes_to_the_score_that_has_merit():
    past = np.random.default_rng(0).random((400, 2))
    first, second = (tuned(past, 0.8, lambda tried, name=name: -tried[name]) for name in "01")
    assert first["0"] < second["0"] and second["1"] < first["1"]


@pytest.mark.parametrize(("own", "kept"), [(98, True), (90, False)])
def test_one_score_may_take_what_the_others_own_thresholds_leave(own, kept):
    """Of 99 runs, 4 may be stopped. `b` at 98 stops one, which leaves three to `a`."""
    runs = [ScoreHistory({"a": [(n / 100, 1)], "b": [(98.0 - n, 1)]}, {}) for n in range(99)]
    chosen = tune(runs, range(99), Budget.of(0.05), lambda tried: tried["b"] == own, own)
    assert (chosen == pytest.approx({"a": 0.95, "b": own})) == kept
    assert (chosen["b"] > 90) and sum(n / 100 >= chosen["a"] for n in range(99)) <= 3
