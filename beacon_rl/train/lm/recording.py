"""Callbacks that keep a run's records, in the form that `beacon-rl train` gives them."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tqdm import tqdm
from transformers import TrainerCallback

from beacon_rl.files import write_atomically
from beacon_rl.train.cautions import PATIENCE, run_cautions
from beacon_rl.train.lm.arm import ArmCredit
from beacon_rl.train.lm.config import LmConfig
from beacon_rl.train.lm.run_folder import seal
from beacon_rl.train.lm.trainer import BeaconTrainer
from beacon_rl.train.metrics import NEED_SUCCESS
from beacon_rl.train.run_folder import RunFolder
from beacon_rl.train.tracking import Track

_NOT_RESULTS = ("epoch", "step", "step_time", "runtime")  # the files hold no timings
_OWN_SECTIONS = ("credit/", "segmentation/")


def with_prefix(logs: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """The results whose names begin with `prefix`, without it. Unknown success is None."""
    named = {key.removeprefix(prefix): logs[key] for key in logs if key.startswith(prefix)}
    results = {name: value for name, value in named.items() if name not in _NOT_RESULTS}
    return results and dict.fromkeys(NEED_SUCCESS) | results


def totals(lines: Sequence[Mapping[str, Any]], config: LmConfig) -> dict[str, int]:
    """The turns played, and the tokens generated, in these iterations of training."""
    episodes = config.train.groups * config.train.group_size
    turns = [round(line["train/length"] * episodes) for line in lines]
    tokens = [round(n * line["train/reply_tokens"]) for n, line in zip(turns, lines, strict=True)]
    return {"env_steps": sum(turns), "generated_tokens": sum(tokens)}


class EvaluateAtStart(TrainerCallback):
    """TRL's `eval_on_start`, but on other tasks than the curve's, and not again on resuming."""

    def __init__(self, trainer: BeaconTrainer, tasks: Any) -> None:
        self._trainer, self._tasks = trainer, tasks

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step == 0:
            self._trainer.evaluate(self._tasks, metric_key_prefix="start")


class Sealer(TrainerCallback):
    """Completes each of TRL's checkpoints. Every process must have this callback."""

    def __init__(self, trainer: BeaconTrainer, credit: ArmCredit, folder: RunFolder) -> None:
        self._trainer, self._credit, self._folder = trainer, credit, folder

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._trainer.accelerator.wait_for_everyone()
        if state.is_world_process_zero:
            for name, text in self._credit.arm.rule.files().items():
                write_atomically(self._folder.rule_file(name), text)
            seal(self._folder.path / f"checkpoint-{state.global_step}", self._credit.state_dict())


class Recorder(TrainerCallback):
    """One line of metrics an iteration, cautions, and a progress bar."""

    def __init__(
        self, config: LmConfig, credit: ArmCredit, folder: RunFolder, track: Track, show: bool
    ) -> None:
        self._config, self._folder, self._track, self._show = config, folder, track, show
        self._credit = credit
        self._said: set[str] = set()
        self._line: dict[str, Any] = {}
        self._lines = folder.read_metrics()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        done = state.global_step // self._config.updates
        self._bar = tqdm(total=self._config.train.iterations, initial=done, disable=not self._show)

    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        logs = kwargs["logs"]
        if "loss" in logs:
            self._line = {"iteration": state.global_step // self._config.updates}
            for name, value in with_prefix(logs, "").items():
                self._line[name if name.startswith(_OWN_SECTIONS) else f"train/{name}"] = value
            if control.should_evaluate:
                return  # the line is not complete yet
        if self._line:
            line = self._line | {f"eval/{k}": v for k, v in with_prefix(logs, "eval_").items()}
            self._line = {}
            self._lines.append(line)
            line |= totals(self._lines, self._config)
            self._folder.log(line)
            self._track(line)
            if line["iteration"] == PATIENCE:
                self.caution()
            success, returned = line["train/success"], line["train/return"]
            score = f"return {returned:.4g}" if success is None else f"success {success:.0%}"
            self._bar.set_postfix_str(f"{score}, invalid {line['train/invalid']:.0%}", False)
            self._bar.update()

    def caution(self) -> list[str]:
        """Print each caution that is new, and return those that hold now."""
        cautions = self._credit.cautions() + run_cautions(self._config, self._lines)
        for caution in cautions:
            if caution not in self._said:
                tqdm.write(f"warning: {caution}", file=sys.stderr)
        self._said.update(cautions)
        return cautions

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._bar.close()
