"""`beacon-rl hook`: guard a coding agent, add the guard to its settings, or show its verdicts."""

from __future__ import annotations

import atexit
import gc
import json
import os
import sys

from beacon_rl.errors import InputError
from beacon_rl.integrations.hooks import paths
from beacon_rl.integrations.hooks.host import HOSTS, Json, load_host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from beacon_rl.integrations.hooks.agent import ControllerOptions

_ACTIONS = {"install", "uninstall", "status", "-h", "--help"}


def _answer_event(argv: list[str]) -> int:
    gc.disable()  # collecting garbage during the imports would only slow down our short life
    error = ""
    try:
        event = sys.stdin.buffer.read().decode(errors="replace").removeprefix("\ufeff")
        options = _HookOptions(argv)
        answer, error = _respond(json.loads(event), options)
    except Exception as fault:  # whatever went wrong, the user's agent goes on
        cause = fault if isinstance(fault, InputError) else f"{type(fault).__name__}: {fault}"
        answer = {"systemMessage": f"beacon-rl could not check this step: {cause}"}
        print(answer["systemMessage"], file=sys.stderr)
    finally:
        gc.enable()
    if answer:
        print(json.dumps(answer))
    if error:  # Claude Code passes on the standard error of a hook that fails, and of no other
        print(error, file=sys.stderr)
    status = 1 if error else 0
    if sys.argv[1:] == ["hook", *argv]:  # this process is ours, and no caller's
        atexit.register(_exit_at_once, status)
    return status


def _exit_at_once(status: int) -> None:
    """The state is saved and closed, and taking Python apart would only keep the agent waiting."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


class _HookOptions:
    """What `install` writes is read without a parser, which is slow to import."""

    def __init__(self, argv: list[str]) -> None:
        words = [word for word in argv if word != "--observe-only"]
        observe_only, given = words != argv, dict(zip(words[::2], words[1::2], strict=False))
        host, profile, config = (given.pop(f"--{n}", None) for n in ("host", "profile", "config"))
        if given or len(words) % 2 or host not in (None, *HOSTS):
            from beacon_rl.commands.hook_actions import parser

            options = parser().parse_args(argv)
            host, profile, config = options.host, options.profile, options.config
            observe_only = options.observe_only
        self.host = load_host(host or HOSTS[0])
        self._profile, self._config, self._observe_only = profile, config, observe_only

    def load(self) -> ControllerOptions:
        from beacon_rl.commands.controller_options import load_controller_options

        return load_controller_options(self._profile, self._config, self._observe_only or None)

    def may_gate_calls(self) -> bool:
        if not self._config:
            return False
        with open(self._config, "rb") as file:  # noqa: PTH123, since pathlib is slow to import
            return "needs_approval" in str(json.load(file))


def _respond(payload: object, options: _HookOptions) -> tuple[Json, str]:
    """The JSON answer to one event, and a text for standard error. Both are usually empty."""
    if not isinstance(payload, dict) or not isinstance(payload.get("hook_event_name"), str):
        raise InputError("the input is not a hook event: it has no `hook_event_name`")
    host, event = options.host, payload["hook_event_name"]
    if (kind := host.events.get(event)) is None:
        return {}, ""
    if not payload.get("session_id"):
        raise InputError("the hook event has no `session_id`")
    path = paths.session_path(host.name, str(payload["session_id"]))
    gates = kind == "before" and options.may_gate_calls()
    only_blocks = kind == "before" and not (gates or host.judges_before_calls)
    if only_blocks and paths.header(path) == (paths.VERSION, paths.NONE_BLOCKED):
        return {}, ""
    from beacon_rl.integrations.hooks.agent import GuardedAgent
    from beacon_rl.integrations.hooks.store import SessionFile

    if paths.create(path):
        from beacon_rl.integrations.hooks.pruning import prune

        prune(host.name)
    with SessionFile(path) as session:
        if not session.about():
            session.put("about", {"session": payload["session_id"], "folder": payload.get("cwd")})
        agent = GuardedAgent(host, session, payload, options.load)
        agent.handle(kind)
        if gates:
            agent.gate()
    return host.render(event, agent.answer), agent.answer.error


def main(argv: list[str]) -> int:
    typed = sys.stdin is not None and sys.stdin.isatty()
    if not typed and not _ACTIONS & set(argv):
        return _answer_event(argv)
    from beacon_rl.commands.hook_actions import act

    return act(argv)
