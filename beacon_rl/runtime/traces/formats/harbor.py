"""A trial of a Harbor job: a folder with `result.json`, and the agent's logs under `agent`."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from beacon_rl.progress import Episode, Step
from beacon_rl.runtime.traces import json_values
from beacon_rl.runtime.traces.fields import Record, dig
from beacon_rl.runtime.traces.stated import with_stated_fields

_TRAJECTORY = re.compile(r"trajectory(?:\.cont-(\d{1,9}))?\.json(?:\.gz|\.zst)?")
_TRIAL_NAME = re.compile(r"__[A-Za-z0-9]{1,7}$")
_Read = Callable[[Path], list[Episode]]


class Trial(NamedTuple):
    """One run, however many logs and stages it has. Harbor calls the stages steps."""

    folder: Path
    result: Record  # empty if the trial never finished
    config: Record

    def episode(self, read: _Read, note: Callable[[str, str], None]) -> Episode:
        warn = partial(note, str(self.folder))
        steps, parts = list[Step](), list[Episode]()
        for folder, reward in self._stages():
            for number, part in enumerate(_parts(folder, read, warn)):
                parts.append(part)
                steps += _new_steps(steps, part.steps, is_continuation=number > 0)
            if reward == 1 and steps:
                steps[-1] = replace(steps[-1], milestone=folder.name)
        if not steps:
            warn("the trial has no log of an agent's steps that is read")
        name = str(self.result.get("trial_name") or self.folder.absolute().name)
        compactions = sum(part.compactions for part in parts)
        prompt = parts[0].prompt if parts else ""
        episode = Episode(name, name, None, tuple(steps), compactions, str(self.folder), prompt)
        stated = Record(task=self._task(name), reward=self._reward(warn))
        return with_stated_fields(episode, stated, warn)

    def _stages(self) -> list[tuple[Path, object]]:
        """The folder of each stage, in order, with its reward if there are several stages."""
        results = self.result.objects_at("step_results")
        rewards = {str(result.get("step_name")): _main_reward(result) for result in results}
        order = {name: number for number, name in enumerate(rewards)}
        folders = sorted(
            self.folder.glob("steps/*"), key=lambda f: (order.get(f.name, len(order)), f)
        )
        return [*((folder, rewards.get(folder.name)) for folder in folders), (self.folder, None)]

    def _task(self, trial_name: str) -> object:
        named = self.result.get("task_name") or dig(self.config, "task", "name")
        path = PureWindowsPath(str(dig(self.config, "task", "path") or ""))  # either kind of slash
        return named or path.name or trial_name.rpartition("__")[0]

    def _reward(self, warn: Callable[[str], None]) -> object:
        reward, written = _main_reward(self.result), self.folder / "verifier/reward.txt"
        if not self.result and os.path.isfile(written):  # noqa: PTH113
            reward = written.read_text(errors="replace")
        if reward is None and dig(self.result, "verifier_result", "rewards"):
            warn("the outcome is unknown, for none of the trial's several rewards is `reward`")
        elif reward is None:
            warn("the trial has no `result.json` with a reward, so its outcome is unknown")
        elif kind := dig(self.result, "exception_info", "exception_type"):
            warn(f"the trial ended in {kind!s:.60}, and keeps the reward that it was then given")
        return reward


def trial_in(folder: Path) -> Trial | None:
    """The trial whose folder this is. Its job has a `result.json` and a `config.json` too."""
    result = _read(folder / "result.json")
    if "trial_name" in result and "task_name" in result:
        return Trial(folder, result, Record())
    config = _read(folder / "config.json")
    configured = {"trial_name", "task"} <= config.keys()
    named = _TRIAL_NAME.search(folder.absolute().name) and any(folder.glob("agent/trajectory.json"))
    return Trial(folder, Record(), config) if named or configured else None


def trial_of(path: Path) -> Trial | None:
    """The trial that this result, trajectory or agent's folder stands for."""
    if path.name in ("result.json", "trajectory.json") and (trial := trial_in(path.parent)):
        return trial
    agent = (path.parent if _TRAJECTORY.fullmatch(path.name) else path).absolute()
    if agent.name != "agent":
        return None
    stage = agent.parent
    return trial_in(stage.parent.parent if stage.parent.name == "steps" else stage)


def _read(path: Path) -> Record:
    with suppress(OSError, ValueError, RecursionError):
        if path.is_file() and path.stat().st_size <= json_values.RECORD_LIMIT:
            return Record.of(json.loads(path.read_bytes()), path.name)
    return Record()


def _main_reward(result: Record) -> object:
    rewards = result.object_at("verifier_result", "rewards")
    return next(iter(rewards.values())) if len(rewards) == 1 else rewards.get("reward")


def _parts(stage: Path, read: _Read, warn: Callable[[str], None]) -> list[Episode]:
    """The trajectory and its continuations or, without them, the agent's longest own log."""
    folder = stage if any(stage.glob("trajectory.json")) else stage / "agent"  # copies move it up
    found = [(m[1], path) for path in folder.glob("*") if (m := _TRAJECTORY.fullmatch(path.name))]
    logs = [read(path) for _, path in sorted(found, key=lambda pair: int(pair[0] or 0))]
    if parts := [runs[0] for runs in logs if runs]:
        left_out = any(runs[1:] for runs in logs) or any(folder.glob("trajectory.summar*"))
    else:
        own = [run for path in sorted(folder.rglob("*")) for run in read(path) if run.steps]
        parts, left_out = sorted(own, key=lambda run: len(run.steps))[-1:], len(own) > 1
    if left_out:
        warn("a trial is one run, so the logs of its subagents and summaries were left out")
    return parts


def _new_steps(earlier: list[Step], steps: tuple[Step, ...], is_continuation: bool) -> list[Step]:
    """A resumed session holds its history again, and a new stage begins with a new prompt."""
    pairs = zip(earlier, steps, strict=False)
    resumed = len(steps) >= len(earlier) and all(
        (a.event, a.time) == (b.event, b.time) for a, b in pairs
    )
    new = list(steps[len(earlier) :] if resumed else steps)
    if earlier and new:
        new[0] = replace(
            new[0], after_user_turn=not is_continuation, after_compaction=is_continuation
        )
    return new
