"""`beacon-rl study`"""

import argparse


def main(argv: list[str]) -> int:
    from beacon_rl.experiments.studies.plan import make_plan, shipped_studies, study_file

    parser = argparse.ArgumentParser(
        prog="beacon-rl study",
        description="Run a study and write its report. Repeat the command to resume it.",
        epilog="example: beacon-rl study segmentation quick=true hydra.launcher.n_jobs=4",
    )
    parser.add_argument("name", help=f"a YAML file, or one of: {', '.join(shipped_studies())}")
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="the study's keys (quick, seeds, first_seed, envs, only, out), Hydra's "
        "(hydra/launcher=submitit_slurm), or training keys for every run",
    )
    parser.add_argument("--config", action="store_true", help="print the study's YAML, to copy")
    parser.add_argument("--no-report", action="store_true", help="only train")
    arguments = parser.parse_intermixed_args(argv)
    if arguments.config:
        print(study_file(arguments.name).read_text("utf-8"), end="")
        return 0

    from beacon_rl.experiments.studies.launch import run_study
    from beacon_rl.experiments.studies.report import write_report

    for_hydra = [text for text in arguments.overrides if text.lstrip("+").startswith("hydra")]
    plan = make_plan(arguments.name, [t for t in arguments.overrides if t not in for_hydra])
    run_study(plan, for_hydra)
    if not arguments.no_report:
        print(write_report(plan).text())
    return int(not all(plan.is_finished(cell, seed) for cell in plan.cells for seed in plan.seeds))
