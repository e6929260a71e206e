"""Codex.

PostToolUse has no exit code, and fires neither for a patch that fails nor for a poll of a running
command. The transcript has all of these.
"""

from beacon_rl.integrations.hooks.host import (
    HookAnswer,
    Host,
    Json,
    ModelTurn,
    Records,
    ReportedCall,
)

_CALLS = ("function_call", "custom_tool_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")


class CodexHost(Host):
    name = "codex"
    project_settings = (".codex/hooks.json",)
    home = ("CODEX_HOME", "~/.codex")
    user_settings = "hooks.json"
    logs = "sessions/*/*/*/rollout-*.jsonl"
    after_install = (
        "Codex skips it until you trust it: start Codex in a trusted project, and open /hooks."
    )
    events = {
        "PreToolUse": "before",
        "PostToolUse": "after",
        "UserPromptSubmit": "prompt",
        "PreCompact": "compacting",
        "SessionStart": "compacted",
    }
    matchers = {"SessionStart": "compact"}
    question_tool = "request_user_input"
    logged_names = {"Bash": "exec_command"}
    logs_late = True  # it starts calls while the model is still replying
    judges_before_calls = True  # a failed patch fires no other event

    def origin(self, record: Json, path: str) -> tuple[object, object]:
        meta = record.get("payload") if record.get("type") == "session_meta" else None
        if not isinstance(meta, dict) or isinstance(meta.get("source"), dict):  # a subagent's
            return None, None
        return meta.get("id"), meta.get("cwd")

    def turns(self, records: Records) -> list[ModelTurn]:
        turns: list[ModelTurn] = []
        closed = True
        for offset, record in records:
            item = record.get("payload") or {}
            kind = item.get("type", record.get("type"))
            speaks = kind == "message" and item.get("role") == "assistant"
            if closed and (speaks or kind in (*_CALLS, "token_usage_record")):
                turns.append(ModelTurn(offset))
            if not turns:
                continue
            calls = turns[-1].calls
            if kind in _CALLS:
                arguments = item.get("arguments", item.get("input"))
                calls[item["call_id"]] = ReportedCall(item["call_id"], item["name"], arguments)
                closed = False
            elif speaks:
                turns[-1].text += "".join(f"{part.get('text')}\n" for part in item["content"])
                closed = False
            elif kind == "token_usage_record":  # the end of the model's reply
                turns[-1].tokens, closed = item["usage"]["total_tokens"], True
            elif kind == "item_completed" and (call := calls.get(item["item"].get("id"))):
                call.exit_code = item["item"].get("exit_code")
            elif kind in _OUTPUTS and (call := calls.get(item.get("call_id", ""))):
                call.result, closed = item.get("output"), True
        return turns

    def calls(self, payload: Json, turn: ModelTurn | None) -> list[ReportedCall]:
        key, result = str(payload.get("tool_use_id")), payload.get("tool_response")
        if turn is None:
            return [ReportedCall(key, str(payload["tool_name"]), payload.get("tool_input"), result)]
        if logged := turn.calls.get(key):
            if logged.exit_code is not None:
                result = f"Exit code: {logged.exit_code}\nOutput:\n{result}"
            return [ReportedCall(key, logged.tool, logged.arguments, result)]
        return []  # part of another call, which the transcript will supply

    def text(self, call: ReportedCall) -> str:
        from beacon_rl.runtime.message_content import as_text, codex_text

        return codex_text(as_text(call.result))

    def is_in_turn(self, payload: Json, turn: ModelTurn) -> bool:
        return super().is_in_turn(payload, turn) or payload.get("parent_tool_use_id") in turn.calls

    def render(self, event: str, answer: HookAnswer) -> Json:
        """No hook can end a turn, and Codex runs the call if PreToolUse tries. So keep denying."""
        if answer.stop:
            answer.to_user.append(answer.stop)
            answer.stop = ""
        return super().render(event, answer)


HOST = CodexHost()
