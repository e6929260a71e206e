"""`beacon-rl calibrate`: fit the stall controller to past runs with known outcomes."""

import argparse
from pathlib import Path

from beacon_rl.errors import InputError
from beacon_rl.runtime import Profile
from beacon_rl.runtime.calibration.fit import STEP_CAP, Run, calibrate, measure
from beacon_rl.runtime.traces import read_episodes


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="beacon-rl calibrate",
        description="Fit a stopping rule to logged runs that have a `success` field, with a "
        "finite-sample bound on the share of successful runs that it stops.",
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="logs, or folders")
    parser.add_argument(
        "--false-stops", type=float, default=0.05, metavar="SHARE", help="the budget (0.05)"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="PROFILE")
    parser.add_argument(
        "--strict",
        action="store_true",
        help="where tasks have several runs, bound new tasks by the budget, not by twice it",
    )
    args = parser.parse_args(argv)
    _check_destination(args.out)
    runs = _read_runs(args.files)
    profile = calibrate(runs, args.false_stops, strict=args.strict)
    cap = calibrate(runs, args.false_stops, strict=args.strict, weights=STEP_CAP)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    profile.save(args.out)

    fitted = profile.fitted
    rule = " + ".join(f"{weight:g} {name}" for name, weight in profile.weights.items())
    print(f"Wrote {args.out}: stop once {rule} > {profile.threshold:g}")
    print(
        f"The threshold rests on {fitted['good_runs']} successful runs of {fitted['tasks']} tasks. "
        f"Expected share of successful runs stopped: at most {100 * args.false_stops:g}%."
    )
    if fitted["false_stops_on_new_tasks"] > args.false_stops:
        print(
            "That treats runs as independent. Allowing for runs of one task to be alike, the bound "
            f"on new tasks is {100 * fitted['false_stops_on_new_tasks']:g}%; --strict lowers it."
        )
    print("On the runs given (not held out):")
    print(f"  this profile: {_effect(profile, runs)}")
    print(f"  a cap of {cap.threshold + 1:g} steps: {_effect(cap, runs)}")
    return 0


def _check_destination(path: Path) -> None:
    if path.exists() and not (path.is_file() and path.stat().st_size == 0):
        try:
            Profile.load(path)
        except InputError:
            raise InputError(f"{path} exists and is not a profile, so it is left alone") from None


def _read_runs(files: list[Path]) -> list[Run]:
    """Each run once: a copy is no further evidence, and would weaken the bound."""
    runs, unknown = {}, 0
    for episode in read_episodes(files):
        if episode.success is None:
            unknown += 1
        else:
            run = measure(episode)
            runs[episode.id, run.task, run.success, run.tallies.tobytes()] = run
    if unknown:
        print(f"Left out {unknown} runs with no `success` field to say how they ended.")
    return list(runs.values())


def _effect(profile: Profile, runs: list[Run]) -> str:
    stops = [run.steps_saved(profile) > 0 for run in runs if run.success]
    saved = sum(run.steps_saved(profile) for run in runs if not run.success)
    spent = sum(run.steps for run in runs if not run.success)
    return (
        f"stops {sum(stops)} of {len(stops)} successful runs, "
        f"saves {saved} of the failed runs' {spent} steps"
    )
