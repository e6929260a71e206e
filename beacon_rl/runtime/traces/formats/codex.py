"""Codex's rollouts, with or without the envelope of later versions, and `codex exec --json`."""

import shlex
from collections.abc import Iterable

from beacon_rl.progress import Episode
from beacon_rl.runtime.message_content import as_text, codex_text, is_typed, media_digest
from beacon_rl.runtime.traces.fields import Record, dig
from beacon_rl.runtime.traces.formats.base import LogFile, SessionFormat
from beacon_rl.runtime.traces.formats.messages import is_message, record_item

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")


class CodexRollout(SessionFormat):
    """Responses items, between which Codex notes its own events."""

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self._bare = False  # early versions write a header, and then the items alone
        self._totals: object = None
        self._parent: object = None

    def claims(self, record: Record) -> bool:
        if "payload" in record:
            return record.get("type") in _ENVELOPES
        return _is_bare_header(record) or (self._bare and is_message(record))

    def add(self, record: Record, source: str) -> Iterable[Episode]:
        kind = record.get("type")
        if _is_bare_header(record):
            self._bare, self.session = True, str(record["id"])
        elif "payload" not in record:
            self._record_item(record, None)
        elif kind == "session_meta":
            meta = Record.of(record["payload"], "`payload`")
            if not self._parent or meta.get("id") != self._parent:  # a fork repeats its parent's
                self.session = str(meta.get("id") or self.session)
                self._parent = meta.get("forked_from_id")
        elif kind == "response_item":
            self._record_item(Record.of(record["payload"], "`payload`"), record.time)
        elif kind == "compacted":
            self.recorder.compaction()
        elif dig(record, "payload", "type") == "token_count":
            # The count is repeated until the next response, which changes the running total.
            info = record["payload"].get("info")
            if (totals := dig(info, "total_token_usage")) and totals != self._totals:
                self.recorder.used(dig(info, "last_token_usage"))
                self._totals = totals
        return ()

    def _record_item(self, item: Record, time: float | None) -> None:
        recorder, role = self.recorder, item.get("role")
        if role == "assistant":
            recorder.model_speaks(time=time)
            recorder.said(item.get("content"))
        elif role == "user" and is_typed(text := as_text(item.get("content"))):
            recorder.heard(text, person=not text.startswith("<hook_prompt"))
        elif item.get("type") == "compaction":
            recorder.compaction()
        elif role is None:
            if (output := item.get("output")) is not None:  # the earliest versions wrap it
                item["output"] = codex_text(as_text(dig(output, "content") or output))
            record_item(recorder, item, time)


def _is_bare_header(record: Record) -> bool:
    keys = record.keys()
    return {"id", "timestamp"} <= keys <= {"id", "timestamp", "instructions", "git", "cwd"}


class CodexExec(SessionFormat):
    """The events of `codex exec --json`. They give no usage for single responses."""

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self._started: set[str] = set()

    def claims(self, record: Record) -> bool:
        return str(record.get("type")).startswith(("thread.", "turn.", "item.", "session.created"))

    def add(self, record: Record, source: str) -> Iterable[Episode]:
        kind = str(record.get("type"))
        if kind in ("thread.started", "session.created"):
            self.session = str(record.first_of("thread_id", "session_id") or self.session)
        elif kind == "turn.started":
            self._started.clear()
            self.recorder.person_spoke()
            self.recorder.turn_ends()
        elif kind in ("item.started", "item.updated", "item.completed"):
            self._record_item(Record.of(record.get("item"), "`item`"), kind == "item.completed")
        return ()

    def _record_item(self, item: Record, completed: bool) -> None:
        recorder, item_id = self.recorder, str(item.get("id"))
        kind = str(item.first_of("type", "item_type"))
        if kind in ("agent_message", "assistant_message") and completed:
            recorder.model_speaks()
            recorder.said(item.get("text"))
        elif kind == "todo_list" and not completed:  # it completes when the turn ends
            recorder.model_speaks()
            recorder.call(item_id, "update_plan", {"plan": item.get("items")})
            recorder.result(item_id, "Plan updated")
        elif call := _exec_call(kind, item):
            if item_id not in self._started:
                self._started.add(item_id)
                recorder.model_speaks()
                recorder.call(item_id, *call)
            if completed and kind != "web_search":  # whose results are not logged
                failed = kind != "command_execution" and item.get("status") == "failed"
                recorder.result(item_id, _exec_result(kind, item), failed or None)
            elif completed:
                recorder.turn_ends()


def _exec_call(kind: str, item: Record) -> tuple[str, object] | None:
    if kind == "command_execution":
        return "exec_command", {"cmd": _without_shell(as_text(item.get("command")))}
    if kind == "file_change":  # the patch is not logged, so each is taken to be a new one
        path = dig(item.objects_at("changes"), 0, "path")
        return "apply_patch", {"path": path, "patch": media_digest("patch", item.get("id"))}
    if kind == "mcp_tool_call":
        return f"mcp__{item.get('server')}__{item.get('tool')}", item.get("arguments")
    if kind == "collab_tool_call":
        return str(item.get("tool")), {"prompt": item.get("prompt")}
    return ("web_search", {"query": item.get("query")}) if kind == "web_search" else None


def _without_shell(command: str) -> str:
    """`ls -l` for `/bin/bash -lc 'ls -l'`."""
    try:
        words = shlex.split(command) if len(command) < 20_000 else []
    except ValueError:
        words = []
    return words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else command


def _exec_result(kind: str, item: Record) -> object:
    if kind == "command_execution":
        return f"Exit code: {item.get('exit_code')}\n{as_text(item.get('aggregated_output'))}"
    if kind == "file_change":
        return "The patch failed." if item.get("status") == "failed" else "The patch was applied."
    result = dig(item, "result", "content") or item.first_of("result", "agents_states")
    return dig(item, "error", "message") or result
