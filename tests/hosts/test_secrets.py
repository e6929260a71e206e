"""However a password is written, it reaches no file that the hook or `scan` writes by default."""

import json
from pathlib import Path

import pytest

from beacon_rl.cli import main

# A plain word and a PIN, which no pattern could know.
pytestmark = pytest.mark.parametrize("secret", ["zebracorn", "48151623"])


COMMANDS = [
    "mysql -uroot -p{}",
    "PGPASSWORD={} psql",
    "A=1 B='x {}' ./deploy",
    "export KEY={}; make",
    "echo {} | docker login --password-stdin",
    "curl -u me:{} example.test",
    "git clone https://me:{}@example.test/a.git",
    "sudo -S <<< {}",
    "env TOKEN={} node app.js",
    "timeout 5 ./login {}",
    "login {}",
    "python -c 'connect(\"{}\")'",
    "cat > .env <<EOF\nA={}\nEOF",
    "# {}\nls",
    "grep -r {} .",
    "htpasswd -b file me {}",
    "bash -c 'X={} run'",
    "X=my\\ {} run",
    "X=$(echo {}) run",
    "X=`echo {} | rev` run",
    "cd /srv && DB_PASS={} make test",
    "sshpass -p {} ssh me@example.test",
    "redis-cli -a {} ping",
    "psql postgres://me:{}@example.test/db",
    "sqlplus me/{}@db",
    "smbclient -U me%{} //example.test/a",
    "net user me {} /add",
    "$env:PASS = '{}'; deploy",
    "set PASS={} && deploy",
    "printf '%s' {} > .secret",
    "sed -i s/old/{}/ .env",
    "openssl enc -pass pass:{} -in a.txt",
    "unzip -P {} a.zip",
    "curl -H 'Authorization: Bearer {}' example.test",
    "kubectl create secret generic a --from-literal=k={}",
    "pytest --db-password {}",
    "PASS={} python -m pytest -k {}",
    "npm test -- --token={}",
    "cat <<< {}",
    "sleep 5; login {}",
]
CALLS = [
    *(("Bash", {"command": command}) for command in COMMANDS),
    ("Bash", {"command": "ls", "description": "{}"}),
    ("Write", {"file_path": "a.env", "content": "{}"}),
    ("Edit", {"file_path": "a.env", "old_string": "{}", "new_string": "{}2"}),
    ("Grep", {"pattern": "{}"}),
    ("WebFetch", {"url": "https://example.test/?key={}"}),
    ("mcp__http__get", {"path": "/login?password={}"}),
    ("mcp__db__login", {"{}": {"nested": ["{}"]}}),
    ("mcp__browser__type", {"command": "type {} now"}),
    ("TodoWrite", {"todos": [{"content": "{}", "status": "pending"}]}),
    ("TaskCreate", {"subject": "{}"}),
    ("Bash", {"command": ["mysql", "-p{}"]}),
    ("write_stdin", {"session_id": 1, "chars": "{}\n"}),
    ("execute_bash", {"command": "{}", "is_input": "true"}),
    ("mcp__vault__put", {"key": "db", "value": "{}", "name": "{}", "id": "{}"}),
    ("apply_patch", {"input": "*** Begin Patch\n*** Add File: .env\n+A={}\n*** End Patch"}),
    ("Agent", {"prompt": "{}"}),
]
RESULTS = [
    "Exit code 1\nError: 401 Unauthorized for {}",
    "Exit code 1\nHTTP 503 Service Unavailable {}",
    "Exit code 1\nFAILED test_login[{}]\n==== 1 failed, 2 passed in 0.1s ====",
    "{} accuracy: 0.5\n{}=0.5",
    "{}",
    "The PIN is {}\nScore: {}\n{} rows done",
    "==== 2 passed in 0.1s ====\nlogged in with {}",
    "Exit code 1\nPermission denied for {}: the schema does not match",
    '{"password": "{}"}',
]


def cases(secret):
    """Calls with their results. The PIN changes a little, as a number that is followed would."""
    for number, call in enumerate(CALLS):
        result = RESULTS[number % len(RESULTS)]
        endings = "1234567" if secret.isdecimal() else [""] * 7
        texts = (json.dumps([*call, result]).replace("{}", secret + end) for end in endings)
        yield list(map(json.loads, texts))
    for result in ("attempt {}: wrong pin ", "{} rows done for "):  # beside a number that moves
        yield [("Bash", {"command": "./retry"}, result.format(n) + secret) for n in range(7)]


@pytest.fixture
def quick():
    Path("quick.json").write_text('{"stale": [1, 2, 3, 4], "max_steps": 7}')
    return ["--config", "quick.json"]


def test_the_hook_stores_none_and_the_model_still_gets_its_evidence(claude, quick, secret):
    claude.options, told = quick, 0
    for number, calls in enumerate(cases(secret)):
        session = {"session_id": f"s{number}"}
        claude.send("UserPromptSubmit", prompt=secret, **session)
        told += secret in str([claude.batch(call, **session) for call in calls])
        stored = b"".join(path.read_bytes() for path in Path("state").rglob("*.*"))
        assert secret.encode() not in stored, calls[0]
    assert told > 0.8 * len(CALLS) and len(list(Path("state").rglob("*.txt"))) > len(CALLS)


def test_scan_writes_none_unless_it_is_asked_for_excerpts(quick, secret, capsys):
    with Path("log.jsonl").open("w") as log:
        for calls in cases(secret):
            messages = [{"role": "user", "content": secret}]
            for tool, arguments, result in calls:
                call = {"id": "c", "function": {"name": tool, "arguments": arguments}}
                messages.append({"role": "assistant", "content": secret, "tool_calls": [call]})
                messages.append({"role": "tool", "tool_call_id": "c", "content": result})
            print(json.dumps({"messages": messages}), file=log)
    for options in (["--all", "--html", "page.html"], ["--json"]):
        assert main(["scan", "log.jsonl", *quick, *options]) == 0
    written = Path("page.html").read_text() + "".join(capsys.readouterr())
    assert "Bash mysql" in written and not [x for x in written.splitlines() if secret in x]
    main(["scan", "log.jsonl", "--html", "page.html", "--excerpts"])
    assert secret in Path("page.html").read_text()
