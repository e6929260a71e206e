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
RATES = (2.5e-4, 5e-4, 1e-3)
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps each run's result; run again to continue")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    rows, after = [], {}
    for arm, title in ARMS.items():
        tried = {rate: run(options.folder, arm, rate, TUNING_SEED)["during"] for rate in RATES}
        rate = max(tried, key=tried.__getitem__)
        runs = [run(options.folder, arm, rate, seed) for seed in range(options.seeds)]
        after[arm] = [each["after"] for each in runs]
        cells = [stats.mean([each[key] for each in runs]) for key in ("before", "during", "after")]
        if arm != "beacon":
            cells.append(stats.difference(after["beacon"], after[arm], paired=True))
        rows.append([title, f"{rate:g}", *(cell.format(1, percent=True) for cell in cells)])
    headers = ["Method", "Learning rate", "Before, %", "During, %", "After, %", "BEACON's lead"]
    print(tabulate([[*row, ""][:6] for row in rows], headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
