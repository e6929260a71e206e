import json

import pytest

from beacon_rl.errors import InputError
from beacon_rl.runtime import Controller, ToolEvent
from beacon_rl.runtime.reporting.quotations import excerpt

CONFIG = ToolEvent("read", {"path": "app.ini"}, "[server]\nport = 8080\nworkers = 4")
SECRET = "hunter2"


@pytest.fixture
def controller():
    controller = Controller()
    controller.observe(CONFIG, milestone="config found")
    return controller


def test_the_working_memory_comes_back_after_a_compaction(controller):
    controller.note_fact("The port is 8080", CONFIG, quote="port = 8080")
    controller.memory.note("assumption", "The proxy is off")
    controller.memory.note("decision", "Keep SQLite")
    controller.memory.todo("Write the migration")
    controller.memory.todo("Read the config")
    controller.memory.done("Read the config")
    assert controller.compacted().splitlines() == [
        "Milestones:",
        "- config found",
        "To do:",
        "- Write the migration",
        "Facts:",
        "- The port is 8080 [read path=app.ini: port = 8080]",
        "Assumptions, not checked:",
        "- The proxy is off",
        "Decisions:",
        "- Keep SQLite",
        "Attempts:",
        "- read path=app.ini -> new output",
        "Already read: app.ini",
    ]


def test_the_agents_own_to_do_list_is_mirrored_and_earns_nothing(controller):
    todos = [{"content": "a", "status": "completed"}, {"content": "b", "status": "pending"}]
    assert not controller.observe(ToolEvent("TodoWrite", {"todos": todos}, "ok")).milestones
    assert controller.memory.todos == ["b"]


@pytest.mark.parametrize("kind", ["fact", "assumption", "decision"])
def test_a_note_without_evidence_is_not_promoted(controller, kind):
    controller.memory.note(kind, "workers = 4")
    with pytest.raises(InputError, match="tool evidence"):
        controller.memory.promote("workers = 4")
    controller.note_fact("workers = 4", CONFIG)
    assert "app.ini" in controller.memory.promote("workers = 4").evidence


def test_evidence_must_have_been_observed_and_must_hold_the_quote(controller):
    with pytest.raises(InputError, match="observed"):
        controller.note_fact("port = 9", ToolEvent("read", CONFIG.arguments, "port = 9"))
    for quote in ("port = 9", " "):
        with pytest.raises(InputError, match="does not hold"):
            controller.note_fact("The port is 9", CONFIG, quote)


@pytest.mark.parametrize(
    "text",
    [
        f"export DB_PASSWORD={SECRET}",
        f"AWS_SECRET_ACCESS_KEY='a {SECRET}' aws s3 ls",
        f'curl -H "Authorization: Bearer {SECRET}" x',
        f'curl -H "X-Api-Key: {SECRET}" x',
        f'{{"token": "{SECRET}"}}',
        f"psql postgres://me:{SECRET}@db/app",
        f"curl -u me:{SECRET} x",
        f"mysql -uroot -p{SECRET}",
        f"login --password {SECRET}",
        f"get /v1?api_key={SECRET}&q=1",
        f"bad credential sk-ant-{SECRET}-abcdefgh",
        f"use Zm9vYmFy{SECRET}QmF6",
        f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}",
    ],
)
def test_the_model_gets_the_evidence_and_no_stored_form_does(text):
    controller = Controller()
    for _ in range(8):
        verdict = controller.observe(ToolEvent("bash", {"command": text}, f"Error: {text}"))
    assert SECRET in verdict.message
    saved = f"{controller.report().without_quotes()!r} {verdict.reason}"
    assert SECRET not in saved + json.dumps(controller.state())


def test_a_number_that_never_moves_is_not_stored():
    controller = Controller()
    for n in range(8):
        controller.observe(ToolEvent("bash", {"command": "t"}, f"attempt {n}: wrong pin 48151623"))
    assert "48151623" not in json.dumps(controller.state())


def test_a_long_number_reaches_the_model_whole():
    controller, event = Controller(), ToolEvent("bash", {"command": "t"}, f"Error: got {2 / 3}")
    assert "0.6666666666666666" in [controller.observe(event) for _ in range(8)][-1].message


def test_after_a_restore_the_transcript_gives_back_the_to_dos_and_the_evidence():
    todos = [{"content": "Port the parser", "status": "pending"}]
    events = [ToolEvent("TodoWrite", {"todos": todos}), ToolEvent("make", {}, "Error: no libfoo")]
    first, second = Controller(), Controller(history=lambda: events)
    for event in events:
        first.observe(event)
    stored = json.dumps(first.state())
    assert "parser" not in stored and "libfoo" not in stored
    second.restore(json.loads(stored))
    assert "Port the parser" in second.compacted() and "libfoo" in second.working_memory()


def test_file_contents_are_never_stored():
    controller = Controller()
    for _ in range(30):
        controller.observe(ToolEvent("bash", {"command": "cat notes"}, SECRET))
        controller.observe(ToolEvent("Write", {"file_path": "notes", "content": SECRET}, "ok"))
        controller.observe(ToolEvent("bash", {"command": f"cat > notes <<E\n{SECRET}\nE"}, ""))
        controller.observe(ToolEvent("signin", {"password": SECRET}, "ok"))
    assert SECRET not in json.dumps(controller.state())


def test_an_excerpt_is_one_short_printable_line():
    assert excerpt("a\n\x1b[2Jb\ud800 " + "word " * 999, 20) == "a ?[2Jb? word wor..."
