"""`beacon-rl eval`"""

import argparse
import json
import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from beacon_envs.files import trust
from beacon_rl.commands.start_up import add_import_option, freeze_imports
from beacon_rl.errors import InputError
from beacon_rl.progress import Episode
from beacon_rl.runtime.reporting.quotations import printable
from beacon_rl.runtime.traces import write_episodes
from beacon_rl.train.cautions import recorded_warnings, subset_cautions
from beacon_rl.train.config import Config, EnvConfig
from beacon_rl.train.overlap import TrainedTasks, describe_tasks

Outcomes = dict[str, Any]
_FOR_AN_ENDPOINT = ("key_env", "request", "concurrency", "retries", "timeout", "resume")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="beacon-rl eval",
        usage="%(prog)s RUN [options]\n"
        "       %(prog)s --model NAME [--endpoint URL] [env=alfworld ...] [options]",
        description="Evaluate a run's policy, or any language model, on seeds that training "
        "never draws.",
    )
    add = parser.add_argument
    add("targets", nargs="*", metavar="RUN", help="a run's folder; with --model, overrides instead")
    add("--model", metavar="NAME", help="a Hugging Face name, a folder, or the endpoint's model")
    add("--episodes", type=int, help="how many seeds to play; default: eval.episodes")
    add("--attempts", type=int, default=1, help="episodes for each seed, for `credit` to compare")
    add("--greedy", action="store_true", help="take the likeliest action")
    add("--split", help="one of eval.splits")
    add(
        "--env-kwarg",
        dest="kwargs",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="an argument of the environment, laid over the run's",
    )
    add("--success", metavar="RULE", help="a success rule, in place of the run's")
    add("--show", action="store_true", help="also print one episode")
    add("--log", metavar="FILE", help="write the episodes as a log for `scan` and `credit`")
    add("--json", action="store_true", help="print the outcomes as JSON")
    add_run_options(parser)
    add = parser.add_argument_group("a model behind an OpenAI-compatible endpoint").add_argument
    add("--endpoint", metavar="URL", help="its base URL, such as http://localhost:8000/v1")
    add("--key-env", metavar="VARIABLE", help="the variable that holds the key; default: no key")
    add(
        "--request",
        action="append",
        metavar="KEY=VALUE",
        help="a field of each request, such as temperature=0.4 or max_tokens=512",
    )
    add("--concurrency", type=int, default=8, help="requests at once; default: %(default)s")
    add("--retries", type=int, default=6, help="for each request; default: %(default)s")
    add("--timeout", type=float, default=300, help="seconds a request; default: %(default)s")
    add(
        "--resume",
        nargs="?",
        const="",
        metavar="FOLDER",
        help="continue from saved replies; default: the latest of this model and request",
    )
    return parser


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """The options of every command that opens a run folder."""
    parser.add_argument("--checkpoint", choices=("latest", "start"), default="latest")
    add_import_option(parser)


def main(argv: list[str]) -> int:
    parser = _parser()
    arguments = parser.parse_intermixed_args(argv)
    _refuse_mistakes(parser, arguments)
    for module in arguments.modules:
        trust(module)
    with recorded_warnings(), ExitStack() as stack:
        is_small = arguments.model is None and not _is_language_model(arguments.targets[0])
        outcomes = (_evaluate_policy if is_small else _evaluate_model)(arguments, stack)
    return 1 if outcomes.get("unfinished") else 0


