"""Records that each hold a whole run: which format one is in, and what it says of itself."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from beacon_rl.progress import Episode
from beacon_rl.runtime.traces import atif, swe_agent
from beacon_rl.runtime.traces.fields import Malformed, Record, as_objects
from beacon_rl.runtime.traces.messages import record_messages
from beacon_rl.runtime.traces.recorder import StepRecorder
from beacon_rl.runtime.traces.stated import is_written_by_us

_OUTCOMES = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}


def is_run(value: object) -> bool:
    return isinstance(value, dict) and (
        "messages" in value or atif.is_atif(value) or swe_agent.is_swe_agent(value)
    )


def read_run(run: Record, source: str, continuations: Sequence[Record] = ()) -> Iterator[Episode]:
    """The run's episode, then those of the subagents that it embeds."""
    recorder = StepRecorder()
    subagents: list[Record] = []
    if atif.is_atif(run):
        for part in (run, *continuations):
            atif.record_atif(recorder, part)
            subagents += as_objects(part.get("subagent_trajectories"), "`subagent_trajectories`")
    elif swe_agent.is_swe_agent(run):
        swe_agent.record_swe_agent(recorder, run)
    elif not isinstance(run.get("messages"), list):
        raise Malformed("a run needs a list of `messages`")
    elif swe_agent.is_mini_swe_agent(run):
        swe_agent.record_mini_swe_agent(recorder, run)
    else:
        record_messages(recorder, run["messages"])

    name = _first(run, "id", "instance_id", "trajectory_id") or source.removesuffix(", line 1")
    episode = recorder.episode(name, source)
    if is_written_by_us(run):
        episode = replace(episode, compactions=run.get("compactions", 0))
    scores = _scores(run.get("step_scores"), len(episode.steps))
    yield replace(
        episode,
        task=_first(run, "task", "task_id", "instance_id") or name,
        success=_outcome(run.get("success")),
        steps=tuple(
            step if score is None else replace(step, score=score)
            for step, score in zip_longest(episode.steps, scores)
        ),
    )
    for subagent in subagents:
        for child in read_run(subagent, source):
            yield replace(child, id=f"{name}/{child.id}")


def _first(run: Record, *keys: str) -> str:
    return next((str(run[key]) for key in keys if run.get(key) is not None), "")


def _outcome(value: object) -> bool | None:
    if value is None:
        return None
    if (outcome := _OUTCOMES.get(str(value).lower())) is None:
        raise Malformed(f"`success` must be true, false or null, not {value!r:.40}")
    return outcome


def _scores(value: object, steps: int) -> tuple[float | None, ...]:
    if value is None:
        return ()
    try:
        if isinstance(value, list):
            return tuple(None if score is None else float(score) for score in value)[:steps]
    except (TypeError, ValueError, OverflowError):
        pass
    raise Malformed(f"`step_scores` must be a list of numbers, not {value!r:.60}")
