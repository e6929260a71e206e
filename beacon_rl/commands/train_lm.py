"""`beacon-rl train-lm`"""

import argparse
from pathlib import Path

from beacon_rl.commands.hydra_app import HydraApp, objective
from beacon_rl.commands.start_up import freeze_imports
from beacon_rl.train.lm import need
from beacon_rl.train.lm.config import LmConfig, expand_overrides, implied_group


class _App(HydraApp[LmConfig]):
    def _overrides(self, given: argparse.Namespace) -> list[str]:
        """A primary config of the user's has already chosen its `lm` group."""
        saved = given.config_dir and Path(given.config_dir, "config.yaml").is_file()
        implied = [] if given.config_name or saved else implied_group(given.overrides)
        return [*implied, *super()._overrides(given)]


def main(argv: list[str]) -> int:
    return _App(
        "train_lm",
        LmConfig,
        _train,
        "Train a language model. The default is BEACON on the short ToolChain, with a "
        "tiny transformer that is built here, so nothing is downloaded.",
        "lm.model=Qwen/Qwen2.5-0.5B-Instruct lm.lora.rank=16 env=repo_repair algo=gigpo",
        expand_overrides,
    ).main(argv)


def _train(config: LmConfig) -> float | None:
    need("transformers", "peft")
    from beacon_rl.commands.eval import describe_outcomes
    from beacon_rl.train.lm.run import train

    freeze_imports()
    if (folder := train(config, show=True)) is None:
        return None
    summary = folder.read_summary()
    print(f"{config.arm} on {config.env.id}, {config.lm.model or 'the tiny model'}")
    last = f"iteration {summary['iterations']}"
    results = {"start": summary["start"], last: summary}
    for split, outcomes in summary.get("splits", {}).items():
        if split != config.main_split:
            results[f"{last}, {split}"] = outcomes
    for name, outcomes in results.items():
        if outcomes:
            described = describe_outcomes(outcomes)
            print(f"{name}: {described}, invalid replies {outcomes['invalid']:.1%}")
    print(f"files in {folder.path}")
    return objective(summary)
