"""A small text environment, and a check of what reaches TRL's loss that trusts none of our
trainer's records: it watches TRL's generation and the loss's gradient, and replays the games."""

import itertools
import os
import re
from collections import defaultdict
from dataclasses import replace
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest

pytest.importorskip("trl", reason="the lm extra is not installed")

import torch
from trl import GRPOConfig

from beacon_rl.credit import advantages
from beacon_rl.integrations.trl import BeaconTrainer, Dialogue
from beacon_rl.progress import Step, ToolEvent, Tracker

PENALTY = 0.25
TURNS = 4  # of a watched episode: few enough that about half are lost
DIALOGUE = Dialogue(template="{task}\n{observation}", invalid_penalty=PENALTY)
ACTIONS = ["open the red door", "open the blue door", "wait"]


class Doors(gym.Env):
    """Three rooms, each with one door that opens. The task's text names its episode."""

    observation_space = gym.spaces.Discrete(4)
    action_space = gym.spaces.Discrete(3)
    max_steps = 6
    episodes = itertools.count()
    seeds: ClassVar[list] = []
    alive = 0

    def __init__(self):
        Doors.alive += 1

    def close(self):
        Doors.alive -= 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        Doors.seeds.append(seed)
        self.name = f"task {seed} episode {os.environ.get('RANK', 0)}-{next(Doors.episodes)}"
        self.doors, self.room = self.np_random.integers(2, size=4), 0
        return 0, {}

    def step(self, action):
        opened = bool(action == self.expert_action())
        self.room += opened
        result = f"you enter room {self.room}" if opened else "nothing happens"
        self.event = ToolEvent("play", {"command": ACTIONS[action]}, result, False)
        won = self.room == 3
        return self.room, 10.0 * won, won, False, {"milestone": opened, "is_success": won}

    def expert_action(self):
        return int(self.doors[self.room])

    def task_text(self):
        return self.name

    def observation_text(self):
        return f"room {self.room}: the {('red', 'blue')[self.expert_action()]} door is unlocked"

    def action_texts(self):
        return ACTIONS

    def tool_event(self):
        return self.event


gym.register("Doors-v0", Doors, disable_env_checker=True)


def arguments(folder, **changes):
    settings = {
        "max_steps": 1,
        "num_generations": 4,
        "per_device_train_batch_size": 4,
        "gradient_accumulation_steps": 3,
        "max_completion_length": 6,
        "learning_rate": 1e-3,
        "use_cpu": True,
        "bf16": False,
        "activation_checkpointing": False,
        "save_strategy": "no",
        "logging_steps": 1,
        "disable_tqdm": True,
    }
    return GRPOConfig(str(folder), **settings | changes)


class Watched(BeaconTrainer):
    def __init__(self, model, args, **kwargs):
        self.sampled, self.pulls = [], []
        Doors.episodes = itertools.count()  # so that no test depends on those before it
        super().__init__(model, Doors, args, dialogue=replace(DIALOGUE, max_turns=TURNS), **kwargs)

    def _generate_single_turn(self, prompt_ids, *args):
        result = super()._generate_single_turn(prompt_ids, *args)
        self.sampled += zip(prompt_ids, result[0], strict=True)
        return result

    def _get_per_token_logps_and_entropies(self, model, ids, mask, keep, **kwargs):
        result = super()._get_per_token_logps_and_entropies(model, ids, mask, keep, **kwargs)

        def record(gradient):
            """Each row's tokens, and how hard the loss pulls each one up."""
            pull = torch.nn.functional.pad(-gradient, (ids.shape[1] - keep, 0))
            assert not pull[mask == 0].any()
            for row, real in enumerate(mask.bool()):
                self.pulls.append((ids[row, real].tolist(), pull[row, real].tolist()))

        if result[0].requires_grad:
            result[0].register_hook(record)
        return result


def replay(sampled, tokenizer):
    """The columns of `advantages`, and each row's tokens."""
    replies = defaultdict(list)
    for prompt, reply in sampled:
        if named := re.match(r"task (\d+) episode (\S+)", tokenizer.decode(prompt)):
            replies[int(named[1]), named[2]].append((prompt, reply))
    rows, tokens = [], []
    for (task, episode), turns in replies.items():
        env, tracker = Doors(), Tracker()
        env.reset(seed=task)
        env.close()
        for step, (_, reply) in enumerate(turns):
            row = {"group": task, "episode": episode, "step": step, "state": env.observation_text()}
            said = tokenizer.decode(reply, skip_special_tokens=True).strip()
            if said in ACTIONS and reply[-1] == tokenizer.eos_token_id:
                _, reward, _, _, info = env.step(ACTIONS.index(said))
                fresh = tracker.observe(Step(env.tool_event())).fresh
                row |= {"reward": reward, "milestone": info["milestone"], "fresh": fresh}
                rows.append(row | {"penalty": 0.0})
            else:
                rows.append(
                    row | {"reward": 0, "milestone": False, "fresh": False, "penalty": PENALTY}
                )
        tokens += turns
    return {name: [row[name] for row in rows] for name in rows[0]}, tokens


def check_pulls(sampled, pulls, tokenizer, estimator, processes=1, **settings):
    """On its first update the loss is -sum(A * log p) / tokens, so a token's pull is A / tokens."""
    columns, tokens = replay(sampled, tokenizer)
    assert {0.0, 10.0} == set(columns["reward"]) and PENALTY in columns["penalty"]
    expected = advantages(estimator, **columns, **settings)
    assert np.ptp(expected) > 1
    scale = sum(len(reply) for _, reply in tokens) / processes
    wanted = [
        (prompt + reply, [0.0] * len(prompt) + [advantage] * len(reply))
        for (prompt, reply), advantage in zip(tokens, expected, strict=True)
        if abs(advantage) > 1e-6
    ]
    found = [(ids, [scale * each for each in pull]) for ids, pull in pulls]
    found = [row for row in found if np.abs(row[1]).max() > 1e-6]
    for (ids, pull), (wanted_ids, wanted_pull) in zip(sorted(found), sorted(wanted), strict=True):
        assert ids == wanted_ids
        assert pull == pytest.approx(wanted_pull, abs=1e-4)
    return columns
