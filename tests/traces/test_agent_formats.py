"""Logs of coding agents, evaluation harnesses and tracers, most written by the real program."""

import gzip
import json
import zipfile
from pathlib import Path

import pytest

from beacon_rl.cli import main
from beacon_rl.errors import InputError
from beacon_rl.progress import REPLY
from beacon_rl.runtime.replay import replay
from beacon_rl.runtime.traces import json_values, read_episodes

SAMPLES = Path(__file__).parent / "samples"


def shape(episode):
    """A mark for each step: = if in the same turn, ? if unanswered, after C or U for a break."""
    return "".join(
        "C" * step.after_compaction
        + "U" * step.after_user_turn
        + ("?" if not step.answered else "=" if step.same_turn else ".")
        for step in episode.steps
    )


def tokens(episode):
    return sum(step.tokens or 0 for step in episode.steps)


def assert_is_the_recorded_run(episode):
    """What every agent in `samples/record.py` did."""
    steps = episode.steps[:4]
    assert [s.event.arguments["path"] for s in steps] == ["a.py", "b.py", "gone.py", "a.py"]
    assert steps[1].event.result == "contents of b.py\n" * 10
    assert "no such file" in steps[2].event.result
    assert [bool(step.event.is_error) for step in steps] == [False, False, True, False]
    assert shape(episode)[:4] == ".=.."
    assert [step.tokens for step in steps] == [1000, 0, 1000, 1000]
    assert (steps[0].output_tokens, steps[0].cached_tokens) == (10, 600)
    assert episode.prompt == "Fix the project."


@pytest.mark.parametrize(
    ("name", "steps", "total"),
    [
        ("codex/codex_session.jsonl", "..U...", 22_971),  # its running total at the last call
        ("gemini/gemini_session.json", "...U..", 61_217),
        ("openhands/basic.json", ".?", 4621 + 4823),
        ("inspect/browser.json", "....", 15_516 - 6122),  # the whole, less the final answer
        ("otel/genai.json", "...", 693 + 796 + 892),
        ("otel/openinference.json", "..", 6419),  # as its agent span says
        ("iflow/session.jsonl", ".==.=.", 0),
    ],
)
def test_public_samples(shared, name, steps, total):
    (episode,) = read_episodes(shared / "traces/native" / name)
    assert (shape(episode), tokens(episode)) == (steps, total)
    assert episode.prompt and episode.events[0].arguments and episode.events[0].result


def test_logs_of_all_formats_run_together_give_the_same_runs(shared, tmp_path):
    files = [p for p in sorted((shared / "traces/native").glob("*/*")) if "terminus" not in p.name]
    (tmp_path / "all").write_bytes(b"".join(path.read_bytes() for path in files))
    together, apart = list(read_episodes(tmp_path / "all")), list(read_episodes(files))
    assert len(apart) == len(files)
    assert sorted(repr(e.steps) for e in together) == sorted(repr(e.steps) for e in apart)


@pytest.mark.parametrize(
    ("name", "steps", "total", "second_result"),
    [
        ("claude-code.jsonl.gz", ".=....=.....C.", 1_000_010, "No files found"),
        ("codex.jsonl.gz", ".=......C.", 998_010, "Exit code: 0\nx = 1\ny = 2\n"),
        ("gemini-cli.jsonl.gz", ".=........", 998_010, "x = 1\ny = 2"),
    ],
)
def test_coding_agents(name, steps, total, second_result):
    (episode,) = read_episodes(SAMPLES / name)
    assert (shape(episode), tokens(episode), episode.prompt) == (steps, total, "Fix the project.")
    assert episode.events[1].result == second_result
    results = "".join(event.result for event in episode.events)
    assert not any(noise in results for noise in ("no need to", "Chunk ID", "PGID", "untrusted"))


