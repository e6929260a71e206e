"""The way in for a hook event."""

from __future__ import annotations

from beacon_rl.errors import InputError
from beacon_rl.integrations.hooks import paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from beacon_rl.integrations.hooks.agent import LoadOptions
    from beacon_rl.integrations.hooks.host import Host, Json


def respond(host: Host, payload: object, load_options: LoadOptions) -> tuple[Json, str]:
    """The JSON answer to one event, and a text for standard error. Both are usually empty."""
    if not isinstance(payload, dict) or not isinstance(payload.get("hook_event_name"), str):
        raise InputError("the input is not a hook event: it has no `hook_event_name`")
    event = payload["hook_event_name"]
    if event not in host.events:
        return {}, ""
    if not payload.get("session_id"):
        raise InputError("the hook event has no `session_id`")
    path = paths.session_path(host.name, str(payload["session_id"]))
    only_blocks = host.events[event] == "before" and not host.judges_before_calls
    if only_blocks and paths.header(path) == (paths.VERSION, paths.NONE_BLOCKED):
        return {}, ""
    from beacon_rl.integrations.hooks.agent import Agent
    from beacon_rl.integrations.hooks.store import Session

    if paths.create(path):
        from pathlib import Path

        from beacon_rl.integrations.hooks.pruning import prune

        prune(Path(path).parent)
    with Session(path) as session:
        if not session.about():
            session.put("about", {"session": payload["session_id"], "folder": payload.get("cwd")})
        answer = Agent(host, session, payload, load_options).handle(host.events[event])
    return host.render(event, answer), answer.error
