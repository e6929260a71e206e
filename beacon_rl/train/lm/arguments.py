"""Our config, as TRL's."""

import os
from dataclasses import fields
from typing import Any

import torch
from peft import LoraConfig
from trl.trainer.grpo_config import GRPOConfig

from beacon_rl.errors import InputError
from beacon_rl.train.lm.config import LmConfig, Lora


def trl_arguments(config: LmConfig) -> GRPOConfig:
    train, lm = config.train, config.lm
    episodes = train.groups * train.group_size
    processes = int(os.environ.get("WORLD_SIZE", "1"))
    per_pass = lm.episodes_per_pass or max(episodes // (processes * train.minibatches), 1)
    passes, left_over = divmod(episodes, processes * train.minibatches * per_pass)
    if left_over:
        raise InputError(
            f"{train.groups} x {train.group_size} episodes do not divide among {processes} "
            f"process(es) x {train.minibatches} train.minibatches x {per_pass} lm.episodes_per_pass"
        )
    derived: dict[str, tuple[Any, str]] = {  # TRL's key: its value, and our key that sets it
        "output_dir": (config.run_dir, "run_dir"),
        "seed": (config.seed, "seed"),
        "max_steps": (max(train.iterations, 1) * config.updates, "train.iterations"),
        "generation_batch_size": (episodes, "train.groups"),
        "num_generations": (train.group_size, "train.group_size"),
        "num_iterations": (train.epochs, "train.epochs"),
        "gradient_accumulation_steps": (passes, "train.minibatches"),
        "steps_per_generation": (None, "train.minibatches"),
        "per_device_train_batch_size": (per_pass, "lm.episodes_per_pass"),
        "learning_rate": (train.lr, "train.lr"),
        "epsilon": (train.clip, "train.clip"),
        "entropy_coef": (train.entropy_bonus, "train.entropy_bonus"),
        "max_grad_norm": (train.max_grad_norm, "train.max_grad_norm"),
        "beta": (lm.kl, "lm.kl"),
        "max_completion_length": (lm.reply_tokens, "lm.reply_tokens"),
        "logging_steps": (config.updates, "train.minibatches"),
        "save_steps": (train.checkpoint_every * config.updates, "train.checkpoint_every"),
        "eval_strategy": ("steps" if config.eval.every else "no", "eval.every"),
        "eval_steps": (config.eval.every * config.updates or None, "eval.every"),
        "scale_rewards": ("none", "algo.divide_by_std"),
    }
    if train.lr_decay:
        derived["lr_scheduler_type"] = "linear", "train.lr_decay"
    for key in lm.trl:
        if key in derived:
            raise InputError(f"lm.trl.{key} follows from {derived[key][1]}; set that instead")
        if key not in {field.name for field in fields(GRPOConfig)}:
            raise InputError(f"lm.trl.{key} is not a setting of TRL's GRPOConfig")
    on_cpu = config.device == "cpu" or not torch.accelerator.is_available()
    defaults: dict[str, Any] = {
        "use_cpu": on_cpu,
        "bf16": not (on_cpu or lm.trl.get("fp16")) and torch.cuda.is_bf16_supported(),
        "lr_scheduler_type": "constant",
        "disable_dropout": True,
        "shuffle_dataset": False,  # so that a longer run begins with the same tasks
        "save_total_limit": 2,
        "per_device_eval_batch_size": train.group_size,  # unused, but TRL checks it
        "report_to": "none",
    }
    try:
        return GRPOConfig(**defaults | lm.trl | {key: value for key, (value, _) in derived.items()})
    except (ValueError, ImportError) as error:
        raise InputError(f"TRL refuses these settings: {error}") from None


def peft_config(lora: Lora) -> LoraConfig | None:
    if lora.rank == 0:
        return None
    return LoraConfig(
        task_type="CAUSAL_LM",
        r=lora.rank,
        lora_alpha=lora.alpha,
        target_modules=lora.modules or "all-linear",
    )