@pytest.mark.parametrize("name", ["inspect.eval", "inspect.json.gz", "inspect-chunked.eval"])
def test_inspect(name):
    reads, talks, helper = read_episodes(SAMPLES / name)
    assert_is_the_recorded_run(reads)
    assert (reads.id, reads.task, reads.success) == ("fix/reads/epoch-1", "fix/reads", True)
    assert [event.tool for event in talks.events] == ["helper", REPLY, REPLY, REPLY, "submit"]
    assert talks.success is False and helper.success is None
    assert helper.events[0].result == "contents of c.py\n" * 10


@pytest.mark.parametrize(
    ("value", "reward", "warning"), [("P", 0.5, "give C or I"), ({"a": 1}, None, "left out")]
)
def test_an_inspect_score_that_is_no_outcome_draws_a_warning(write, value, reward, warning):
    sample = {"id": 1, "messages": [], "scores": {"judge": {"value": value}}}
    log, warnings = {"version": 2, "eval": {"task": "t"}, "samples": [sample]}, []
    (episode,) = read_episodes(write("log.json", log), warnings.append)
    assert (episode.task, episode.success, episode.reward) == ("t/1", None, reward)
    assert warning in warnings[0]


def test_an_eval_file_with_deflate_a_damaged_sample_or_one_over_the_limit(tmp_path, monkeypatch):
    log = json.loads(gzip.decompress((SAMPLES / "inspect.json.gz").read_bytes()))
    with zipfile.ZipFile(tmp_path / "old.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps({"eval": log["eval"]}))
        archive.writestr("samples/0_epoch_1.json", "{")
        archive.writestr("samples/1_epoch_1.json", " " * 10**6 + "{}")
        archive.writestr("samples/reads_epoch_1.json", json.dumps(log["samples"][0]))
    monkeypatch.setattr(json_values, "RECORD_LIMIT", 10**6)
    errors = []
    (episode,) = read_episodes(tmp_path / "old.eval", on_error=errors.append)
    assert_is_the_recorded_run(episode)
    assert "0_epoch_1.json: cannot be read" in str(errors[0]) and "limit" in str(errors[1])
    (tmp_path / "cut.eval").write_bytes((SAMPLES / "inspect.eval").read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged or unfinished"):
        list(read_episodes(tmp_path / "cut.eval"))


@pytest.mark.parametrize("name", ["spans-console.json.gz", "spans-otlp.jsonl.gz"])
def test_spans(name):
    (episode,) = read_episodes(SAMPLES / name)
    assert_is_the_recorded_run(episode)


def test_spans_without_content_are_not_judged():
    (episode,) = read_episodes(SAMPLES / "spans-no-content.jsonl.gz")
    assert shape(episode) == "????"


@pytest.mark.parametrize("conventions", ["events", "details"])
def test_content_that_is_sent_as_log_events(conventions, tmp_path):
    otlp = SAMPLES / f"{conventions}-otlp.jsonl.gz"
    spans, logs = apart = tmp_path / "traces.jsonl", tmp_path / "logs.jsonl"
    for path, line in zip(apart, gzip.decompress(otlp.read_bytes()).splitlines(), strict=True):
        path.write_bytes(line)
    for given in (SAMPLES / f"{conventions}-console.json.gz", otlp, [spans, logs], tmp_path, logs):
        (episode,) = read_episodes(given)
        assert [e.arguments["path"] for e in episode.events] == ["a.py", "b.py", "gone.py", "a.py"]
        assert (shape(episode), episode.prompt) == (".=..", "Fix the project.")
        assert episode.events[2].result == "no such file"
        assert given is logs or tokens(episode) == 3000
    assert main(["scan", str(spans), str(logs)]) == 0 and main(["scan", str(spans)]) == 1


def span(trace, number, kind, parent=None, **attributes):
    context = {"trace_id": trace, "span_id": f"s{number}"}
    named = {key.replace("__", "."): value for key, value in attributes.items()}
    named["openinference.span.kind"] = kind
    parent = parent and f"s{parent}"
    return {"context": context, "parent_id": parent, "start_time": number, "attributes": named}


def tool_span(trace, number, parent=None, result="ok"):
    return span(trace, number, "TOOL", parent, tool__name=f"t{number}", output__value=result)


def test_traces_and_subagents_are_kept_apart_and_nothing_counts_twice(read):
    spans = [
        tool_span("b", 9),
        tool_span("a", 5, parent=3),  # a subagent's
        span("a", 4, "LLM", 3),
        tool_span("a", 3),
        span("a", 2, "LLM", 1, llm__token_count__total=7),  # traced by a second library
        span("a", 1, "LLM", llm__token_count__total=7),
        tool_span("a", 6),
        tool_span("a", 7, parent=6),  # the server's side of the same call
        tool_span("a", 6),
    ]
    episodes = read("spans.jsonl", *spans)
    found = {e.id: ([event.tool for event in e.events], tokens(e)) for e in episodes}
    assert found == {"a": (["t3", "t6"], 7), "a/agent-s3": (["t5"], 0), "b": (["t9"], 0)}


def test_spans_of_the_models_client_alone_join_into_a_run(read):
    def response(number):
        call = {"tool_call": {"id": f"c{number}", "function": {"name": "ls", "arguments": "{}"}}}
        answer = {"role": "tool", "tool_call_id": f"c{number - 1}", "content": f"r{number - 1}"}
        read = [{"message": {"role": "assistant"}}, {"message": answer}]
        wrote = [{"message": {"role": "assistant", "tool_calls": [call]}}]
        return span(
            f"t{number}", number, "LLM", llm={"input_messages": read, "output_messages": wrote}
        )

    (episode,) = read("spans.json", {"data": [response(3), response(1), response(2)]})
    assert [event.result for event in episode.events] == ["r1", "r2", ""]


@pytest.mark.parametrize("traced", [(), (7,), range(0, 25, 2), range(25)])
@pytest.mark.parametrize(("ids", "one_trace"), [(True, True), (True, False), (False, True)])
def test_calls_count_once_however_few_have_a_span(read, traced, ids, one_trace):
    spans = []
    for n in range(26):
        call = {"type": "tool_call", "id": ids and f"c{n}", "name": "ls", "arguments": {"n": n}}
        answer = {"type": "tool_call_response", "id": ids and f"c{n - 1}", "response": f"r{n - 1}"}
        sides = {
            "gen_ai__input__messages": [{"role": "tool", "parts": [answer] if n else []}],
            "gen_ai__output__messages": [{"role": "assistant", "parts": [call] if n < 25 else []}],
        }
        spans.append(span("t" if one_trace else f"m{n}", 2 * n + 1, "LLM", **sides))
        if n in traced:
            ran = {"tool__name": "ls", "tool__id": call["id"] or None, "output__value": f"r{n}"}
            spans.append(span("t" if one_trace else f"x{n}", 2 * n + 2, "TOOL", **ran))
    (episode,) = read("spans.jsonl", *reversed(spans))
    assert [(e.arguments, e.result) for e in episode.events] == [
        ({"n": n}, f"r{n}") for n in range(25)
    ]
    assert shape(episode) == "." * 25


def test_the_openhands_sdks_folder(write, tmp_path):
    files = json.loads(gzip.decompress((SAMPLES / "openhands-sdk-folder.json.gz").read_bytes()))
    for name, value in files.items():
        write(f"conversations/c1/{name}", value)
    (episode,) = read_episodes(tmp_path)
    assert_is_the_recorded_run(episode)
    assert episode.steps[0].thought == "Reading."


def old_events(count):
    events = [{"id": 0, "source": "user", "action": "message", "args": {"content": "go"}}]
    for number in range(1, 2 * count, 2):
        arguments = {"command": f"make {number}", "thought": "hm"}
        extras = {"metadata": {"exit_code": 2}}
        events += [
            {"id": number, "source": "agent", "action": "run", "args": arguments},
            {"id": number + 1, "source": "agent", "observation": "run", "cause": number}
            | {"content": "no", "extras": extras},
        ]
    return events


def test_earlier_openhands_as_files_as_pairs_and_as_an_evaluations_output(write, read, tmp_path):
    events = old_events(6)
    for event in events:
        write(f"sessions/s/events/{event['id']}.json", event)
    write("sessions/s/event_cache/0-25.json", events)
    (folder,) = read_episodes(tmp_path, warn=len)
    assert [e.arguments for e in folder.events] == [
        {"command": f"make {n}"} for n in range(1, 12, 2)
    ]
    assert (folder.events[0].result, folder.steps[0].thought) == ("Exit code: 2\nno", "hm")
    runs = [
        {"instance_id": "x", "history": events, "report": {"resolved": True}},
        {"instance_id": "y", "history": list(zip(events[1::2], events[2::2], strict=True))},
    ]
    listed, paired = read("output.jsonl", *runs)
    assert listed.steps == paired.steps == folder.steps
    assert (listed.id, listed.success, paired.success) == ("x", True, None)


def test_a_codex_rollout_from_before_the_envelope(read):
    output = {"content": "Exit code: 1\nWall time: 0.1 seconds\nOutput:\nno", "success": False}
    (episode,) = read(
        "rollout.jsonl",
        {"id": "s1", "timestamp": "2025-08-01T00:00:00Z", "instructions": None},
        {"record_type": "state"},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "go"}]},
        {"type": "local_shell_call", "call_id": "c", "action": {"command": ["ls"]}},
        {"type": "function_call_output", "call_id": "c", "output": output},
    )
    assert (episode.id, episode.prompt, episode.events[0].result) == (
        "s1",
        "go",
        "Exit code: 1\nno",
    )


