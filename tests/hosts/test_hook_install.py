"""`hook install` and `hook uninstall`, on settings files in a temporary folder."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from beacon_rl.cli import main
from beacon_rl.runtime import Profile

FILE = Path("settings.json")
THEIRS = {
    "env": {"GREETING": "grüß dich"},
    "permissions": {"allow": ["Bash(ls:*)"]},
    "hooks": {
        "PostToolUse": [
            {"matcher": "Edit", "hooks": [{"type": "command", "command": "echo beacon-rl hook"}]},
            {"hooks": [{"type": "command", "command": "beacon-rl hook|tee log"}]},
        ],
        "Stop": [{"hooks": [{"type": "prompt", "prompt": "Is it done?"}]}],
        "Notification": [],
    },
}
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX system")


def run(action, *options):
    return main(["hook", action, "--settings", str(FILE), *options])


def installed(event="PreToolUse"):
    groups = json.loads(FILE.read_bytes())["hooks"][event]
    return [hook["command"] for group in groups for hook in group["hooks"]]


@pytest.mark.parametrize(
    ("indent", "start", "newline", "end"),
    [(2, "", "\n", "\n"), (4, "", "\n", ""), ("\t", "\ufeff", "\r\n", "\n")],
)
def test_install_repeats_safely_and_uninstall_restores_every_byte(indent, start, newline, end):
    text = start + json.dumps(THEIRS, indent=indent, ensure_ascii=False) + end
    FILE.write_bytes(original := text.replace("\n", newline).encode())
    assert run("install") == 0
    once = FILE.read_bytes()
    assert (len(installed()), len(installed("PostToolUse"))) == (1, 3)
    assert run("install") == 0 and FILE.read_bytes() == once
    assert run("uninstall") == 0 and FILE.read_bytes() == original
    assert run("uninstall") == 0 and FILE.read_bytes() == original


@posix_only
def test_the_installed_command_runs_from_anywhere_with_its_options(claude, tmp_path):
    Profile({"steps": 1.0}, 0.5).save("Ann's $profile.json")
    run("install")
    run("install", "--profile", "Ann's $profile.json")
    (command,) = installed("PostToolUse")
    (project := tmp_path / "project").mkdir()
    (project / "json.py").write_text("raise SystemExit(2)")
    event = json.dumps(claude.payload("PostToolUse", tool_name="Bash", tool_response="hi"))
    environment = {"PATH": "/nowhere", "BEACON_RL_STATE_DIR": str(tmp_path / "state")}
    options = {"shell": True, "cwd": project, "env": environment, "input": event.encode()}
    warning, stop = (json.loads(subprocess.check_output(command, **options)) for _ in range(2))
    assert "Progress check" in str(warning) and stop["continue"] is False


@pytest.mark.parametrize(
    ("options", "path"),
    [([], ".claude/settings.local.json"), (["--user"], "home/.claude/settings.json")],
)
def test_which_file_is_edited(options, path):
    assert main(["hook", "uninstall", *options]) == 0 and not Path(path).exists()
    assert main(["hook", "install", *options]) == 0
    assert "PostToolUseFailure" in json.loads(Path(path).read_text())["hooks"]
    assert main(["hook", "uninstall", *options]) == 0
    assert json.loads(Path(path).read_text()) == {}


@pytest.mark.parametrize(
    ("host", "variable", "project", "user", "moved"),
    [
        ("codex", "CODEX_HOME", ".codex/hooks.json", "home/.codex/hooks.json", "b/hooks.json"),
        (
            "gemini",
            "GEMINI_CLI_HOME",
            ".gemini/settings.json",
            "home/.gemini/settings.json",
            "b/.gemini/settings.json",
        ),
    ],
)
def test_another_host_gets_hooks_and_nothing_else(
    host, variable, project, user, moved, monkeypatch
):
    install = ["hook", "install", "--host", host]
    assert main(install) == main([*install, "--user"]) == 0
    monkeypatch.setenv(variable, "b")
    assert main([*install, "--user"]) == 0
    files = {path for path in Path().rglob("*") if path.is_file()}
    assert files == set(map(Path, (project, user, moved)))
    assert all(list(json.loads(path.read_text())) == ["hooks"] for path in files)
    assert main(["hook", "uninstall", "--host", host]) == 0
    assert json.loads(Path(project).read_text()) == {}


def test_installing_over_the_first_release_equals_a_new_install():
    FILE.write_bytes(
        (Path(__file__).parents[1] / "stored/format_1/hook/settings.json").read_bytes()
    )
    run("install")
    upgraded = json.loads(FILE.read_text())
    FILE.unlink()
    run("install")
    assert upgraded == json.loads(FILE.read_text())


@posix_only
def test_a_link_stays_a_link_and_permissions_stay():
    (real := Path("dotfiles.json")).write_text("{}")
    real.chmod(0o660)
    FILE.symlink_to(real)
    run("install")
    assert FILE.is_symlink() and installed() and real.stat().st_mode & 0o777 == 0o660


@pytest.mark.parametrize(
    "text",
    ['{"a": 1,}', "// note\n{}", "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}', '{"a":1,"a":2}'],
)
@pytest.mark.parametrize("action", ["install", "uninstall"])
def test_settings_that_we_cannot_keep_whole_are_left_alone(action, text, capsys):
    FILE.write_text(text)
    assert run(action) == 1
    assert FILE.read_text() == text
    assert "settings.json is not valid settings" in capsys.readouterr().err


def test_a_bad_profile_is_refused_before_anything_is_written():
    assert run("install", "--profile", "gone.json") == 1
    assert not FILE.exists()
