"""The loop that `train` and `train-lm` share: iterate, log, checkpoint, and at last evaluate."""

import time
from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import Any

from tqdm import tqdm

from beacon_rl.credit import Credit
from beacon_rl.files import write_atomically
from beacon_rl.train.cautions import EARLY_CHECK, run_cautions, say, subset_cautions
from beacon_rl.train.config import FORMAT, Config, EnvConfig
from beacon_rl.train.overlap import TaskSource
from beacon_rl.train.run_folder import WARNINGS, RunFolder, is_unused
from beacon_rl.train.tracking import Track, tracker


class RunLoop(ExitStack, ABC):
    """Takes a run from wherever its folder stands to its summary, in a `with` block. A subclass
    says how its trainer starts, plays, updates and is stored.

    Args:
        config: With the choices that a resumed run began with.
        folder: Where the run is.
        show: Add a progress bar and a picture.
        writes: Of several processes that train together, only one writes and prints.
    """

    credit: Credit

    def __init__(self, config: Config, folder: RunFolder, show: bool, writes: bool = True) -> None:
        super().__init__()
        self.config, self.folder, self.show, self.writes = config, folder, show and writes, writes
        self.metrics: list[dict[str, Any]] = []  # a line for each iteration so far
        self._said: set[str] = set()

    @abstractmethod
    def task_source(self, env: EnvConfig, evaluation: bool) -> TaskSource:
        """Open the environment, and ask it about its tasks."""

    @abstractmethod
    def restore_or_start(self) -> int:
        """Load the latest checkpoint, or else make the warm start. Returns the iteration."""

    @abstractmethod
    def keep_start(self) -> None:
        """Store what must be known of the policy before its first iteration."""

    @abstractmethod
    def step(self) -> dict[str, Any]:
        """Make one iteration, and return its metrics."""

    @abstractmethod
    def save_checkpoint(self) -> None: ...

    @abstractmethod
    def evaluate(self, env: EnvConfig, source: TaskSource) -> dict[str, Any]:
        """The outcomes of `eval.episodes`, with their `overlap` with the tasks trained on."""

    @abstractmethod
    def conclude(self) -> dict[str, Any]:
        """Store the final policy, and return the trainer's own entries in the summary."""

    @abstractmethod
    def own_cautions(self) -> list[str]: ...

    def finish(self, warned: list[str]) -> None:
        """A run that already has its summary for `train.iterations` is left as it is.

        Args:
            warned: From `recorded_warnings`, for the summary.
        """
        config, folder, self._warned = self.config, self.folder, warned
        # Opening every split now finds a mistake in one before training does.
        envs = {"train": config.env, "eval": config.env}
        envs |= {f"eval/{name}": config.split(name) for name in config.eval.splits}
        self.sources = {use: self.task_source(env, use != "train") for use, env in envs.items()}
        self._task_sets = {use: of.task_set for use, of in self.sources.items() if of.task_set}
        if self.writes:
            self.enter_context(folder.claim(config))
        if folder.finished_iteration() == config.train.iterations:
            return
        is_new = self.writes and is_unused(folder.path)
        try:
            self._train_and_summarise()
        except Exception:
            if is_new and not folder.read_metrics():  # so that the corrected command can run
                folder.discard()
            raise

    def _train_and_summarise(self) -> None:
        config, folder = self.config, self.folder
        self._say(subset_cautions(self._task_sets))
        iteration = self.restore_or_start()
        self.metrics = folder.read_metrics()[:iteration]
        earlier = folder.read_json(WARNINGS)
        self._warned[:] = dict.fromkeys([*earlier.get("python", ()), *self._warned])
        self._early_cautions: list[str] = earlier.get("early", [])
        track: Track = lambda metrics: None  # noqa: E731
        if self.writes:
            folder.begin(config, iteration, self._task_sets)
            track = self.enter_context(tracker(config, folder.path, iteration))
        if iteration == 0:
            self.keep_start()
        with tqdm(total=config.train.iterations, initial=iteration, disable=not self.show) as bar:
            for _ in range(iteration, config.train.iterations):
                bar.set_postfix_str(self._iterate(track), refresh=False)
                bar.update()
        summary = self._summarise()
        track({"iteration": len(self.metrics)} | {k: summary[k] for k in ("success", "return")})
        if self.show:
            from beacon_rl.train.curve import draw_curve

            draw_curve(self.metrics, f"{config.arm} on {config.env.id}", folder.curve_file)
        if self.writes:  # last, since it marks the run as finished
            folder.write_json(folder.summary_file.name, summary)

    def _iterate(self, track: Track) -> str:
        """Make one iteration, record it, and say how it went."""
        started, line = time.perf_counter(), self.step()
        steps_before = self.metrics[-1].get("env_steps", 0) if self.metrics else 0
        speed = (line["env_steps"] - steps_before) / (time.perf_counter() - started)
        self.metrics.append(line)
        # Timings stay out of the files, so that a seed gives the same files.
        track(line | {"steps_per_second": speed, "cpu_minutes": time.process_time() / 60})
        iteration, train = line["iteration"], self.config.train
        if iteration == EARLY_CHECK:
            self._early_cautions = self._caution()
        if self.writes:
            self.folder.log(line)
            if iteration % train.checkpoint_every == 0 or iteration == train.iterations:
                self._save()
        success, returned = line["train/success"], line["train/return"]
        score = f"return {returned:.4g}" if success is None else f"success {success:.0%}"
        invalid = f", invalid {line['train/invalid']:.0%}" if "train/invalid" in line else ""
        return f"{score}{invalid}, {speed:,.0f} steps/s"

    def _save(self) -> None:
        for name, text in self.credit.rule.files().items():
            write_atomically(self.folder.rule_file(name), text, 0o600)  # it may quote results
        if self._warned or self._early_cautions:
            so_far = {"format": FORMAT, "python": self._warned, "early": self._early_cautions}
            self.folder.write_json(WARNINGS, so_far)
        self.save_checkpoint()

    def _summarise(self) -> dict[str, Any]:
        config = self.config
        main = self.evaluate(config.env, self.sources["eval"])
        summary = {"format": FORMAT, **main, "iterations": config.train.iterations}
        for name in config.eval.splits:
            summary.setdefault("splits", {})[name] = (
                main
                if name == config.main_split
                else self.evaluate(config.split(name), self.sources[f"eval/{name}"])
            )
        summary |= self.conclude()
        now = self._caution()
        past = [f"at iteration {EARLY_CHECK}: {c}" for c in self._early_cautions if c not in now]
        return summary | {"task_sets": self._task_sets, "warnings": now + past + self._warned}

    def _caution(self) -> list[str]:
        """Print each caution that is new, and return those that hold now."""
        cautions = subset_cautions(self._task_sets) + self.own_cautions()
        cautions += run_cautions(self.config, self.credit, self.metrics)
        self._say(cautions)
        return cautions

    def _say(self, cautions: list[str]) -> None:
        for caution in cautions:
            if self.writes and caution not in self._said:
                say(caution)
        self._said.update(cautions)
