import pytest

from beacon_rl.progress import Progress
from beacon_rl.train.stalls import StallCutter


def cuts(*episodes, groups=None):
    """When each episode is cut. `f` is a fresh step, `.` a stale one, `m` and `M` milestones
    with different results, and `S` a success that is no milestone."""
    cutter, ended = StallCutter(patience=2), [None] * len(episodes)
    for time in range(max(map(len, episodes))):
        for number, marks in enumerate(episodes):
            if time < len(marks) and ended[number] is None:
                mark, group = marks[time], groups[number] if groups else 0
                progress = Progress(mark != ".", ("one",) * (mark in "mM"))
                if cutter.ends(group, number, progress, mark, succeeded=mark == "S"):
                    ended[number] = time + 1
    return ended


@pytest.mark.parametrize("leader", ["fm", "fS"])
def test_a_stall_is_cut_where_another_episode_got_past(leader):
    assert cuts(leader, "f.......") == [None, 3]


def test_nobody_is_cut_at_a_point_that_nobody_has_passed():
    assert cuts("m" + "." * 30, "fm" + "." * 30) == [None, None]


def test_waiting_that_the_task_demands_is_not_cut_even_in_a_slow_episode():
    waits = "." * 12 + "m"
    assert cuts(waits, "f" * 20 + waits, "." * 40) == [None, None, 14]


def test_a_trickle_of_fresh_steps_hides_no_stall():
    assert cuts("m", ".f.f.f.f") == [None, 3]


def test_a_milestone_starts_the_count_again():
    assert cuts("mmm", "f.m.m.m") == [None, None]


def test_as_many_milestones_with_another_result_are_another_point():
    assert cuts("mm", "m" + "." * 9, "M" + "." * 9) == [None, 3, None]


def test_another_task_shows_nothing():
    assert cuts("m", "." * 9, groups="ab") == [None, None]
