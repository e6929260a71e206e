import itertools
import json
import random
import subprocess
import sys

import pytest

from beacon_rl.errors import InputError
from beacon_rl.runtime import (
    Controller,
    Ending,
    Ladder,
    Level,
    Settings,
    ToolEvent,
    ToolSpec,
)

STUCK = ToolEvent("bash", {"command": "make"}, "Error: libfoo is missing")
OUTAGE = ToolEvent("api", {"path": "/a"}, "HTTP 503 Service Unavailable")


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def word(n):
    return "".join("bcdfghjklm"[int(digit)] for digit in str(n)) + "ion"


def news(n):
    return ToolEvent("read", {"path": f"{n}.md"}, f"chapter {word(n)} of the manual")


def fix(n):
    return ToolEvent("edit", {"path": "a.py", "old": f"v{n}", "new": f"v{n + 1}"}, "Edited.")


def until(controller, event, level):
    return next(v for v in map(controller.observe, [event] * 99) if v.level >= level)


def repeat(controller, event, times):
    return [controller.observe(event) for _ in range(times)]


def test_the_ladder_climbs_rung_by_rung_and_announces_each_once():
    verdicts = repeat(Controller(), STUCK, 30)
    runs = [(level, next(run)) for level, run in itertools.groupby(verdicts, lambda v: v.level)]
    assert [level for level, _ in runs] == list(Level)
    assert [v for v in verdicts if v.escalated and not v.halts] == [runs[1][1], runs[2][1]]
    assert (verdicts[9].since_fresh, verdicts[9].since_milestone) == (9, 10)


def test_every_message_carries_the_failing_output_and_what_was_tried():
    for verdict in repeat(Controller(), STUCK, 30)[5:]:
        assert "libfoo is missing" in verdict.message
        assert "bash make" in verdict.message


def test_progress_steps_back_down():
    controller = Controller()
    until(controller, STUCK, Level.REPLAN)
    assert {controller.observe(news(n)).level for n in range(4)} == {Level.CONTINUE}
    assert controller.observe(news(0)).level == Level.CONTINUE
    assert controller.observe(news(9), milestone="found it").pressure == 0
    assert controller.observe(STUCK).level == Level.CONTINUE


def test_a_long_run_is_left_alone_unless_milestones_could_have_come():
    plain, verified = Controller(), Controller(milestones={"never": lambda event: False})
    for n in range(300):
        assert plain.observe(news(n)).level == Level.CONTINUE
        verified.observe(news(n))
    assert (verified.first_alarm.step, verified.first_halt.step) == (80, 160)


def test_redoing_a_milestone_earns_nothing():
    controller = Controller(milestones={"built": lambda event: event.result == "built"})
    verdicts = repeat(controller, ToolEvent("make", {}, "built"), 3)
    assert [(v.milestones, v.since_milestone) for v in verdicts] == [
        (("built",), 0),
        ((), 1),
        ((), 2),
    ]


def test_a_halt_reports_the_work_so_far():
    controller = Controller()
    controller.observe(news(1), milestone="schema written")
    report = repeat(controller, STUCK, 30)[-1].report
    assert (report.ending, report.cause) == ("stalled", "loop")
    assert report.milestones == ("schema written",)
    assert "libfoo" in report.tried[-1]
    assert 2 <= len(report.options) <= 3


def test_an_ask_can_be_answered_and_a_stop_lasts_until_a_new_prompt():
    controller = Controller()
    assert until(controller, STUCK, Level.ASK).level == Level.ASK
    controller.resume()
    assert controller.observe(STUCK).level == Level.CONTINUE
    repeat(controller, STUCK, 30)
    assert controller.observe(news(1), milestone="kept").level == Level.STOP
    assert controller.before("read").level == Level.STOP
    controller.new_prompt()
    assert controller.before("read").level == controller.observe(STUCK).level == Level.CONTINUE
    assert controller.milestones == ["kept"]


def test_observe_only_records_and_never_intervenes():
    watching = Controller(Settings(observe_only=True), tools={"*": ToolSpec(needs_approval=True)})
    acting = Controller()
    for quiet, loud in zip(repeat(watching, STUCK, 30), repeat(acting, STUCK, 30), strict=True):
        assert (quiet.level, quiet.message, quiet.would) == (Level.CONTINUE, "", loud.level)
    assert watching.first_halt == acting.first_halt
    assert not watching.before("bash").halts


@pytest.mark.parametrize("limit", [{"max_steps": 3}, {"max_seconds": 30}, {"max_tokens": 300}])
def test_limits_end_even_a_healthy_run(limit):
    clock = Clock()
    controller = Controller(Settings(**limit), clock=clock)
    endings = []
    for n in range(3):
        clock.now += 10
        endings.append(controller.observe(news(n), tokens=100).ending)
    assert endings == [None, None, Ending.LIMIT]
    controller.new_prompt()
    assert not controller.observe(news(4)).halts


