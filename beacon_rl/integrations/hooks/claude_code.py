"""Claude Code.

PostToolBatch reports all the calls of a turn as the model saw them, rejected ones included.
Settings files from before it was used send PostToolUse for each call instead.
"""

import os

from beacon_rl.integrations.hooks.host import Host, Json, ModelTurn, Records, ReportedCall

_SHELLS = ("Bash", "PowerShell")
_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_TEXT_FIELD = {"Grep": "content", "WebFetch": "result", "Agent": "content", "Task": "content"}
# A batch has no error flags, and only a call that ran and failed fires PostToolUseFailure.
_FAILURES = (
    "<tool_use_error>",
    "Exit code ",
    "Claude requested permissions",
    "Permission to use",
    "Permission for this",
    "This command requires approval",
    "The user doesn't want",
    "PreToolUse:",
)
_USAGE = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")


class ClaudeCodeHost(Host):
    name = "claude-code"
    project_settings = (".claude/settings.local.json", ".claude/settings.json")
    home = ("CLAUDE_CONFIG_DIR", "~/.claude")
    user_settings = "settings.json"
    logs = "projects/*/*.jsonl"
    after_install = "It applies to new Claude Code sessions."
    events = {
        "PreToolUse": "before",
        "PostToolUse": "after",
        "PostToolUseFailure": "after",
        "PostToolBatch": "batch",
        "UserPromptSubmit": "prompt",
        "PreCompact": "compacting",
        "SessionStart": "compacted",
        "SessionEnd": "end",
    }
    matchers = {
        "PreToolUse": "*",
        "PostToolUse": "AskUserQuestion",  # only this event says whether the question timed out
        "PostToolUseFailure": "^(?!Bash$)",  # Bash's result names its exit code
        "SessionStart": "compact",
    }
    question_tool = "AskUserQuestion"
    ways_to_finish = ("SubagentHandback", "StructuredOutput")
    reports_every_call = True
    logs_late = True  # by up to about 0.1 s

    def transcript(self, payload: Json) -> str:
        path, agent = super().transcript(payload), payload.get("agent_id")
        if path and agent:
            return f"{path.removesuffix('.jsonl')}/subagents/agent-{agent}.jsonl"
        return path

    def turns(self, records: Records) -> list[ModelTurn]:
        turns: dict[str, ModelTurn] = {}  # each block of a message is a record of its own
        for offset, record in records:
            if record.get("type") == "assistant":
                message = record["message"]
                turn = turns.setdefault(message.get("id") or str(offset), ModelTurn(offset))
                turn.tokens = sum((message.get("usage") or {}).get(kind) or 0 for kind in _USAGE)
                for block in message.get("content") or ():
                    if isinstance(block, dict) and block.get("type") == "tool_use":
                        turn.calls[block["id"]] = ReportedCall(block["id"], block["name"], None)
                    elif isinstance(block, dict) and block.get("type") == "text":
                        turn.text += f"{block['text']}\n"
        return list(turns.values())

    def calls(self, payload: Json, turn: ModelTurn | None) -> list[ReportedCall]:
        if payload["hook_event_name"] == "PostToolBatch":
            return [_batched(fields) for fields in payload["tool_calls"]]
        call = _call(payload)
        if payload["hook_event_name"] == "PostToolUseFailure":
            call.result, call.is_error = payload.get("error"), True
        elif call.tool in _EDITORS and isinstance(call.arguments, dict):
            path = call.arguments.get("file_path", call.arguments.get("notebook_path"))
            call.result, call.is_error = f"The file {path} has been updated.", False
        elif isinstance(call.result, dict) and call.tool != self.question_tool:
            call.result = _response_text(call.tool, call.result)
        return [] if payload.get("is_interrupt") else [call]

    def text(self, call: ReportedCall) -> str:
        from beacon_rl.runtime.message_content import as_text, claude_code_text

        return claude_code_text(as_text(call.result))

    def is_in_turn(self, payload: Json, turn: ModelTurn) -> bool:
        """A batch's turn is complete when its last call is there."""
        return super().is_in_turn((payload.get("tool_calls") or [payload])[-1], turn)

    def is_from_person(self, payload: Json) -> bool:
        return payload.get("source") in (None, "user", "sdk") and super().is_from_person(payload)

    def is_wake_up(self, payload: Json) -> bool:
        return payload.get("source") in ("loop_wakeup", "schedule_wakeup")

    def is_answered(self, question: ReportedCall) -> bool:
        return isinstance(question.result, dict) and "afkTimeoutMs" not in question.result

    def can_ask_approval(self, payload: Json) -> bool:
        """The other modes are made to run without asking."""
        return payload.get("permission_mode") in (None, "default", "acceptEdits", "plan")

    def stops_silently(self) -> bool:
        return os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")  # `-p`, or an SDK


def _call(fields: Json) -> ReportedCall:
    key, tool = str(fields.get("tool_use_id")), str(fields["tool_name"])
    return ReportedCall(key, tool, fields.get("tool_input"), fields.get("tool_response"))


def _batched(fields: Json) -> ReportedCall:
    call = _call(fields)
    if isinstance(call.result, str) and call.result.startswith(_FAILURES):
        call.is_error = True
    elif call.tool in _SHELLS:
        call.is_error = False
    return call


def _response_text(tool: str, response: Json) -> str:
    """What the model saw of PostToolUse's response, which also holds timings and whole files."""
    from beacon_rl.runtime.message_content import as_text, media_digest

    if tool in _SHELLS and "stdout" in response:
        if response.get("isImage"):
            return media_digest("image", response["stdout"])
        task = response.get("backgroundTaskId")
        parts = (response["stdout"], response.get("stderr"), task and f"Started task {task}")
        return "\n".join(as_text(part) for part in parts if part)
    if tool == "Read" and isinstance(file := response.get("file"), dict):
        if "content" in file:
            return as_text(file["content"])
        return as_text(file["cells"]) if "cells" in file else media_digest("document", response)
    if tool == "TodoWrite":
        return "Todos have been modified."
    if text := response.get(_TEXT_FIELD.get(tool, "")):
        return as_text(text)
    if tool in ("Glob", "Grep") and isinstance(names := response.get("filenames"), list):
        return "\n".join(map(str, names)) or "No matches found"
    return as_text(response)


HOST = ClaudeCodeHost()
