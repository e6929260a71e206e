import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

pytest.importorskip("trl", reason="the lm extra is not installed")

import torch
from lm_support import DIALOGUE, TURNS, Doors, Watched, arguments, check_pulls
from peft import LoraConfig
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, GPT2LMHeadModel

from beacon_envs.protocols import FIRST_EVALUATION_SEED
from beacon_rl.credit import ESTIMATORS
from beacon_rl.errors import InputError
from beacon_rl.integrations.trl import BeaconTrainer, Dialogue


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_each_token_is_pulled_by_its_steps_advantage(model, tmp_path, estimator):
    trainer = Watched(model, arguments(tmp_path), estimator=estimator, credit={"gamma": 0.8})
    trainer.train()
    columns = check_pulls(
        trainer.sampled, trainer.pulls, trainer.processing_class, estimator, gamma=0.8
    )
    assert (len(set(columns["group"])), len(set(columns["episode"]))) == (3, 12)
    logged = trainer.state.log_history[0]
    assert logged["return"] == pytest.approx(sum(columns["reward"]) / 12)
    assert logged["success"] == columns["reward"].count(10) / 12
    assert "reward" not in logged


def test_the_estimator_is_told_which_steps_were_fresh(model, tmp_path):
    def pay_freshness(steps, settings):
        return 2.0 * steps.fresh - 0.5

    trainer = Watched(model, arguments(tmp_path), estimator=pay_freshness, max_parallel=5)
    trainer.train()
    check_pulls(trainer.sampled, trainer.pulls, trainer.processing_class, pay_freshness)


def test_lora_trains_the_adapter_alone(model, tmp_path):
    lora = LoraConfig(task_type="CAUSAL_LM", r=2, target_modules="all-linear")
    args = arguments(tmp_path, max_steps=2, beta=0.01, activation_checkpointing=True)
    trainer = Watched(model, args, peft_config=lora)
    trainer.train()
    assert trainer.state.log_history[1]["kl"] > 0
    base = trainer.model.unload().state_dict()
    assert all(
        base[name].equal(old) for name, old in load_file(f"{model}/model.safetensors").items()
    )


def test_padding_does_not_change_the_policy_of_a_model_with_absolute_positions(model, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.chat_template = None
    config = GPT2Config(vocab_size=len(tokenizer), n_layer=1, n_embd=16, n_head=1, n_positions=64)
    args = arguments(tmp_path, disable_dropout=True)
    trainer = Watched(GPT2LMHeadModel(config), args, processing_class=tokenizer)
    with pytest.raises(InputError, match="no reply was valid in 1 batch"):
        trainer.train()  # with no chat template

    def score(padding):
        ids = torch.tensor([[0] * padding + [10, 11, 12, 13]])
        return trainer._get_per_token_logps_and_entropies(trainer.model, ids, (ids > 0).long(), 2)[
            0
        ]

    torch.testing.assert_close(score(0), score(5))


def test_a_stand_in_for_vllm_gets_every_turn_and_its_logprobs_reach_the_loss(model, tmp_path):
    trainer = Watched(model, arguments(tmp_path))
    reply = trainer.processing_class("wait<end>")["input_ids"]
    calls = []

    def generate(prompts, num_generations, **_):
        calls.append(num_generations)
        return prompts, [reply] * len(prompts), [[[-0.5]] * len(reply)] * len(prompts), None, None

    trainer.use_vllm, trainer._last_loaded_step = True, -1
    trainer.vllm_generation = SimpleNamespace(
        generate=generate,
        sync_weights=lambda: calls.append("sync"),
        sleep=lambda: calls.append("sleep"),
    )
    trainer.train()
    assert calls == ["sync", *[1] * TURNS, "sleep"]
    assert (trainer._buffered_inputs[0]["sampling_per_token_logps"] == -0.5).all()


def test_evaluation_is_on_unseen_tasks_and_does_not_change_training(model, tmp_path):
    def train(**changes):
        Doors.seeds.clear()
        args = arguments(tmp_path, max_steps=2, gradient_accumulation_steps=1, **changes)
        dialogue = Dialogue(template="{observation}")
        trainer = BeaconTrainer(model, Doors, args, dialogue=dialogue, eval_episodes=3)
        trainer.train()
        return trainer.model.state_dict(), list(Doors.seeds)

    plain, trained_on = train()
    evaluated, seeds = train(eval_strategy="steps", eval_steps=1)
    unseen = [FIRST_EVALUATION_SEED + i for i in range(3)]
    assert max(trained_on) < FIRST_EVALUATION_SEED
    assert len(set(trained_on)) == 2
    assert seeds == trained_on[:4] + unseen + trained_on[4:] + unseen
    torch.testing.assert_close(plain, evaluated, rtol=0, atol=0)


def test_a_prompt_too_long_for_the_model_is_refused_and_environments_are_closed(model, tmp_path):
    alive = Doors.alive
    trainer = Watched(model, arguments(tmp_path, max_completion_length=8190))
    with pytest.raises(InputError, match="do not fit the model's 8192"):
        trainer.train()
    assert Doors.alive == alive


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"estimator": "ppo"}, "needs a learned critic"),
        ({"estimator": "bacon"}, "unknown estimator"),
        ({"credit": {"gamma": 2}}, "gamma"),
    ],
)
def test_bad_credit_is_refused_before_a_model_is_loaded(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        BeaconTrainer(str(tmp_path / "absent"), Doors, arguments(tmp_path), **changes)


@pytest.mark.parametrize(
    "name", ["tools", "environment_factory", "rollout_func", "reward_funcs", "train_dataset"]
)
def test_an_argument_that_would_be_ignored_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=f"cannot use {name}"):
        BeaconTrainer("absent", Doors, arguments(tmp_path), **{name: [print]})