def test_limits_hold_between_calls():
    clock = Clock()
    controller = Controller(Settings(max_seconds=5), clock=clock)
    clock.now = 6
    assert controller.before("read").ending == Ending.LIMIT
    assert Controller(Settings(max_tokens=5)).spend(5).ending == Ending.LIMIT


def test_retries_back_off_until_the_tools_budget_is_spent():
    clock = Clock()
    controller = Controller(clock=clock)
    verdicts = repeat(controller, OUTAGE, 9)
    assert [v.retry_after for v in verdicts] == [1, 2, 4, 8, 16, 32, 60, 60, 60]
    assert [v.ending for v in verdicts] == [None] * 8 + [Ending.FATAL]
    clock.now = 45
    assert (controller.before("api").retry_after, controller.before("db").retry_after) == (15, None)


def test_a_budget_is_per_tool_and_a_success_refills_it():
    controller = Controller(tools={"api": ToolSpec(retry_budget=2)})
    repeat(controller, ToolEvent("db", {}, "Error: timed out"), 4)
    repeat(controller, OUTAGE, 2)
    controller.observe(ToolEvent("api", {"path": "/a"}, "the price is 3"))
    assert [v.halts for v in repeat(controller, OUTAGE, 3)] == [False, False, True]


def test_a_servers_own_delay_is_honoured():
    event = ToolEvent("api", {}, "Error 429: rate limited. Retry-After: 90")
    assert Controller(clock=Clock()).observe(event).retry_after == 90


@pytest.mark.parametrize(
    "error", ["401 Unauthorized", "Error: status 403", "Error: does not match the schema"]
)
def test_an_error_that_no_retry_can_fix_is_fatal(error):
    verdicts = repeat(Controller(), ToolEvent("api", {}, error), Settings().fatal_repeats)
    assert [v.level for v in verdicts[-2:]] == ["notice", "stop"]
    assert verdicts[-1].ending == Ending.FATAL


def test_a_line_number_is_not_an_http_status():
    verdicts = repeat(Controller(), ToolEvent("run", {}, "SyntaxError at line 403"), 4)
    assert {v.level for v in verdicts} == {Level.CONTINUE}


@pytest.mark.parametrize("stated", [True, False])
def test_a_flat_score_below_its_target_is_unreachable(stated):
    controller = Controller(Settings(target_score=None if stated else 8))
    for n, score in enumerate([5, 6, 6.5] + [6.4, 6.5, 6.3] * 3):
        controller.observe(fix(n))
        review = ToolEvent("review", {}, f"Score: {score} (threshold 8)" if stated else "weak")
        controller.observe(review, score=None if stated else score)
    assert controller.first_halt.ending == Ending.UNREACHABLE
    assert controller.first_alarm.step < controller.first_halt.step


def test_a_flat_score_that_meets_its_target_is_fine():
    spec = ToolSpec(score=lambda event: 9.0)
    controller = Controller(Settings(target_score=8), tools={"edit": spec})
    assert not any(controller.observe(fix(n)).message for n in range(30))


def test_fixes_that_leave_the_same_failure_are_unreachable():
    controller = Controller()
    for n in range(25):
        controller.observe(fix(n))
        controller.observe(STUCK)
    assert controller.first_halt.ending == Ending.UNREACHABLE


def test_an_approval_fits_one_call_once():
    controller = Controller(tools={"pay*": ToolSpec(needs_approval=lambda a: a["sum"] > 10)})
    assert not controller.before("pay", {"sum": 5}).halts
    assert controller.before("pay", {"sum": 50}).ending == Ending.AWAITING_APPROVAL
    controller.approve("pay", {"sum": 50})
    assert controller.before("pay", {"sum": 500}).halts
    assert [controller.before("pay", {"sum": 50}).halts for _ in range(2)] == [False, True]
    assert controller.first_halt is None


def test_an_irreversible_effect_is_a_milestone_if_it_worked():
    controller = Controller(tools={"send": ToolSpec(irreversible=True)})
    events = [("a", "Error: bounced"), ("a", "sent"), ("a", "sent"), ("b", "sent")]
    reached = [controller.observe(ToolEvent("send", {"to": to}, r)).milestones for to, r in events]
    assert list(map(len, reached)) == [0, 1, 0, 1]


def test_a_description_can_name_what_is_never_news():
    controller = Controller(tools={"tip": ToolSpec(ignore=r"Tip: .*")})
    events = [ToolEvent("tip", {}, f"still cold\nTip: {word}") for word in ("rest", "stretch")]
    assert [controller.observe(event).fresh for event in events] == [True, False]


def test_a_claim_is_refused_until_every_check_passes():
    checks = {"has a total": lambda a: "total" in a, "is signed": lambda a: "signed" in a}
    controller = Controller(checks=checks)
    refusal = controller.claim_done("total")
    assert (refusal.level, refusal.missing) == (Level.REPLAN, ("is signed",))
    assert "is signed" in refusal.message
    assert [controller.claim_done("done").level for _ in range(2)] == ["replan", "ask"]
    assert controller.claim_done("total, signed").ending == Ending.COMPLETED


