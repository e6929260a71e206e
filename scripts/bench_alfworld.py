"""Time the ALFWorld environment, or with --walkthroughs play every game's walkthrough."""

import argparse
import itertools
import random
import time
from collections.abc import Callable

import gymnasium as gym

from beacon_envs.alfworld import ALFWorldEnv
from beacon_envs.alfworld.data import SPLITS, open_split
from beacon_envs.alfworld.engine import FastEngine
from beacon_rl.reports import stats
from beacon_rl.reports.page import Column, Table

SEEDS = range(5)
GAMES, GROUP_SIZE, STEPS = 64, 8, 30

Choose = Callable[[int], int]  # a command's index, from the number of commands
Episode = Callable[[int, Choose], int]  # plays a game by its number, and counts the steps


def in_the_engine() -> Episode:
    split, engine = open_split("train"), FastEngine()

    def episode(game: int, choose: Choose) -> int:
        (_, state), steps = engine.start(split.game(split.names[game % len(split.names)])), 0
        while steps < STEPS and not state.won:
            _, state = engine.play(state.commands[choose(len(state.commands))])
            steps += 1
        return steps

    return episode


def in_the_environment() -> Episode:
    env = gym.make("beacon/ALFWorld-v0", max_steps=STEPS)

    def episode(game: int, choose: Choose) -> int:
        (_, info), steps = env.reset(seed=game), 0
        while steps < STEPS and not info["is_success"]:
            info = env.step(choose(len(info["commands"])))[-1]
            steps += 1
        return steps

    return episode


def thousands_a_second(episode: Episode, block: int, repeats: int, choose: Choose) -> float:
    games = range(block * GAMES, (block + 1) * GAMES)
    started = time.process_time()
    steps = sum(episode(game, choose) for game in games for _ in range(repeats))
    return steps / (time.process_time() - started) / 1000


def speed() -> Table:
    players = {"the engine": in_the_engine(), "the environment": in_the_environment()}
    blocks, columns = itertools.count(), []
    for episode in players.values():
        samples = []
        for seed in SEEDS:
            choose, grouped, single = random.Random(seed).randrange, next(blocks), next(blocks)
            cases = (grouped, GROUP_SIZE), (grouped, GROUP_SIZE), (single, 1)
            samples.append([thousands_a_second(episode, *case, choose) for case in cases])
        columns.append([stats.median(case) for case in zip(*samples, strict=True)])
    names = [
        f"read from disk for {GROUP_SIZE} episodes, as in training",
        "already in memory",
        "read from disk for one episode",
    ]
    return Table.of(
        "speed",
        ["each game is", *(Column(name, 0) for name in players)],
        zip(names, *columns, strict=True),
        "Thousand steps a second of CPU time, with random admissible commands and with resets. "
        f"Medians over {len(SEEDS)} sets of {GAMES} training games, with 95% intervals.",
    )


def walkthroughs() -> Table:
    rows = []
    for split in SPLITS:
        env, won = ALFWorldEnv(split), 0
        for seed in range(env.task_count):
            _, info = env.reset(seed=seed)
            for command in env.game.walkthrough:
                info = env.step(info["commands"].index(command))[-1]
            won += info["is_success"]
        rows.append((split, env.task_count, won))
    return Table.of("walkthroughs", ["split", "games", "walkthroughs that win"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--walkthroughs", action="store_true")
    print((walkthroughs if parser.parse_args().walkthroughs else speed)().markdown())
