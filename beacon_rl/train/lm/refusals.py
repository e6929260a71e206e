"""The arguments and settings that would otherwise be ignored."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trl.trainer.grpo_config import GRPOConfig

from beacon_rl.errors import InputError
from beacon_rl.train.lm.config import LmConfig, Lora, TinyModel

_OTHER_SOURCES = (
    *("train_dataset", "eval_dataset", "reward_funcs", "reward_processing_classes"),
    *("tools", "environment_factory", "rollout_func"),
)
_AT_DEFAULT_ONLY = {
    "reward_weights": "the environment gives the one reward",
    "multi_objective_aggregation": "the environment gives the one reward",
    "max_tool_calling_iterations": "limit the turns with the dialogue's max_turns",
    "num_generations_eval": "evaluation plays each task once",
}


def refuse_unusable(args: Any, trainer_arguments: Mapping[str, Any]) -> None:
    for name in _OTHER_SOURCES:
        if trainer_arguments.get(name) is not None:
            raise InputError(
                f"BeaconTrainer cannot use {name}: its tasks, actions and rewards come from the "
                "Gymnasium environment. BeaconGRPOTrainer takes TRL's datasets, tools and rewards"
            )
    for name, reason in _AT_DEFAULT_ONLY.items():
        if getattr(args, name) != getattr(GRPOConfig, name):
            raise InputError(f"{name} cannot be honoured: {reason}")
    if args.scale_rewards not in ("none", GRPOConfig.scale_rewards):
        raise InputError("scale_rewards cannot be honoured: the credit setting is divide_by_std")
    if args.max_steps <= 0:
        raise InputError("set max_steps: tasks are drawn as needed, so there are no epochs")
    if args.parallelism_config is not None and args.parallelism_config.tp_enabled:
        raise InputError("tensor-parallel training is not supported; use DeepSpeed or FSDP")


def refuse_idle_keys(config: LmConfig) -> None:
    lm = config.lm
    if lm.lora.rank == 0 and lm.lora != Lora():
        raise InputError("lm.lora.alpha and lm.lora.modules need an lm.lora.rank above 0")
    if lm.model is not None and lm.tiny != TinyModel() and not _has_shape(lm.model, lm.tiny):
        raise InputError("lm.tiny shapes the tiny model, which lm.model replaces")
    if config.env.workers > 1:
        raise InputError("env.workers has no use here: start processes with `accelerate launch`")
    if config.train.critic_lr is not None:
        raise InputError("train.critic_lr has no use: a language model is trained with no critic")


def _has_shape(model: str, shape: TinyModel) -> bool:
    """As when a run's own config is used to evaluate its model again."""
    file = Path(model).expanduser() / "config.json"
    stored = json.loads(file.read_bytes()) if file.is_file() else {}
    return (stored.get("num_hidden_layers"), stored.get("hidden_size")) == (
        shape.layers,
        shape.width,
    )
