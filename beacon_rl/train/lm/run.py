"""Trains a language model into a run folder, in one process or in several."""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import broadcast_object_list
from transformers import PrinterCallback, ProgressCallback
from transformers.utils.logging import disable_progress_bar

from beacon_rl.errors import InputError
from beacon_rl.train.config import EnvConfig, new_run_dir
from beacon_rl.train.environments import make_env
from beacon_rl.train.evaluation import USUAL_EPISODES
from beacon_rl.train.lm import tiny
from beacon_rl.train.lm.arena import Arena
from beacon_rl.train.lm.arguments import peft_config, trl_arguments
from beacon_rl.train.lm.arm import ArmCredit
from beacon_rl.train.lm.config import LmConfig
from beacon_rl.train.lm.outcomes import summarise
from beacon_rl.train.lm.recording import EvaluateAtStart, Recorder, Sealer, totals, with_prefix
from beacon_rl.train.lm.refusals import refuse_idle_keys, refuse_unusable
from beacon_rl.train.lm.run_folder import LmRunFolder, seal, verify
from beacon_rl.train.lm.trainer import BeaconTrainer, unseen_tasks
from beacon_rl.train.run_folder import FORMAT
from beacon_rl.train.stalls import PATIENCE
from beacon_rl.train.tracking import tracker

__all__ = ["LmRunFolder", "train"]


def train(config: LmConfig, *, show: bool = False) -> LmRunFolder | None:
    """Train to `train.iterations` and evaluate. A run that has done both is left as it is.

    All but the first process return None.
    """
    refuse_idle_keys(config)
    args = trl_arguments(config)
    refuse_unusable(args, {})  # before a tiny model is built
    leads = args.process_index == 0
    run_dir = broadcast_object_list([config.run_dir or new_run_dir(config)])[0]
    folder = LmRunFolder(run_dir)
    config = folder.continuing(replace(config, run_dir=run_dir))
    args.output_dir = str(folder.path)
    torch.set_num_threads(config.train.threads)
    disable_progress_bar()
    with ExitStack() as stack:
        if leads:
            stack.enter_context(folder.claim(config))
        summary = folder.read_summary() if folder.summary_file.exists() else {}
        if summary.get("iterations") != config.train.iterations:
            _finish(config, args, folder, stack, show)
    return folder if leads else None


def _finish(config: LmConfig, args: Any, folder: LmRunFolder, stack: ExitStack, show: bool) -> None:
    leads, credit = args.process_index == 0, ArmCredit(config)
    tasks = _evaluation_tasks(config, config.env)
    splits = {name: config.split(name) for name in config.eval.splits}
    split_tasks = {name: _evaluation_tasks(config, env) for name, env in splits.items()}
    with args.main_process_first(local=False):
        checkpoint = folder.latest_checkpoint()
        model = Path(config.lm.model or _tiny_model(config, folder)).expanduser()
    trainer = _trainer(config, model, args, credit)
    if checkpoint and checkpoint.state:
        credit.load_state_dict(checkpoint.state)
    if leads:
        folder.begin(config, checkpoint.updates // config.updates if checkpoint else 0)
        track = stack.enter_context(tracker(config, folder.path))
        trainer.add_callback(recorder := Recorder(config, credit, folder, track, show))
    if config.train.iterations:
        trainer.add_callback(EvaluateAtStart(trainer, tasks))
        trainer.add_callback(Sealer(trainer, credit, folder))
        trainer.train(resume_from_checkpoint=str(checkpoint.path) if checkpoint else False)
        trainer.save_model(str(folder.path / "model"))
    final = summarise(trainer.play(tasks["task"]))
    summary = {"format": FORMAT, **final}
    for name, env in splits.items():
        make = partial(make_env, env, evaluation=True)
        outcomes = (
            final if env == config.env else summarise(trainer.play(split_tasks[name]["task"], make))
        )
        summary.setdefault("splits", {})[name] = outcomes
    if not leads:
        return
    if config.train.iterations:
        (folder.path / "model/training_args.bin").unlink(missing_ok=True)  # a pickle
        seal(folder.path / "model")
    summary |= {
        "iterations": config.train.iterations,
        **totals(folder.read_metrics(), config),
        "start": with_prefix(next(iter(trainer.state.log_history), {}), "start_"),
        "warnings": recorder.caution(),
    }
    track({"iteration": summary["iterations"]} | {k: summary[k] for k in ("success", "return")})
    folder.write_json(folder.summary_file.name, summary)  # last: it marks the run as finished


def _evaluation_tasks(config: LmConfig, env: EnvConfig) -> Any:
    """This opens the environment, so that a mistake in it does not wait for the end of training."""
    count = Arena(partial(make_env, env, evaluation=True), config.lm.dialogue).task_count()
    return unseen_tasks(config.eval.episodes or count or USUAL_EPISODES)


def _tiny_model(config: LmConfig, folder: LmRunFolder) -> Path:
    """Built once for a run. It is the reference of the KL term, and the base of an adapter."""
    path = folder.path.resolve() / "start"
    if not path.exists():
        unfinished = path.with_suffix(".partial")
        arena = Arena(partial(make_env, config.env), config.lm.dialogue, config.env.max_parallel)
        with closing(arena):
            tiny.build(config.lm.tiny, arena, config.warm_start, config.seed, unfinished)
        seal(unfinished)
        if not folder.config_file.exists():
            folder.begin(config, 0)
        unfinished.rename(path)
    return path


def _trainer(config: LmConfig, model: Path, args: Any, credit: ArmCredit) -> BeaconTrainer:
    if (model / "adapter_config.json").exists() and not (model / "config.json").exists():
        raise InputError(f"{model} holds a LoRA adapter; merge it into its base model first")
    verify(model)
    try:
        trainer = BeaconTrainer(
            str(model),
            partial(make_env, config.env),
            args,
            credit=credit,
            dialogue=config.lm.dialogue,
            cut_stalls=config.train.cut_stalls,
            cut_patience=config.train.cut_patience if config.train.cut_stalls else PATIENCE,
            train_turns=config.lm.train_turns,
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