def test_codex_exec_events_whose_edits_hold_no_patch(read):
    def command(number, event, output=""):
        item = {"id": f"c{number}", "type": "command_execution", "command": "bash -lc 'ls -l'"}
        return {"type": event, "item": item | {"aggregated_output": output, "exit_code": 0}}

    change = {"type": "file_change", "changes": [{"path": "a.py", "kind": "update"}]}
    (episode,) = read(
        "exec.jsonl",
        {"type": "thread.started", "thread_id": "t"},
        {"type": "turn.started"},
        command(1, "item.started"),
        command(2, "item.started"),
        command(2, "item.completed", "two"),
        command(1, "item.completed", "one"),
        *({"type": "item.completed", "item": change | {"id": f"e{n}"}} for n in range(25)),
        {"type": "turn.completed", "usage": {"input_tokens": 9}},
    )
    assert (episode.id, shape(episode)) == ("t", ".=" + "." * 25)
    assert episode.events[0].arguments == {"cmd": "ls -l"}
    assert episode.events[0].result == "Exit code: 0\none"
    assert replay(episode).alarm_step is None and episode.steps[0].tokens is None


def test_gemini_batches_in_one_message_rewinds_and_a_summary(read):
    def response(name, *seconds):
        result = [{"functionResponse": {"response": {"output": "ok"}}}]
        calls = [
            {"id": f"{name}{n}", "name": "ls", "result": result, "timestamp": second}
            for n, second in enumerate(seconds)
        ]
        return {"id": name, "type": "gemini", "content": "", "toolCalls": calls}

    (episode,) = read(
        "session.jsonl",
        {"sessionId": "s", "projectHash": "p"},
        response("a", 10, 10, 15),
        {"$rewindTo": "a"},
        {"id": "u1", "type": "user", "content": [{"text": "<state_snapshot>..</state_snapshot>"}]},
        {"id": "u2", "type": "user", "content": [{"text": "a copy of an earlier prompt"}]},
        response("b", 20),
        {"id": "u3", "type": "user", "content": "Now the other file."},
        {"$set": {"messages": [response("b", 20), response("c", 30)]}},
    )
    assert shape(episode) == ".=.C.U."
