"""BEACON against TRL's own GRPO on `examples/trl_sqlite.py`, with the tiny model.

Every arm starts from one model, and gets the learning rate that did best on the tuning seed.
"""

import argparse
import ast
import importlib
import json
import sys
from pathlib import Path
from typing import Any

import torch
from tabulate import tabulate
from transformers import PrinterCallback
from trl.trainer.grpo_trainer import GRPOTrainer

from beacon_rl.integrations.trl import BeaconGRPOTrainer
from beacon_rl.progress import ToolEvent
from beacon_rl.reports import stats

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples"))
example, tiny = map(importlib.import_module, ("trl_sqlite", "tiny_sql_model"))

ARMS = {"beacon": "BEACON", "grpo": "GRPO", "grpo_milestones": "GRPO with milestone rewards"}
FIRST_RATES = (5e-4, 1e-3)
TUNING_SEED = 100


def facts(completions: Any, columns: Any, ids: Any, answer: Any, **_: Any) -> list[float]:
    """A reward of 1 for each milestone, by the verifiers that BEACON is given."""
    counts = []
    for messages, *row in zip(completions, columns, ids, answer, strict=True):
        verifiers = example.facts_found(dict(zip(("columns", "ids", "answer"), row, strict=True)))
        results = [ast.literal_eval(m["content"]) for m in messages if m["role"] == "tool"]
        events = [ToolEvent("query", {}, json.dumps(result)) for result in results]
        counts.append(float(sum(any(map(verify, events)) for verify in verifiers.values())))
    return counts


def run(folder: Path, arm: str, rate: float, seed: int) -> dict[str, float]:
    """Train once, or read the result of having done so."""
    file = folder / f"{arm}-{rate:g}-seed{seed}.json"
    if not file.exists():
        train, test = example.make_questions()
        changes = {"learning_rate": rate, "seed": seed, "logging_steps": 1, "disable_tqdm": True}
        given = {
            "model": tiny.build(folder / "start"),
            "args": example.make_config(str(folder), **changes),
            "train_dataset": train,
            "eval_dataset": test,
            "tools": [example.query],
            "reward_funcs": [example.correct, *[facts] * (arm == "grpo_milestones")],
        }
        trainer = (
            BeaconGRPOTrainer(**given, milestones=example.facts_found)
            if arm == "beacon"
            else GRPOTrainer(**given)
        )
        trainer.remove_callback(PrinterCallback)
        name, result = "rewards/correct/mean", {}
        if seed != TUNING_SEED:
            result["before"] = trainer.evaluate()[f"eval_{name}"]
        trainer.train()
        curve = [line[name] for line in trainer.state.log_history if name in line]
        result["during"] = sum(curve) / len(curve)
        if seed != TUNING_SEED:
            result["after"] = trainer.evaluate()[f"eval_{name}"]
        file.write_text(json.dumps(result))
    return dict(json.loads(file.read_text()))


def tuned_rate(folder: Path, arm: str) -> float:
    """Halve or double the rate until the best one lies between two others."""
    rates = sorted(FIRST_RATES)
    while True:
        best = max(rates, key=lambda rate: run(folder, arm, rate, TUNING_SEED)["during"])
        if rates[0] < best < rates[-1]:
            return best
        rates = sorted([*rates, best / 2 if best == rates[0] else best * 2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps each run's result; run again to continue")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    rows: list[list[str | stats.Estimate]] = []
    scores = {}
    for arm, title in ARMS.items():
        rate = tuned_rate(options.folder, arm)
        runs = [run(options.folder, arm, rate, seed) for seed in range(options.seeds)]
        scores[arm] = [[each[key] for each in runs] for key in ("before", "during", "after")]
        rows.append([title, f"{rate:g}", *map(stats.mean, scores[arm])])
    for arm in list(ARMS)[1:]:
        pairs = list(zip(scores["beacon"], scores[arm], strict=True))[1:]
        leads = [stats.difference(ours, theirs, paired=True) for ours, theirs in pairs]
        rows.append([f"BEACON minus {ARMS[arm]}", "", "", *leads])
    cells = [[c if isinstance(c, str) else c.format(1, percent=True) for c in row] for row in rows]
    headers = ["Method", "Learning rate", "Before, %", "During, %", "After, %"]
    print(tabulate(cells, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
