"""`beacon-rl study`"""

import argparse
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from beacon_rl.errors import InputError
from beacon_rl.experiments.studies.design import shipped_studies, study_file


def main(argv: list[str]) -> int:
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
        help="the study's keys (such as quick, seeds, envs, only and out), the launcher's "
        "(hydra/launcher=submitit_slurm), or training keys for every run",
    )
    parser.add_argument("--config", action="store_true", help="print the study's YAML, to copy")
    parser.add_argument("--no-report", action="store_true", help="only train")
    arguments = parser.parse_intermixed_args(argv)
    if arguments.config:
        if arguments.overrides:
            raise InputError("--config prints the file as it is written, and takes no overrides")
        sys.stdout.buffer.write(study_file(arguments.name).read_bytes())
        return 0

    from beacon_envs.files import trust
    from beacon_rl.experiments.studies.launch import run_study
    from beacon_rl.experiments.studies.plan import make_plan, read_plan
    from beacon_rl.experiments.studies.report import read_findings, write_report
    from beacon_rl.experiments.studies.results import read_results
    from beacon_rl.experiments.studies.tuning import tuned_tables
    from beacon_rl.train.run import users_modules

    for_hydra = [text for text in arguments.overrides if text.lstrip("+~").startswith("hydra")]
    plan = make_plan(arguments.name, [t for t in arguments.overrides if t not in for_hydra])
    with unwinding_on_sigterm():
        plan = run_study(plan, for_hydra)
    if not arguments.no_report:
        for cell in plan.cells:  # these configs are the user's own, unlike those in a folder
            if any(plan.is_finished(cell, seed) for seed in plan.seeds):
                for module in users_modules(plan.run_config(cell, plan.seeds[0])):
                    trust(module)
        print(write_report(read_findings([plan.folder]), plan.folder / "report"))
    whole = read_plan(plan.folder)
    if search := whole if whole.tune else whole.tuning:
        print(f"\n{tuned_tables(read_results(search))}")
    return int(bool(plan.unfinished()))


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends the process on the spot, and the launcher cannot stop its jobs."""

    def stop(*_: object) -> None:
        print("beacon-rl study: stopped; repeat the command to resume", file=sys.stderr)
        sys.exit(128 + signal.SIGTERM)

    previous = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
