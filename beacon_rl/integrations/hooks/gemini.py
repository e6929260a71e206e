"""Gemini CLI.

Its events carry no call ids, and none fires for a call that it rejects. PreCompress fires before
every request, so a compaction is read from the transcript too.
"""

from beacon_rl.integrations.hooks.host import (
    HookAnswer,
    Host,
    Json,
    ModelTurn,
    Records,
    ReportedCall,
)


class GeminiHost(Host):
    name = "gemini"
    project_settings = (".gemini/settings.json",)
    home = ("GEMINI_CLI_HOME", "~")
    user_settings = ".gemini/settings.json"
    logs = ".gemini/tmp/*/chats/session-*.jsonl"
    timeout = 20_000
    after_install = "It applies to new Gemini CLI sessions, in folders that you have trusted."
    events = {
        "BeforeTool": "before",
        "AfterTool": "after",
        "BeforeAgent": "prompt",
    }
    question_tool = "ask_user"
    ways_to_finish = ("complete_task",)

    def origin(self, record: Json, path: str) -> tuple[object, object]:
        from pathlib import Path

        note = Path(path).parents[1] / ".project_root"
        return record.get("sessionId"), note.is_file() and note.read_text("utf-8").strip()

    def turns(self, records: Records) -> list[ModelTurn]:
        from beacon_rl.runtime.message_content import as_text

        turns: dict[str, ModelTurn] = {}  # a later record with the same id replaces the earlier
        compacted = False
        for offset, record in records:
            compacted |= "removeIds" in record.get("$patch", ())
            if record.get("type") != "gemini":
                continue
            calls = record.get("toolCalls") or []
            if record["id"] not in turns and not any(call.get("result") for call in calls):
                turns[record["id"]] = ModelTurn(offset)
                turns[record["id"]].after_compaction, compacted = compacted, False
            if turn := turns.get(record["id"]):
                turn.tokens = (record.get("tokens") or {}).get("total", 0)
                turn.text = as_text(record.get("content"))
                turn.calls = {call["id"]: _logged(call) for call in calls}
        return list(turns.values())

    def calls(self, payload: Json, turn: ModelTurn | None) -> list[ReportedCall]:
        response = payload["tool_response"]
        error = (response.get("error") or {}).get("message")
        result = error or response.get("llmContent")
        return [_call(payload["tool_name"], payload.get("tool_input"), result, bool(error))]

    def text(self, call: ReportedCall) -> str:
        from beacon_rl.runtime.message_content import gemini_result

        return gemini_result(call.result)[0]

    def is_in_turn(self, payload: Json, turn: ModelTurn) -> bool:
        return any(call.tool == payload["tool_name"] for call in turn.calls.values())

    def render(self, event: str, answer: HookAnswer) -> Json:
        denial, answer.denial = answer.denial, ""
        refusal = {"decision": "deny", "reason": denial} if denial else {}
        return super().render(event, answer) | refusal


def _call(tool: str, arguments: object, result: object, failed: bool) -> ReportedCall:
    return ReportedCall(f"{tool} {failed}", tool, arguments, result, failed or None)


def _logged(fields: Json) -> ReportedCall:
    result = fields.get("result")  # a text, a part, or a list of them
    part = result[0] if isinstance(result, list) and result else result
    answer = part.get("functionResponse", {}) if isinstance(part, dict) else {}
    return _call(fields["name"], fields.get("args"), result, "error" in answer.get("response", {}))


HOST = GeminiHost()
