"""Trains a language model into a run folder, in one process or in several."""

import json
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import broadcast_object_list
from transformers import PrinterCallback, ProgressCallback
from transformers.utils.logging import disable_progress_bar

from beacon_rl.credit.settings import Settings
from beacon_rl.credit.steps import Floats, Steps
from beacon_rl.errors import InputError
from beacon_rl.train.credit import as_told, load_estimator
from beacon_rl.train.environments import make_env
from beacon_rl.train.lm.arena import Arena
from beacon_rl.train.lm.arguments import peft_config, trl_arguments
from beacon_rl.train.lm.config import LmConfig
from beacon_rl.train.lm.recording import EvaluateAtStart, Recorder, totals, with_prefix
from beacon_rl.train.lm.refusals import refuse_idle_keys, refuse_unusable
from beacon_rl.train.lm.trainer import BeaconTrainer, unseen_tasks
from beacon_rl.train.run import new_run_dir
from beacon_rl.train.run_folder import FORMAT, RunFolder
from beacon_rl.train.tracking import tracker


class LmRunFolder(RunFolder):
    schema = LmConfig

    def latest_checkpoint(self) -> tuple[str | None, int]:
        """The newest checkpoint that was written to the end, and its optimiser steps."""
        found: list[tuple[str | None, int]] = [(None, 0)]
        for state in self.path.glob("checkpoint-*/trainer_state.json"):  # the last file written
            try:
                found.append((str(state.parent), json.loads(state.read_bytes())["global_step"]))
            except ValueError:
                continue
        return max(found, key=lambda checkpoint: checkpoint[1])


def train(config: LmConfig, *, show: bool = False) -> LmRunFolder | None:
    """Train to `train.iterations` and evaluate. All but the first process return None."""
    refuse_idle_keys(config)
    args = trl_arguments(config)
    refuse_unusable(args, {})  # before a tiny model is built
    leads = args.process_index == 0
    run_dir = broadcast_object_list([config.run_dir or new_run_dir(config)])[0]
    config, folder = replace(config, run_dir=run_dir), LmRunFolder(run_dir)
    args.output_dir = str(folder.path)
    torch.set_num_threads(config.train.threads)
    disable_progress_bar()
    with ExitStack() as stack:
        if leads:
            stack.enter_context(folder.claim(config))
        with args.main_process_first(local=False):
            model = str(Path(config.lm.model or _tiny_model(config, folder)).expanduser())
        trainer = _trainer(config, model, args)
        checkpoint, steps = folder.latest_checkpoint()
        if leads:
            folder.begin(config, steps // config.updates)
            track = stack.enter_context(tracker(config, folder.path))
            trainer.add_callback(Recorder(config, folder, track, show))
        tasks = unseen_tasks(config.eval.episodes)
        if config.train.iterations:
            trainer.add_callback(EvaluateAtStart(trainer, tasks))
            trainer.train(resume_from_checkpoint=checkpoint or False)
            trainer.save_model(str(folder.path / "model"))
        final = trainer.evaluate(tasks, metric_key_prefix="final")
        if not leads:
            return None
        (folder.path / "model/training_args.bin").unlink(missing_ok=True)  # a pickle
        summary = {
            "format": FORMAT,
            **with_prefix(final, "final_"),
            "episodes": len(tasks),
            "iterations": config.train.iterations,
            **totals(folder.read_metrics(), config),
            "start": with_prefix(trainer.state.log_history[0], "start_"),
        }
        folder.write_json(folder.summary_file.name, summary)  # last: it marks the run as finished
    return folder


def _tiny_model(config: LmConfig, folder: RunFolder) -> Path:
    """Built once for a run. It is the reference of the KL term, and the base of an adapter."""
    path = folder.path.resolve() / "start"
    if not path.exists():
        unfinished = path.with_suffix(".partial")
        arena = Arena(partial(make_env, config.env), config.lm.dialogue, config.env.max_parallel)
        with closing(arena):
            config.lm.tiny.build(arena, config.warm_start, config.seed, unfinished)
        folder.begin(config, 0)
        unfinished.rename(path)
    return path


def _trainer(config: LmConfig, model: str, args: Any) -> BeaconTrainer:
    estimator = load_estimator(config.algo.name)
    if Path(model, "adapter_config.json").exists() and not Path(model, "config.json").exists():
        raise InputError(f"{model} holds a LoRA adapter; merge it into its base model first")

    def estimate(steps: Steps, _: Settings) -> Floats:
        rng = np.random.default_rng([config.seed, trainer.state.global_step])  # as in every process
        return estimator(as_told(steps, config, rng), config.algo)

    try:
        trainer = BeaconTrainer(
            model,
            partial(make_env, config.env),
            args,
            estimator=estimate,
            dialogue=config.lm.dialogue,
            make_eval_env=partial(make_env, config.env, evaluation=True),
            eval_episodes=config.eval.curve_episodes,
            eval_temperature=config.lm.eval_temperature,
            max_parallel=config.env.max_parallel,
            peft_config=peft_config(config.lm.lora),
        )
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"cannot set up {model}: {error}") from None
    for callback in (PrinterCallback, ProgressCallback):
        trainer.remove_callback(callback)
    return trainer
