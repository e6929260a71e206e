"""`beacon-rl scan`: its JSON, summary, page and exit status."""

import gzip
import json
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from beacon_rl.cli import main
from beacon_rl.runtime import Profile

LOOP = [("ls", "a.py")] * 12
PASSING = ("pytest", "==== 3 passed in 0.1s ====")


@pytest.fixture
def scan(capsys):
    def scan(*arguments, status=0):
        assert main(["scan", *map(str, arguments)]) == status
        return capsys.readouterr()

    return scan


@pytest.fixture
def scan_json(scan):
    return lambda *given: [json.loads(line) for line in scan("--json", *given).out.splitlines()]


@pytest.fixture
def quick(write):
    """Options for a ladder with an alarm on the 3rd stale step, and a halt on the 5th."""
    return "--config", write("quick.json", {"stale": [2, 3, 5, 7]})


def test_json_has_exactly_these_fields_and_counts_calls_from_one(write, chat_run, scan_json, quick):
    stuck, late = chat_run("stuck", LOOP), chat_run("late", [("hang", ""), *LOOP])
    del late["messages"][1]
    rows = scan_json(write("log.jsonl", chat_run("fine", [PASSING]), stuck, late), *quick)
    assert rows[0] == {
        "id": "fine",
        "steps": 1,
        "alarm_step": None,
        "halt_step": None,
        "reason": None,
    }
    found = [(row["steps"], row["alarm_step"], row["halt_step"]) for row in rows[1:]]
    assert found == [(12, 4, 6), (13, 5, 7)]
    assert "loop" in rows[1]["reason"]


def test_the_summary_adds_up(write, chat_run, scan, quick):
    runs = [
        chat_run("stuck", [PASSING, *LOOP], success=False),
        chat_run("recovers", [*LOOP[:5], PASSING], success=True),
        chat_run("fine", LOOP[:1], success=True),
        chat_run("chat", []),
    ]
    out, err = scan(write("log.jsonl", *runs), *quick)
    out = " ".join(out.split())
    for expected in (
        "stuck: 13 steps, 1 milestone, alarm at 5, halt at 7",
        "Stalled runs 2 of 3",
        "Halted runs 1 of 3",
        "Wasted steps 15 of 20",
        "Saved by halting 6 of 20",
        "amnesia 0, no gradient 0, loop 2",
        "2 runs reached a milestone; 2 of them stalled",
        "Successful runs 0 of 2",
        "Failed runs 6 of 13",
    ):
        assert expected in out
    assert "fine:" not in out and "1 run had no tool calls" in err


def test_a_user_turn_resets_the_ladder(write, chat_run, scan_json, quick):
    run = chat_run("a", LOOP[:6])
    run["messages"].insert(6, {"role": "user", "content": "Now list it again."})
    assert scan_json(write("log.jsonl", run), *quick)[0]["alarm_step"] is None


def test_a_time_limit_reads_the_logs_clock(write, chat_run, scan_json):
    run = chat_run("a", LOOP[:4])
    for minute, message in enumerate(run["messages"]):
        message["timestamp"] = f"2026-01-01T00:0{minute}:00Z"
    config = write("config.json", {"max_seconds": 200})
    assert scan_json(write("log.jsonl", run), "--config", config)[0]["halt_step"] == 3


def test_a_profile_moves_the_halt(write, chat_run, scan_json, tmp_path):
    Profile({"steps": 1.0}, 2.5).save(tmp_path / "profile.json")
    (row,) = scan_json(
        write("log.jsonl", chat_run("a", LOOP)), "--profile", tmp_path / "profile.json"
    )
    assert row["halt_step"] == 3


def test_a_bad_file_fails_the_scan_but_not_the_other_files(write, chat_run, scan):
    bad, good = write("a.jsonl", chat_run("a", LOOP), 7), write("b.jsonl", chat_run("b", LOOP))
    out, err = scan("--json", bad, good, status=1)
    assert [json.loads(line)["id"] for line in out.splitlines()] == ["a", "b"]
    assert f"{bad}, line 2" in err and "incomplete" in err


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_text_from_a_log_stays_text(chat_run, scan, tmp_path):
    markup = '" onclick="x"></pre><script>alert(1)</script>{{ 7*7 }}'
    hostile = f"{markup}\x1b[2J\u202e\ud800"
    log, page = tmp_path / "log.jsonl", tmp_path / "out" / "page.html"
    log.write_text(json.dumps(chat_run(hostile, [(hostile, hostile)] * 30)))
    out = scan(log, "--html", page, "--excerpts").out
    assert markup in out and out.replace("\n", "").isprintable()
    parsed = Page(page)
    assert parsed.text.count(markup) > 60
    assert "script" not in parsed.tags and "onclick" not in parsed.attributes


def test_the_page_replaces_only_an_earlier_page(write, chat_run, scan, tmp_path):
    log = write("log.jsonl", chat_run("fine", [PASSING]), chat_run("stuck", LOOP))
    before = log.read_bytes()
    assert "would overwrite" in scan("--html", log, log, status=1).err
    assert log.read_bytes() == before
    for _ in range(2):
        scan(log, "--html", tmp_path / "page.html")
    text = Page(tmp_path / "page.html").text
    assert text.index("stuck") < text.index("fine")


def test_json_output_needs_nothing_slow(write, chat_run):
    code = "import sys; from beacon_rl.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    log = write("log.jsonl", chat_run("a", LOOP))
    out = subprocess.check_output([sys.executable, "-c", code, "scan", "--json", log], text=True)
    assert '"steps": 12' in out and not {"torch", "hydra", "numpy"} & set(out.split())


def test_all_the_stall_cases_come_out_right(shared, scan_json):
    path = shared / "stall-cases.jsonl"
    cases = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    assert len(cases) == 21
    for case, row in zip(cases, scan_json(path), strict=True):
        expect = case["expect"]
        if expect["verdict"] == "healthy":
            assert row["alarm_step"] is None, row
        else:
            assert row["halt_step"], row
            assert row["alarm_step"] <= expect["alarm_by"], row
            assert row["halt_step"] <= expect["halt_by"], row


def test_successful_real_runs_are_seldom_halted(shared, scan_json, tmp_path):
    halted = total = 0
    for corpus in sorted((shared / "traces").glob("*.jsonl.gz")):
        with gzip.open(corpus) as lines:
            good = [line for line in lines if json.loads(line)["success"]]
        (tmp_path / "good.jsonl").write_bytes(b"".join(good))
        rows = scan_json(tmp_path / "good.jsonl")
        early = sum(row["halt_step"] not in (None, row["steps"]) for row in rows)
        assert early <= 0.02 * len(rows), corpus.name
        halted, total = halted + early, total + len(rows)
    assert total > 700 and halted <= 0.01 * total
