"""Success before and after training, and the tokens generated, in a language-model study."""

import argparse
from pathlib import Path

from tabulate import tabulate

from beacon_rl.experiments.studies.plan import read_plan
from beacon_rl.experiments.studies.results import Results, read_results
from beacon_rl.reports import stats

HEADERS = ["Arm", "Seeds", "Rate", "Before, %", "After, %", "Against the first, points"]
TOKEN_HEADERS = ["Thousand tokens", "Tokens over the first's"]


def row(arm: Results, first: Results) -> list[str]:
    if arm.seeds != first.seeds:
        raise SystemExit(f"{arm.cell.arm} and {first.cell.arm} have not finished the same seeds")
    tokens = [[run["generated_tokens"] / 1000 for run in each.summaries] for each in (arm, first)]
    gap = stats.difference(arm.final, first.final, paired=True).format(0, percent=True)
    return [
        *(arm.cell.arm, arm.count, f"{arm.cell.config['train']['lr']:g}"),
        stats.mean([run["start"]["success"] for run in arm.summaries]).format(0, percent=True),
        stats.mean(arm.final).format(0, percent=True),
        "" if arm is first else gap,
        stats.mean(tokens[0]).format(1),
        "" if arm is first else stats.ratio(tokens[0], tokens[1]).format(2),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of a study with `trainer: lm`")
    parser.add_argument("--tokens", action="store_true", help="add the tokens of training")
    options = parser.parse_args()
    results = read_results(read_plan(options.folder))
    headers = HEADERS + TOKEN_HEADERS * options.tokens
    rows = [row(arm, results[0])[: len(headers)] for arm in results]
    print(tabulate(rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