def _refuse_mistakes(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    for name, least in (("episodes", 1), ("attempts", 1), ("concurrency", 1), ("retries", 0)):
        if (given := getattr(arguments, name)) is not None and given < least:
            raise InputError(f"--{name} must be at least {least}, not {given}")
    for name in _FOR_AN_ENDPOINT if arguments.endpoint is None else ():
        if getattr(arguments, name) != parser.get_default(name):
            raise InputError(f"--{name.replace('_', '-')} needs --endpoint URL")
    if arguments.model is None and arguments.endpoint is not None:
        raise InputError("--endpoint needs --model, the model's name there")
    if arguments.model is None and len(arguments.targets) != 1:
        raise InputError("name one run folder, or a model with --model; overrides need --model")
    if arguments.model is not None and arguments.checkpoint != "latest":
        raise InputError("--checkpoint is for a run folder, and not for --model")
    if arguments.log and Path(arguments.log).expanduser().exists():  # before anything is played
        raise InputError(f"{arguments.log} already exists; remove it, or choose another name")


def _is_language_model(run_dir: str) -> bool:
    with suppress(OSError, yaml.YAMLError, TypeError):  # opening the run will say what is wrong
        return "lm" in yaml.safe_load(Path(run_dir, "config.yaml").expanduser().read_bytes())
    return False


def _evaluate_policy(arguments: argparse.Namespace, stack: ExitStack) -> Outcomes:
    from beacon_rl.train.evaluation import Evaluation, task_source
    from beacon_rl.train.run import open_run

    freeze_imports()
    run = stack.enter_context(open_run(arguments.targets[0], arguments.checkpoint))
    env = _chosen_env(run.config, arguments)
    envs = stack.enter_context(run.evaluation_envs(env))
    shapes = [(e.observation_space.shape, e.action_space) for e in (envs, run.envs)]
    if shapes[0] != shapes[1]:
        raise InputError(f"the policy was made for {shapes[1]}, and not for {shapes[0]}")
    source = task_source(envs.ask_first, env, evaluation=True)
    if arguments.show:
        (shown,) = Evaluation(run.policy, envs, 1, arguments.greedy).batches(record=True)
        _print_episode(shown.records()[0], bool(shown.truncated[0]))
    tasks = arguments.episodes or run.config.eval.episodes
    evaluation = Evaluation(run.policy, envs, tasks, arguments.greedy, arguments.attempts)
    if arguments.log:
        _write_log(evaluation.records(), env, arguments)
    outcomes = {"iteration": run.iteration, **evaluation.outcomes()}
    outcomes["overlap"] = run.trained.overlap(evaluation.starts, source)
    return _report(outcomes, run.config, arguments)


def _evaluate_model(arguments: argparse.Namespace, stack: ExitStack) -> Outcomes:
    from beacon_rl.commands.eval_model import ModelEvaluation, named_config

    about: Outcomes = {"model": arguments.model}
    config = None if arguments.model is None else named_config(arguments)
    trained = TrainedTasks()
    trained.is_whole = False  # nobody has told us what a served model was trained on
    if arguments.endpoint is None:
        from beacon_rl.train.lm import need

        need("transformers", "peft")
        from beacon_rl.train.lm.run import open_model

        freeze_imports()
        model = open_model(config or arguments.targets[0], checkpoint=arguments.checkpoint)
        about, config = about if config else {"iteration": model.iteration}, model.config
        trained = model.trained
    assert config is not None
    env = _chosen_env(config, arguments)
    evaluation = ModelEvaluation(config, env, arguments)
    if arguments.endpoint is None:
        evaluation.play(model)
    else:
        evaluation.play_endpoint(_pairs("--request", arguments.request or ()), stack)
    episodes = evaluation.records()
    if arguments.log:
        _write_log(episodes, env, arguments)
    if arguments.show:
        shown = next(game for game in evaluation.games if game.ending)
        _print_episode(episodes[shown.number], shown.ending == "limit")
    starts = [game.start for game in evaluation.games if game.number not in evaluation.refused]
    overlap = trained.overlap(starts, evaluation.source)
    return _report(about | evaluation.outcomes() | {"overlap": overlap}, config, arguments)


def _chosen_env(config: Config, arguments: argparse.Namespace) -> EnvConfig:
    env = config.split(arguments.split) if arguments.split else config.env
    kwargs = env.eval_kwargs | _pairs("--env-kwarg", arguments.kwargs)
    return replace(env, eval_kwargs=kwargs, success=arguments.success or env.success)


def _pairs(option: str, texts: Iterable[str]) -> dict[str, Any]:
    try:
        return {key: _value(value) for key, value in (t.split("=", 1) for t in texts)}
    except (ValueError, yaml.YAMLError, OmegaConfBaseException):
        raise InputError(f"{option} takes KEY=VALUE, with a JSON or YAML value") from None


def _value(text: str) -> Any:
    """Read as in a config, where 1e-2 is a number. `Observation:` and `###` stay text."""
    with suppress(ValueError):
        return json.loads(text)
    if not re.match(r"""\s*[\[{"']|[\w.+~-]+$""", text):
        return text
    return OmegaConf.to_container(OmegaConf.create(f"- {text}"))[0]  # type: ignore[index]


def _write_log(episodes: Iterable[Episode], env: EnvConfig, arguments: argparse.Namespace) -> None:
    from beacon_rl.train.evaluation import named_for_log

    source = arguments.model or Path(arguments.targets[0]).expanduser().resolve()
    player = f"{source} {arguments.endpoint} {arguments.checkpoint} {arguments.greedy}"
    write_episodes(arguments.log, named_for_log(episodes, env, player))


def _report(outcomes: Outcomes, config: Config, arguments: argparse.Namespace) -> Outcomes:
    from beacon_rl.train.run_folder import RunFolder

    used = {"eval": outcomes.get("task_set", {})}
    if arguments.model is None:
        summary = RunFolder(arguments.targets[0]).read_json("summary.json")
        used["train"] = summary.get("task_sets", {}).get("train", {})
    cautions = subset_cautions({use: tasks for use, tasks in used.items() if tasks})
    outcomes["warnings"] = outcomes.get("warnings", []) + cautions
    for warning in outcomes["warnings"]:
        print(printable(f"warning: {warning}"), file=sys.stderr)
    if arguments.json:
        print(json.dumps(outcomes))
        return outcomes
    split = arguments.split or config.main_split
    of = f"of {split}" if split else ""
    if arguments.kwargs:
        of = f"with {', '.join(arguments.kwargs)}"
    who = arguments.model or f"iteration {outcomes['iteration']}"
    lines = [f"{who}: {describe_outcomes(outcomes, of)}"]
    for label, values in outcomes.get("by", {}).items():
        lines += [f"  {label} {v}: {describe_outcomes(part, of)}" for v, part in values.items()]
    if "stalls" in outcomes:
        lines += [f"invalid replies: {outcomes['invalid']:.1%}", _describe_stalls(outcomes)]
    if arguments.log:
        written = outcomes["episodes"] + outcomes.get("unfinished", 0)
        lines.append(f"wrote {written} episodes to {arguments.log}")
    print(*map(printable, lines), sep="\n")
    return outcomes


def describe_outcomes(outcomes: Outcomes, of: str = "") -> str:
    """One line. A summary from before tasks were counted gets no interval."""
    where = describe_tasks(outcomes, of)
    if outcomes["success"] is None:
        line = f"mean return on {where}: {_figure(outcomes, 'return', '.2f')}; success is unknown"
    else:
        line = (
            f"success on {where}: {_figure(outcomes, 'success')}; partial progress "
            f"{outcomes['partial']:.1%}, no milestone {outcomes['no_milestone']:.1%}, "
            f"mean return {outcomes['return']:.2f}"
        )
    if "success_rule" in outcomes:
        line += f" (success rule: {outcomes['success_rule']})"
    held = outcomes.get("task_set") or {}
    if held.get("full_count") not in (None, held.get("count")):
        line += (
            f"; NOT THE BENCHMARK: the data held {held['count']:,} tasks, and {held['name']} has "
            f"{held['full_count']:,}"
        )
    return line


def _describe_stalls(outcomes: Outcomes) -> str:
    if (stalls := outcomes["stalls"]) is None:
        return "stalls: unknown, for no reply reached the environment"
    line = f"stalls: in {_figure(stalls, 'stalled')} of the episodes"
    if stalls["episodes"] != outcomes["episodes"]:
        line += " in which a reply reached the environment"
    line += f", wasting {stalls['wasted_steps']:.1%} of the steps"
    causes = [f"{name.replace('_', ' ')} {number}" for name, number in stalls["causes"].items()]
    return f"{line}; causes: {', '.join(causes)}" if causes else line


def _figure(outcomes: Outcomes, name: str, form: str = ".1%") -> str:
    bounds = outcomes.get("intervals", {}).get(name)
    interval = f" (95% interval {bounds[0]:{form}} to {bounds[1]:{form}})" if bounds else ""
    return f"{outcomes[name]:{form}}{interval}"


def _print_episode(episode: Episode, truncated: bool) -> None:
    lines = episode.prompt.splitlines()
    for number, step in enumerate(episode.steps, 1):
        event = step.event
        given = ", ".join(f"{k}={json.dumps(v, default=str)}" for k, v in event.arguments.items())
        call = f"{event.tool}({given})" if step.answered else "no valid action"
        reward = f"  [reward {step.reward:g}]" if step.reward else ""
        lines += [f"  > {line}" for line in step.thought.splitlines()]
        lines.append(f"{number:3} {call}{'  [milestone]' * bool(step.milestone)}{reward}")
        lines += [f"      {line}" for line in event.result.splitlines()]
    ending = "out of steps" if truncated else "failure"
    if episode.success is None and not truncated:
        ending = "terminated"
    lines.append(f"ended: {'success' if episode.success else ending}")
    print(*(printable(line.expandtabs()) for line in lines), "", sep="\n")
