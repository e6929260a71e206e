"""From a hook's payload to the tool event that the model saw.

`tool_response` is structured, and mixes the result with things that the model is never shown,
such as the whole file before an edit, or token counts that differ on every call.
"""

from typing import Any

from beacon_rl.progress import ToolEvent
from beacon_rl.runtime.message_content import as_arguments, as_text, media_digest

_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_TEXT_FIELD = {"Grep": "content", "WebFetch": "result", "Agent": "content", "Task": "content"}


def tool_event(payload: dict[str, Any]) -> ToolEvent:
    tool, arguments = str(payload["tool_name"]), as_arguments(payload.get("tool_input"))
    if payload["hook_event_name"] == "PostToolUseFailure":
        return ToolEvent(tool, arguments, as_text(payload.get("error")), is_error=True)
    response = payload.get("tool_response")
    if tool in _EDITORS:
        path = arguments.get("file_path", arguments.get("notebook_path"))
        return ToolEvent(tool, arguments, f"The file {path} has been updated.", is_error=False)
    # A call that returned may still report a failure in its text, so `is_error` stays open.
    text = _response_text(tool, response) if isinstance(response, dict) else as_text(response)
    return ToolEvent(tool, arguments, text)


def _response_text(tool: str, response: dict[str, Any]) -> str:
    if tool in ("Bash", "PowerShell") and "stdout" in response:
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