def scripted(trainer, text):
    """Make every reply `text`, and return the temperatures at which they are asked for."""
    ids, temperatures = trainer.processing_class(text)["input_ids"], []

    def generate(prompts, *_):
        temperatures.append(trainer.generation_config.temperature)
        return [ids] * len(prompts), None, None

    trainer._generate_single_turn = generate
    return temperatures


@pytest.mark.parametrize("special", [False, True])
def test_thinking_that_the_template_opened_is_not_an_action(model, tmp_path, special):
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.chat_template += "{{ '<think>\\n' if add_generation_prompt }}"
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=special)
    trainer = Watched(model, arguments(tmp_path), processing_class=tokenizer, eval_episodes=1)
    for reply, invalid in [
        ("wait\nor perhaps <action>wait</action> would", 1),
        ("wait<end>", 1),
        ("hmm</think>wait<end>", 0),
    ]:
        scripted(trainer, reply)
        assert trainer.evaluate()["eval_invalid"] == invalid


def test_a_run_with_no_valid_reply_stops_early_and_shows_one(model, tmp_path):
    trainer = Watched(model, arguments(tmp_path, max_steps=50, gradient_accumulation_steps=1))
    scripted(trainer, "open the")
    with pytest.raises(InputError, match=r"3 batch.*ran out of tokens: 'open the'"):
        trainer.train()
    assert trainer.state.global_step == 2


def test_evaluation_has_its_own_temperature(model, tmp_path):
    args = arguments(tmp_path, temperature=0.9)
    trainer = Watched(model, args, eval_temperature=0.4, eval_episodes=1)
    temperatures = scripted(trainer, "wait<end>")
    trainer.evaluate()
    trainer.train()
    assert temperatures == [0.4] * TURNS + [0.9] * TURNS


@pytest.mark.parametrize(
    ("saving", "turns"), [({"train_turns": 3}, 3), ({"cut_stalls": True, "cut_patience": 1}, 2)]
)
def test_only_training_episodes_are_shortened(model, tmp_path, saving, turns):
    args = arguments(tmp_path, gradient_accumulation_steps=1)
    trainer = Watched(model, args, eval_episodes=4, **saving)

    def generate(prompts, *_):
        """The first episode opens its first door. All else is waiting."""
        texts = trainer.processing_class.batch_decode(prompts)
        door = re.search(r"room 0: (the \w+ door)", texts[0])
        said = [f"open {door[1]}" if door else "wait", *["wait"] * (len(texts) - 1)]
        return trainer.processing_class([f"{text}<end>" for text in said])["input_ids"], None, None

    trainer._generate_single_turn = generate
    trainer.train()
    first = saving.get("train_turns", TURNS)  # nothing shows it a way on
    assert trainer.state.log_history[0]["length"] == (first + 3 * turns) / 4
    assert trainer.evaluate({"task": [7] * 4})["eval_length"] == TURNS


def test_earlier_checkpoints_are_not_written_over(model, tmp_path):
    (tmp_path / "checkpoint-1").mkdir()
    with pytest.raises(InputError, match="holds checkpoints"):
        BeaconTrainer(model, Doors, arguments(tmp_path)).train()


def test_no_telemetry_is_sent(model, tmp_path, monkeypatch):
    sent = []
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setattr("trl.trainer.base_trainer.send_telemetry", lambda **ping: sent.append(ping))
    trainer = BeaconTrainer(model, Doors, arguments(tmp_path), dialogue=DIALOGUE)
    assert not sent
    super(BeaconTrainer, trainer)._send_telemetry()
    assert sent  # as TRL would have


def test_pickled_weights_are_refused(model, tmp_path):
    copy = Path(shutil.copytree(model, tmp_path / "copy"))
    torch.save(load_file(copy / "model.safetensors"), copy / "pytorch_model.bin")
    (copy / "model.safetensors").unlink()
    AutoModelForCausalLM.from_pretrained(copy)  # transformers itself would load them
    with pytest.raises(OSError, match="safetensors"):
        BeaconTrainer(str(copy), Doors, arguments(tmp_path))


def test_a_models_own_code_is_not_run(model, tmp_path):
    copy = Path(shutil.copytree(model, tmp_path / "copy"))
    (copy / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    config = json.loads((copy / "config.json").read_text())
    config |= {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    (copy / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="custom code"):
        BeaconTrainer(str(copy), Doors, arguments(tmp_path))
    assert not (tmp_path / "ran").exists()
