"""Each test runs on the CPU, and with `pytest -m gpu` on a GPU. None downloads anything."""

from collections import Counter

import pytest

pytest.importorskip("trl", reason="the lm extra is not installed")

import numpy as np
import torch
from accelerate import PartialState
from lm_support import Doors, Watched, configured, expected_gradient
from packing_support import ARCHITECTURES, check_packing, random_model
from safetensors.torch import load_file
from tool_support import VERIFIERS, check_gradient, scripted
from torch.overrides import TorchFunctionMode

from beacon_rl.cli import main
from beacon_rl.train.lm.attention import Cache, Layout, RowSpan
from beacon_rl.train.lm.config import Lora
from beacon_rl.train.lm.dialogue import Dialogue
from beacon_rl.train.lm.game import Game, TextView
from beacon_rl.train.lm.packing import Packer, Row
from beacon_rl.train.lm.policy import load_model, load_policy
from beacon_rl.train.lm.replies import Sampler
from beacon_rl.train.lm.writer import RowWriter

pytestmark = pytest.mark.filterwarnings("ignore:this model cannot be packed")
NEEDS_GPU = pytest.mark.skipif(not torch.accelerator.is_available(), reason="there is no GPU")


@pytest.fixture(params=["cpu", pytest.param("auto", marks=[pytest.mark.gpu, NEEDS_GPU])])
def device(request):
    """The value of the key `device`. Accelerate would keep the first for the whole process."""
    PartialState._reset_state()
    yield request.param
    PartialState._reset_state()


def placed(device):
    return torch.accelerator.current_accelerator() if device == "auto" else torch.device("cpu")


class Calls(TorchFunctionMode):
    """Counts the calls of torch, and keeps the mask of each call of attention."""

    def __init__(self):
        super().__init__()
        self.counts, self.masks, self.may_use_cudnn = Counter(), [], False

    def __torch_function__(self, func, _, args=(), kwargs=None):
        self.counts[func.__name__] += 1
        if func is torch.nn.functional.scaled_dot_product_attention:
            self.masks.append(args[3] if args[3:] else kwargs["attn_mask"])
            self.may_use_cudnn |= torch.backends.cuda.cudnn_sdp_enabled()
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_play_and_update_get_the_plain_models_logits_and_gradient(name, device):
    assert check_packing(name, placed(device)).limit == ARCHITECTURES[name][1]


@pytest.mark.parametrize("held", [False, True])
def test_a_decoding_step_makes_the_same_calls_for_any_number_of_episodes(model, device, held):
    config = configured(model, f"device={device}", "lm.reply_tokens=50")
    policy, view = load_policy(model, config), TextView(Doors())
    dialogue = Dialogue("{observation}", listed_only=held)
    counts = []
    for episodes in (128, 32):
        games = [Game(view, task, dialogue, task) for task in range(episodes)]
        sampler = Sampler(policy, RowWriter(policy, config.lm), 1.0, [0])
        games = [game for game, reply in zip(games, sampler(games), strict=True) if not reply]
        with Calls() as calls:
            sampler(games)
        assert len(games) > episodes / 2 and len(calls.masks) == 1  # the model has one layer
        assert calls.counts["tolist"] == 2 and not {"item", "numpy", "cpu"} & set(calls.counts)
        counts.append(calls.counts.total())
    assert abs(counts[0] - counts[1]) <= 5  # the cache may grow


@pytest.mark.parametrize("name", ["llama", "mistral"])
@pytest.mark.parametrize("cached", [False, True])
@torch.no_grad()
def test_whole_rows_are_read_with_no_mask_unless_they_pass_a_window(name, cached, device):
    packer = Packer(random_model(name).to(placed(device)), 256)
    for length in (9, 40):
        queries = [(Row([3, 4, *[n] * length], 2), [length - n % 2]) for n in range(6)]
        packer.logits(queries)
        with Calls() as calls:
            packer.logits(queries, Cache() if cached else None)
        masked = name == "mistral" and length > 9
        assert calls.masks and all((mask is not None) == masked for mask in calls.masks)
        assert not calls.may_use_cudnn and torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize(("place", "calls"), [("cpu", 6), ("meta", 2)])
def test_only_a_cpu_makes_more_calls_to_save_padding(place, calls):
    spans = [RowSpan([0] * length, np.arange(length)) for length in range(65, 256)]
    assert len(Layout(spans, None, torch.device(place))._batches) == calls


@pytest.mark.parametrize("rank", [0, 2])
def test_the_update_sees_the_policy_that_played(model, device, rank):
    more = (
        f"device={device} lm.lora.rank={rank} lm.checkpoint_activations=true lm.tokens_per_pass=99"
    )
    config = configured(model, "lm.dialogue.transcript=true", *more.split())
    with Watched(config) as trainer:
        line = trainer.step()
    assert trainer.policy.model.device.type == placed(device).type
    expected = expected_gradient(trainer.policy, config, trainer.played)
    rounding = 1e-3 if device == "cpu" else 0.1  # of bfloat16
    assert (trainer.gradient - expected).norm() < rounding * expected.norm()
    assert line["train/kl"] < rounding**2


def test_a_resumed_run_ends_with_the_weights_of_a_whole_one(model, device, tmp_path):
    command = f"train-lm env=Doors-v0 lm.model={model} device={device} lm.reply_tokens=6 "
    command += "lm.dialogue.listed_only=true lm.tokens_per_pass=300 train.groups=2 train.lr=1e-3 "
    command += (
        "train.group_size=4 eval.episodes=2 eval.every=0 lm.dialogue.template='{observation}'"
    )
    for name, iterations in [("whole", 2), ("parts", 1), ("parts", 2)]:
        more = [f"run_dir={tmp_path / name}", f"train.iterations={iterations}", "resume=true"]
        assert main([*command.split(), *more]) == 0
    folders = (model, tmp_path / "whole/model", tmp_path / "parts/model")
    start, whole, parts = (load_file(f"{folder}/model.safetensors") for folder in folders)
    assert not whole["lm_head.weight"].equal(start["lm_head.weight"])
    # A GPU's attention adds up its gradients in no fixed order.
    torch.testing.assert_close(parts, whole, rtol=0, atol=0 if device == "cpu" else 5e-4)


@pytest.mark.filterwarnings("ignore:You are using `environment_factory`")
def test_trls_trainer_pulls_each_token_by_its_turns_advantage(device, tmp_path):
    trainer = scripted(tmp_path, config={"use_cpu": device == "cpu"}, milestones=VERIFIERS)
    trainer.train()
    assert trainer.model.device.type == placed(device).type
    check_gradient(trainer.spans, trainer.pulls)


@pytest.mark.parametrize(("major", "dtype"), [(7, torch.float32), (8, torch.bfloat16)])
def test_frozen_weights_are_bfloat16_only_on_a_gpu_that_has_it(model, monkeypatch, major, dtype):
    """A pretended GPU, which like a real T4 says yes if emulation counts."""
    monkeypatch.setattr(
        "torch.cuda.is_bf16_supported",
        lambda including_emulation=True: including_emulation or major >= 8,
    )
    monkeypatch.setattr("torch.nn.Module.to", lambda module, *_, **__: module)
    adapted, whole = (load_model(model, Lora(rank), torch.device("cuda")) for rank in (2, 0))
    assert (adapted.dtype, whole.dtype) == (dtype, torch.float32)
    assert {p.dtype for p in adapted.parameters() if p.requires_grad} == {torch.float32}