def test_without_checks_only_a_test_run_since_the_last_change_verifies_a_claim():
    def ending(*events):
        controller = Controller()
        for event in events:
            controller.observe(event)
        return controller.claim_done("All tests pass.").ending

    red = ToolEvent("bash", {"command": "pytest"}, "1 failed, 1 passed in 0.1s")
    green = ToolEvent("bash", {"command": "pytest"}, "2 passed in 0.1s")
    assert ending(red, fix(1), green) == Ending.COMPLETED
    assert ending(green, fix(1)) == ending() == Ending.UNVERIFIED
    assert ending(green, red) is ending(red, fix(1)) is None


def test_a_verifier_that_raises_leaves_the_state_alone():
    controller = Controller(milestones={"broken": lambda event: 1 / 0})
    before = controller.state()
    with pytest.raises(ZeroDivisionError):
        controller.observe(STUCK)
    assert controller.state() == before


@pytest.mark.parametrize("seed", range(3))
def test_saving_and_restoring_at_every_step_changes_no_verdict(seed):
    generator = random.Random(seed)
    kept, stored, events = Controller(clock=Clock()), Controller(clock=Clock()).state(), []
    for _ in range(250):
        n = generator.randrange(6)
        tests = ToolEvent("bash", {"command": "t"}, f"{6 - n} failed, {n} passed in 1s")
        review = ToolEvent("review", {}, f"score {n}, target 9")
        event = generator.choice([STUCK, OUTAGE, news(n), fix(n), tests, review])
        aside = generator.choices(["compacted", "new_prompt", "report"], [2, 1, 30])[0]
        reloaded = Controller(clock=Clock(), history=lambda: events)
        reloaded.restore(json.loads(json.dumps(stored)))
        assert getattr(reloaded, aside)() == getattr(kept, aside)()
        assert reloaded.observe(event) == kept.observe(event)
        stored = reloaded.state()
        events.append(event)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 99}, "version 99"),
        ({"format": "other"}, "not a beacon-rl"),
        ({"rules": {"stale": {"proof": "9"}}}, "damaged"),
        ({"request": []}, "damaged"),
        ({"freshness": {"seen": ["?", ""]}}, "damaged"),
    ],
)
def test_a_bad_state_is_refused_and_the_present_one_kept(change, cause):
    controller = Controller()
    controller.observe(STUCK)
    with pytest.raises(InputError, match=cause):
        controller.restore(Controller().state() | change)
    assert controller.steps == 1


def test_the_state_stops_growing(monkeypatch):
    monkeypatch.setattr("beacon_rl.progress.bounded.GENERATION", 100)
    controller, sizes = Controller(), []
    for n in range(2400):
        controller.observe(ToolEvent(f"t{n}", {"path": f"{n}", "text": "x"}, "saved"))
        controller.observe(ToolEvent(f"u{n}", {}, "Error: 503" if n % 2 else "Error: 401"))
        if n in (1199, 2399):
            sizes.append(len(json.dumps(controller.state())))
    assert sizes[1] < 1.1 * sizes[0]


@pytest.mark.parametrize(
    "values",
    [
        {"max_step": 3},
        {"max_steps": 0},
        {"max_steps": "9"},
        {"stale": [9, 5, 20, 25]},
        {"stale": 3},
        {"patience": {"stail": 2}},
        {"patience": {"stale": 0}},
    ],
)
def test_bad_settings_are_refused(values):
    with pytest.raises(InputError):
        Settings.from_dict(values)


def test_settings_from_json():
    settings = Settings.from_dict({"stale": [1, 2, 3, 4], "milestone": None})
    assert settings == Settings(stale=Ladder(2, 4, 6, 8).scaled(0.5), milestone=None)


def test_importing_the_controller_loads_nothing_heavy():
    script = "import sys, beacon_rl.runtime; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "hydra", "numpy", "gymnasium"} & set(loaded)


def test_a_trickle_of_news_draws_an_alarm_but_is_no_proof():
    controller = Controller()
    for n in range(40):
        controller.observe(news(n if n % 6 == 0 else 0))
    assert controller.first_alarm and not controller.first_halt


def test_a_user_who_turns_off_the_stale_ladder_gets_no_rule_in_its_place():
    controller = Controller(Settings(stale=None))
    for n in range(40):
        assert not controller.observe(fix(n)).message + controller.observe(STUCK).message


@pytest.mark.parametrize("factor", [0.5, 2])
def test_patience_moves_a_rules_halt(factor):
    page = news(0)
    usual = until(Controller(), page, Level.ASK)
    moved = until(Controller(Settings().scaled({"stale": factor})), page, Level.ASK)
    assert moved.since_fresh == pytest.approx(factor * usual.since_fresh, abs=1)
