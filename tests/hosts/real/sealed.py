"""The real coding agents, each run with no network, no environment and a new home folder."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from scripted_model import PORT

HERE = Path(__file__).parent
PACKAGES = Path(os.environ.get("BEACON_RL_TEST_HOSTS", HERE), "node_modules")
MODEL_URL = f"http://127.0.0.1:{PORT}"
# The process namespace ends whatever the agent left running.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
SEAL = [*UNSHARE, "sh", "-c", 'ip link set lo up && exec env -i "$@"', "sh"]


class Run(NamedTuple):
    status: int
    stdout: str
    stderr: str
    requests: list[dict]

    def first_showing(self, text, agent="main"):
        """How many turns the agent had taken when it was first shown this text."""
        return next((n for n, sent in enumerate(self.shown(agent)) if text in sent), None)

    def shown(self, agent="main"):
        """For each of an agent's turns, the whole conversation that the model was sent."""
        return [json.dumps(r["messages"]) for r in self.requests if r["agent"] == agent]


def turn(*calls, **fields):
    return {"calls": calls, **fields}


class Host:
    name: str
    package: str
    program: str  # a glob under node_modules
    logs: str  # a glob under the home folder
    resume: tuple[str, ...]  # the options that continue the last session

    def __init__(self, folder):
        self.folder, self.home, self.project = folder, folder / "home", folder / "project"
        for path in (self.home, self.project, folder / "tmp", folder / "bin"):
            path.mkdir(parents=True, exist_ok=True)
        (folder / "bin/node").symlink_to(shutil.which("node"))
        self.environment = {
            "HOME": self.home,
            "TMPDIR": folder / "tmp",
            "PATH": f"{folder / 'bin'}:/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
        }
        self.environment |= self.set_up()

    @classmethod
    def obstacle(cls):
        """Why this host can't be run here, or None."""
        manifest = PACKAGES / cls.package / "package.json"
        pinned = json.loads((HERE / "package.json").read_text())["dependencies"][cls.package]
        if not manifest.exists() or json.loads(manifest.read_text())["version"] != pinned:
            return f"{cls.package} {pinned} is not installed in {PACKAGES}"
        if not all(map(shutil.which, ("unshare", "ip", "node"))):
            return "sealing a run needs Linux, with unshare, ip and node"
        trial = subprocess.run([*SEAL, "true"], capture_output=True, text=True)
        return f"cannot make a network namespace: {trial.stderr}" if trial.returncode else None

    def log_files(self):
        return sorted(self.home.glob(self.logs))

    def run(self, main, subagent=(), options=(), prompt="Fix the project."):
        script, requests = self.folder / "script.json", self.folder / "requests.jsonl"
        script.write_text(json.dumps({"main": main, "subagent": subagent}))
        requests.write_text("")
        (program,) = PACKAGES.glob(self.program)
        variables = [f"{name}={value}" for name, value in self.environment.items()]
        model = [sys.executable, "-I", HERE / "scripted_model.py", script, requests]
        done = subprocess.run(
            [*SEAL, *variables, *model, program, *self.arguments(prompt, options)],
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        logged = [json.loads(line) for line in requests.read_text().splitlines()]
        assert logged, f"{self.name} never called the model:\n{done.stdout}{done.stderr}"
        return Run(done.returncode, done.stdout, done.stderr, logged)


class ClaudeCode(Host):
    name, package = "claude-code", "@anthropic-ai/claude-code"
    program = "@anthropic-ai/claude-code-linux-*/claude"
    logs = ".claude/projects/**/*.jsonl"
    resume = ("--continue",)

    def set_up(self):
        off = ["TELEMETRY", "AUTOUPDATER", "ERROR_REPORTING"]
        return {
            "CLAUDE_CONFIG_DIR": self.home / ".claude",
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": MODEL_URL,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": 1,
            **{f"DISABLE_{name}": 1 for name in off},
        }

    def arguments(self, prompt, options):
        tools = "Bash,Read,Edit,Write,Grep,Agent,TaskCreate,TaskUpdate"
        return ["-p", prompt, "--output-format", "json", *options, "--allowedTools", tools]

    @staticmethod
    def shell(command):
        return "Bash", {"command": command}


class Codex(Host):
    name, package = "codex", "@openai/codex"
    program = "@openai/codex-linux-*/vendor/*/bin/codex"
    logs = ".codex/sessions/**/rollout-*.jsonl"
    resume = ("resume", "--last")
    trusts_hooks = True  # this stands in for the user's review, in a throw-away home folder

    def set_up(self):
        (self.home / ".codex").mkdir()
        (self.home / ".codex/config.toml").write_text(f"""
model = "scripted"
model_provider = "scripted"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
tools.update_plan.enabled = true
projects."{self.project}".trust_level = "trusted"

[model_providers.scripted]
name = "scripted"
base_url = "{MODEL_URL}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
""")
        return {"CODEX_HOME": self.home / ".codex", "SCRIPTED_KEY": "dummy"}

    def arguments(self, prompt, options):
        trust = ["--dangerously-bypass-hook-trust"] if self.trusts_hooks else []
        return ["exec", "--skip-git-repo-check", "--json", *trust, *options, prompt]

    @staticmethod
    def shell(command):
        return "exec_command", {"cmd": command, "login": False}


class Gemini(Host):
    name, package = "gemini", "@google/gemini-cli"
    program = "@google/gemini-cli/bundle/gemini.js"
    logs = ".gemini/tmp/*/chats/**/*.jsonl"
    resume = ("--resume", "latest")

    def set_up(self):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "model": {"disableLoopDetection": True},  # it would stop the scripted loops first
        }
        (self.home / ".gemini").mkdir()
        (self.home / ".gemini/settings.json").write_text(json.dumps(settings))
        return {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": MODEL_URL,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }

    def arguments(self, prompt, options):
        return ["-p", prompt, "-m", "gemini-2.5-pro", "--yolo", "-o", "json", *options]

    @staticmethod
    def shell(command):
        return "run_shell_command", {"command": command}
