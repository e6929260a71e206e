"""Arguments and results as hosts and logs hold them, in the form that a tool event takes."""

import json
from collections.abc import Mapping
from typing import Any

# A digest spelled in hex would be taken for a request id, and ignored.
_HEX_TO_LETTERS = str.maketrans("0123456789abcdef", "ghijklmnopqrstuv")


def as_arguments(value: object) -> Mapping[str, Any]:
    """A call's arguments. Models do write broken JSON, which is kept as the text it was."""
    if isinstance(value, str):
        try:
            value = json.loads(value or "{}")
        except ValueError:
            return {"input": value}
    if value is None:
        return {}
    return value if isinstance(value, dict) else {"input": value}


def as_text(content: object) -> str:
    """A message's content as text. A picture becomes a digest, so that a new one counts as new."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(p, dict) and "type" in p for p in content):
        return "\n".join(map(_part_text, content))
    return json.dumps(content, ensure_ascii=False, default=str)


def _part_text(part: dict[str, Any]) -> str:
    kind = part["type"]
    if kind in ("text", "input_text", "output_text"):
        return as_text(part.get("text"))
    if kind in ("image", "image_url", "input_image", "audio", "input_audio", "document"):
        media = {key: value for key, value in part.items() if key not in ("id", "cache_control")}
        return media_digest(kind, media)
    return json.dumps(part, ensure_ascii=False, default=str)


def media_digest(kind: str, data: object) -> str:
    from hashlib import sha256  # slow to import, and the hook seldom needs it

    digest = sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()
    return f"[{kind} {digest[:12].translate(_HEX_TO_LETTERS)}]"
