"""`beacon-rl hook install`, `uninstall` and `status`."""

import argparse
import json
from pathlib import Path

from beacon_rl.commands.controller_options import load_controller_options
from beacon_rl.commands.hook_options import parser
from beacon_rl.errors import InputError
from beacon_rl.integrations.hooks import settings_file, status
from beacon_rl.integrations.hooks.host import HOSTS, load_host

HALTED = 3  # an exit status that no error gives
_OPTIONS = {
    "install": {"user", "settings", "profile", "config", "observe_only"},
    "uninstall": {"user", "settings", "profile", "config", "observe_only"},  # as for `install`
    "status": {"session", "json"},
}


def act(argv: list[str]) -> int:
    options = parser().parse_args(argv)
    if not options.action:
        parser().print_help()
        return 0
    for name, value in vars(options).items():
        if value and name not in {"action", "host", *_OPTIONS[options.action]}:
            raise InputError(f"`{options.action}` has no option --{name.replace('_', '-')}")
    if options.action == "status":
        return _show_status(options)
    _edit_settings(options)
    return 0


def _show_status(options: argparse.Namespace) -> int:
    sessions = status.recent_sessions([options.host] if options.host else HOSTS, options.session)
    if options.json:
        for session in sessions:
            print(json.dumps(session))
    else:
        print("\n\n".join(map(status.describe, sessions)) or "The hook has seen no session.")
    return HALTED if sessions and sessions[0]["report"] else 0


def _edit_settings(options: argparse.Namespace) -> None:
    host = load_host(options.host or HOSTS[0])
    path = options.settings or Path(host.project_settings)
    if options.user:
        path = Path(host.user_settings_path()).expanduser()
    if options.action == "uninstall":
        removed = settings_file.uninstall(path)
        print(f"Removed the hook from {path}." if removed else f"The hook is not in {path}.")
        return
    load_controller_options(options.profile, options.config)  # refuse a bad file now
    words = [] if host.name == HOSTS[0] else ["--host", host.name]
    words += ["--observe-only"] if options.observe_only else []
    for flag, file in (("--profile", options.profile), ("--config", options.config)):
        words += [flag, str(Path(file).absolute())] if file else []
    changed = settings_file.install(host, path, settings_file.hook_command(words))
    print(f"Added the hook to {path}." if changed else f"The hook is already in {path}.")
    print(f"{host.after_install} To undo, run this again with `uninstall`.")
