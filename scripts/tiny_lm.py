"""The tiny transformer's success on unseen tasks, before and after training, over several seeds."""

import argparse
from pathlib import Path

from beacon_rl.reports import stats
from beacon_rl.train.lm.config import load_config
from beacon_rl.train.lm.run import train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds one run a seed; run again to continue")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as for train-lm")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_intermixed_args()
    before, after = [], []
    for seed in range(arguments.seeds):
        config = load_config([*arguments.overrides, f"seed={seed}"])
        config.run_dir, config.resume = str(arguments.folder / f"seed{seed}"), True
        folder = train(config)
        assert folder is not None  # there is one process
        summary = folder.read_summary()
        before.append(summary["start"])
        after.append(summary)
        print(f"seed {seed}: {before[-1]['success']:.1%} -> {summary['success']:.1%}", flush=True)
    print("\n| Mean % [95% interval] | Before | After | Change |\n|---|---|---|---|")
    for name in ("success", "invalid"):
        old, new = ([run[name] for run in runs] for runs in (before, after))
        cells = stats.mean(old), stats.mean(new), stats.difference(new, old, paired=True)
        print(f"| {name} | {' | '.join(cell.format(1, percent=True) for cell in cells)} |")


if __name__ == "__main__":
    main()
