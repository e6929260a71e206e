import sys
from pathlib import Path

import pytest

pytest.importorskip("trl", reason="the lm extra is not installed")

import torch
from tool_support import SCRIPTS, VERIFIERS, WRONG, A, check_gradient, read, scripted, unlock
from trl import GRPOTrainer

from beacon_rl.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:You are using `environment_factory`")


@pytest.mark.parametrize("milestones", [VERIFIERS, lambda row: VERIFIERS if "task" in row else {}])
def test_each_token_is_pulled_by_its_turns_advantage_and_results_by_none(tmp_path, milestones):
    trainer = scripted(tmp_path, milestones=milestones, credit={"gamma": 0.8})
    trainer.train()
    check_gradient(trainer.spans, trainer.pulls, gamma=0.8)
    assert trainer.state.log_history[0]["beacon/milestones"] == pytest.approx(7 / 6)
    assert trainer.evaluate()["eval_beacon/turns"] == pytest.approx(16 / 6)


def test_a_conversation_that_no_function_scored_is_left_out(tmp_path):
    scripts = [SCRIPTS[0], (None, SCRIPTS[1][1]), *SCRIPTS[2:]]
    trainer = scripted(tmp_path, scripts=scripts, milestones=VERIFIERS, estimator="rloo")
    trainer.train()
    check_gradient(trainer.spans, trainer.pulls, scripts, name="rloo")


@pytest.mark.parametrize(
    "config",
    [
        {"scale_rewards": "group"},
        {"scale_rewards": "batch", "loss_type": "grpo"},
        {"scale_rewards": "none", "reward_weights": [3.0]},
        {"multi_objective_aggregation": "normalize_then_sum"},
    ],
)
def test_with_weight_0_the_update_is_trls_own(tmp_path, config):
    ours = scripted(tmp_path, config=config, milestones=VERIFIERS, credit={"weight": 0})
    ours.train()
    theirs = scripted(tmp_path, GRPOTrainer, config=config)
    theirs.train()
    assert any(map(any, theirs.pulls.values()))
    torch.testing.assert_close(ours.pulls, theirs.pulls, rtol=1e-5, atol=1e-9)


def test_a_stalled_conversation_is_cut_in_training_only_and_keeps_its_credit(tmp_path):
    stalled = (0.0, [(A, 1), *[(WRONG, 0)] * 7, ("no", 0)])
    scripts = [SCRIPTS[0], stalled, SCRIPTS[2], stalled, stalled, SCRIPTS[2]]
    config = {"max_completion_length": 500}
    trainer = scripted(
        tmp_path,
        scripts=scripts,
        config=config,
        milestones=VERIFIERS,
        cut_stalls=True,
        cut_patience=3,
    )
    trainer.train()
    scripts = [*scripts]  # only the first group has an episode that shows a way on
    scripts[1] = (0.0, stalled[1][:5])
    check_gradient(trainer.spans, trainer.pulls, scripts)
    assert trainer.state.log_history[0]["beacon/cut"] == pytest.approx(1 / 6)
    assert trainer.evaluate()["eval_beacon/turns"] == pytest.approx((4 + 3 * 9 + 2) / 6)


class House:
    def reset(self, **_):
        self.opened, self.just_opened, self.latest = {"porch"}, False, None
        self.a = self.b = False

    @property
    def count(self):
        return len(self.opened)

    def unlock(self, door: str) -> dict:
        """Unlock a door.

        Args:
            door: Its name.
        """
        result = unlock(door)
        self.just_opened, self.latest = door not in self.opened, door
        self.opened.add(door)
        setattr(self, door, True)
        return result

    async def read(self, pages: int) -> str:
        """Read.

        Args:
            pages: How many.
        """
        self.just_opened = False
        return await read(pages)


@pytest.mark.parametrize("flags", ["just_opened", "latest", "opened", "count", ["a", "b"]])
def test_an_environments_flags_give_the_same_credit(tmp_path, flags):
    trainer = scripted(tmp_path, environment_factory=House, milestones=flags)
    trainer.train()
    check_gradient(trainer.spans, trainer.pulls)


@pytest.mark.parametrize("estimator", ["gigpo", "beacon_plus"])
def test_estimators_that_need_states_get_them(tmp_path, estimator):
    trainer = scripted(tmp_path, milestones=VERIFIERS, estimator=estimator)
    trainer.train()
    assert len({round(pull, 7) for pull in trainer.pulls[0]}) > 2


def test_a_fault_in_a_verifier_is_not_shown_to_the_model_as_a_tool_error(tmp_path):
    with pytest.raises(ZeroDivisionError):
        scripted(tmp_path, milestones={"broken": lambda event: 1 / 0}).train()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"milestones": list(VERIFIERS.values())}, "need names"),
        ({"milestones": {"a": True}}, "names and verifiers"),
        ({"milestones": "opened"}, "no environment_factory"),
        ({"milestones": "absent", "environment_factory": House}, "House does not have"),
        ({"tools": None}, "pass tools"),
        ({"credit": {"gama": 1}}, "gama"),
        ({"credit": {"divide_by_std": True}}, "scale_rewards"),
        ({"estimator": "graph", "config": {"scale_rewards": "group"}}, "scale_rewards='none'"),
    ],
)
def test_mistakes_are_refused(tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        scripted(tmp_path, **{"milestones": VERIFIERS} | given).train()


def test_a_tiny_model_learns_the_sqlite_example(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    monkeypatch.setattr(sys, "argv", ["trl_sqlite.py", "--out", str(tmp_path), "--steps", "24"])
    import trl_sqlite

    before, after = trl_sqlite.main()
    assert after > before + 0.15
    for sql in ("DROP TABLE orders", f"ATTACH '{tmp_path}/other.db' AS other"):
        with pytest.raises(trl_sqlite.sqlite3.DatabaseError, match="authorized"):
            trl_sqlite.query(sql)


def test_the_rival_in_the_sqlite_comparison_is_paid_once_for_each_milestone(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    from compare_trl import facts

    def conversation(*results):
        return [{"role": "tool", "content": str(result)} for result in results]

    whole = conversation({"customer": 4}, {"city": 9}, {"country": "Peru"})
    astray = conversation({"customer": 4}, {"customer": 4}, {"bank": 9}, {"error": "no such table"})
    row = [["customer", "city", "country"]] * 2, [[4, 9]] * 2, ["Peru"] * 2
    assert facts([whole, astray], *row) == [3, 1]
