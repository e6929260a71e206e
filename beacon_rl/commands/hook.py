"""`beacon-rl hook`: guard a coding agent, add the guard to its settings, or show its verdicts."""

from __future__ import annotations

import atexit
import gc
import json
import os
import sys

from beacon_rl.errors import InputError
from beacon_rl.integrations.hooks.host import HOSTS, load_host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from beacon_rl.integrations.hooks.agent import LoadOptions
    from beacon_rl.runtime import Profile, Settings

_ACTIONS = {"install", "uninstall", "status", "-h", "--help"}


def _answer_event(argv: list[str]) -> int:
    gc.disable()  # collecting garbage during the imports would only slow down our short life
    error = ""
    try:
        from beacon_rl.integrations.hooks.events import respond

        event = sys.stdin.buffer.read().decode(errors="replace").removeprefix("\ufeff")
        host, load_options = _read_options(argv)
        answer, error = respond(load_host(host), json.loads(event), load_options)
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


def _read_options(argv: list[str]) -> tuple[str, LoadOptions]:
    """The host and the way to its settings. What `install` writes needs no parser: it is slow."""
    words = [word for word in argv if word != "--observe-only"]
    observe_only, given = words != argv, dict(zip(words[::2], words[1::2], strict=False))
    host, profile, config = (given.pop(flag, None) for flag in ("--host", "--profile", "--config"))
    if given or len(words) % 2 or host not in (None, *HOSTS):
        from beacon_rl.commands.hook_options import parser

        options = parser().parse_args(argv)
        host, profile, config = options.host, options.profile, options.config
        observe_only = options.observe_only

    def load_options() -> tuple[Settings, Profile | None]:
        from beacon_rl.commands.controller_options import load_controller_options

        return load_controller_options(profile, config, observe_only or None)

    return host or HOSTS[0], load_options


def main(argv: list[str]) -> int:
    typed = sys.stdin is not None and sys.stdin.isatty()
    if not typed and not _ACTIONS & set(argv):
        return _answer_event(argv)
    from beacon_rl.commands.hook_actions import act

    return act(argv)
