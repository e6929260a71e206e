import re
from pathlib import Path

import pytest

from beacon_rl.progress import Episode, Step, ToolEvent, Tracker, track

GUIDES = Path(__file__).parents[2] / "docs/guides"
LOOK = ToolEvent("look", {}, "a hall")


def reached(*steps, **options):
    episode = Episode("a", "task", None, steps)
    return [step.milestones for step in track(episode, Tracker(**options))]


def review(text):
    return Step(ToolEvent("review", {}, text))


def test_a_score_is_a_milestone_when_it_is_the_best_so_far():
    steps = [Step(LOOK, score=score) for score in (2, 1, 3, 3, float("nan"), 4)]
    assert reached(*steps) == [(), (), ("score 3",), (), (), ("score 4",)]
    assert reached(steps[0], score_floor=0) == [("score 2",)]


def test_a_score_in_a_result_counts_only_with_its_threshold():
    assert reached(*(review(f"score {n}") for n in (5, 6))) == [(), ()]
    assert reached(*(review(f"score {n}, threshold 8") for n in (5, 6))) == [(), ("score 6",)]
    assert reached(*(review(f"loss {n}, target 1") for n in (5, 6, 4))) == [(), (), ("score 4",)]


def test_the_environments_flag_has_the_last_word():
    green = ToolEvent("bash", {"command": "pytest"}, "3 passed in 1s")
    assert reached(Step(green, milestone=False), Step(LOOK, milestone="door")) == [(), ("door",)]


def test_a_new_request_makes_old_results_fresh_again():
    steps = Step(LOOK), Step(LOOK), Step(LOOK, after_user_turn=True)
    assert [step.fresh for step in track(Episode("a", "task", None, steps))] == [True, False, True]


def test_in_a_text_game_a_first_visit_is_fresh_and_a_repeat_or_a_refusal_is_not():
    def go(place, result=""):
        text = result or f"You arrive at {place}. The {place} is closed."
        return Step(ToolEvent("go", {"object": f"to {place}"}, text, bool(result)))

    tracker = Tracker()
    tracker.observe(go("mars 1", "Nothing happens."))
    steps = go("drawer 1"), go("drawer 2"), go("drawer 1"), go("moon 1", "Nothing happens.")
    assert [tracker.observe(step).fresh for step in steps] == [True, True, False, False]


@pytest.mark.parametrize("page", ["progress.md", "controller.md"])
def test_the_guides_examples_run(page):
    examples = re.findall(r"```python\n(.*?)```", (GUIDES / page).read_text("utf-8"), re.DOTALL)
    assert any("assert" in example for example in examples)
    exec("\n".join(examples), {})
