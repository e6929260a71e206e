"""Items of OpenAI's Responses API, other than its messages."""

from collections.abc import Mapping
from typing import Any

from beacon_rl.runtime.message_content import as_arguments, as_text, media_digest
from beacon_rl.runtime.traces.fields import Record, as_objects, as_tool_name, dig, first_of
from beacon_rl.runtime.traces.recorder import StepRecorder
from beacon_rl.runtime.traces.stated import stated_fields

_NAMED_CALLS = ("function_call", "custom_tool_call", "mcp_call")
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation")
_RESULTS = ("output", "outputs", "result", "results", "tools")


def is_item(value: Record) -> bool:
    kind = str(value.get("type"))
    return kind.endswith(("_call", "_call_output")) or kind in ("reasoning", "mcp_list_tools")


def record_item(recorder: StepRecorder, item: Record, time: float | None) -> None:
    """Record a call or an output. Other items, such as a list of tools, are not steps."""
    kind, call_id = str(item.get("type")), first_of(item, "call_id", "id")
    if kind.endswith("_call"):
        recorder.model_speaks(time=time)
        tool = as_tool_name(item.get("name")) if kind in _NAMED_CALLS else kind[: -len("_call")]
        recorder.call(call_id, tool, _arguments(item), time)
        # A tool that the server runs holds its own result.
        if first_of(item, "error", *_RESULTS) is not None:
            recorder.result(call_id, *_result(item), time)
        elif item.get("call_id") is None:
            recorder.turn_ends()
    elif kind.endswith("_output"):
        call_id = call_id if kind == "local_shell_call_output" else item.get("call_id")
        recorder.result(call_id, *_result(item), time, stated_fields(item))


def _arguments(item: Record) -> Mapping[str, Any]:
    if (given := first_of(item, *_ARGUMENTS)) is None:
        return {key: item[key] for key in ("code", "queries", "revised_prompt") if key in item}
    if item["type"] == "shell_call" and isinstance(commands := dig(given, "commands"), list):
        return {"command": "\n".join(map(as_text, commands))}
    return as_arguments(given)


def _result(item: Record) -> tuple[str, bool | None]:
    kind, output = item["type"], first_of(item, *_RESULTS)
    if item.get("error"):
        return as_text(item["error"]), True
    if kind in ("computer_call_output", "image_generation_call"):
        return media_digest("image", output), None
    if kind == "shell_call_output" and isinstance(output, list):
        return "\n".join(map(_shell_text, as_objects(output, "`output`"))), None
    return as_text(output), True if item.get("status") == "failed" else None


def _shell_text(output: Record) -> str:
    status = dig(output, "outcome", "exit_code")
    ending = "Timed out" if dig(output, "outcome", "type") == "timeout" else f"Exit code: {status}"
    return "\n".join(
        filter(None, [ending, *(as_text(output.get(k)) for k in ("stdout", "stderr"))])
    )
