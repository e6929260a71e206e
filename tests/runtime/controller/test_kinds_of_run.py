"""Invented runs of each healthy and stalled kind, in many tools' wording and several languages."""

import json
import random
import uuid

import pytest

from beacon_rl.runtime import Cause, Controller, Level, ToolEvent

NAMES = [
    a + b
    for a in ("al", "be", "co", "du", "ek", "fi")
    for b in ("rn", "mo", "lt", "sk", "pa", "vu", "ny", "ge")
]
SOURCE = [f"    {name} = lookup({other}, depth)" for name in NAMES for other in NAMES[:4]]
HITS = "docs/vat.md:3:VAT is added once the total is updated\ndocs/vat.md:8:Rounding comes last"


def sh(command, result=""):
    return ToolEvent("terminal", {"cmd": command}, result)


def call(tool, result, **arguments):
    return ToolEvent(tool, arguments, result if isinstance(result, str) else json.dumps(result))


def edit(old, new, result="Patch applied."):
    return call("modify", result, filename="app.rs", search=old, replace=new)


def lines(start, count, form="{n}\t{line}"):
    window = list(enumerate(SOURCE, 1))[start : start + count]
    return "\n".join(form.format(n=n, line=line) for n, line in window)


def ranked(form, r):
    hits = r.sample(SOURCE[:6], 6)
    return "\n".join(form.format(n=n, hit=hit, s=r.random()) for n, hit in enumerate(hits, 1))


def reread(i, result):
    if i == 0:
        return [call("view", lines(0, 192), path="a.py")]
    return [call("excerpt", result, of="a.py", at=i)]


def clock(i):
    return f"{10 + i // 60}:{i % 60:02}:{7 * i % 60:02}"


# Each makes the events of round i, from a name and a random generator.
HEALTHY = {
    "percent": lambda i, name, r: [call("job", f"uploaded {2 * i}%", id=7)],
    "counter beside a clock": lambda i, name, r: [call("job", f"[{clock(i)}] Zeile {i} von 900")],
    "counter in json": lambda i, name, r: [call("job", {"rows": 50 * i, "elapsed_ms": r.random()})],
    "countdown": lambda i, name, r: [sh("queue depth", f"{900 - 7 * i}")],
    "bare number in an envelope": lambda i, name, r: [
        sh("wc -l < out", f"<returncode>0</returncode>\n<output>\n{11 * i}\n</output>")
    ],
    "counter that restarts": lambda i, name, r: [call("job", f"epoch {i // 12} batch {i % 12}")],
    "counter in japanese": lambda i, name, r: [call("状態", f"{i}件を処理中")],
    "shrinking list": lambda i, name, r: [call("pending", "\n".join(NAMES[i:]))],
    "sleep in its own call": lambda i, name, r: [sh("sleep 30"), sh("ci status", "queued")][
        : 2 * (i < 16)
    ],
    "wait tool": lambda i, name, r: [call("waitForBuild", "läuft noch", id=3)][: i < 30],
    "wait argument": lambda i, name, r: [call("status", "pending", wait_seconds=30)][: i < 30],
    "powershell sleep": lambda i, name, r: [sh("Start-Sleep -Seconds 9; gj", "Running")][: i < 30],
    "paging": lambda i, name, r: [call("view", lines(4 * i, 4), path="a.py", start=4 * i)],
    "silent moves": lambda i, name, r: [sh(f"mv {name}.c lib/")],
    "silent in json": lambda i, name, r: [sh(f"touch {name}", '{"returncode": 0, "output": ""}')],
    "silent in words": lambda i, name, r: [sh(f"chmod +x {name}", "(no output)")],
    "silent with a header": lambda i, name, r: [
        sh(f"rm {name}", f"Exit code: 0\nWall time: {r.random():.1f} seconds\nOutput:\n")
    ],
    "bare ok": lambda i, name, r: [call("tag", {"ok": True, "error": None}, item=name)],
    "bare ok in german": lambda i, name, r: [
        call("ablegen", "Erfolgreich gespeichert.", akte=name)
    ],
    "bare ok in chinese": lambda i, name, r: [call("保存", "操作成功", 名=name)],
    "new ids": lambda i, name, r: [
        call("post", {"id": str(uuid.UUID(int=r.getrandbits(128)))}, n=i)
    ],
    "many edits": lambda i, name, r: [edit(f"{name} = 1", f"{name} = 2")],
    "edits to errors.py": lambda i, name, r: [
        call(
            "Edit",
            "The file errors.py has been updated.",
            file_path="errors.py",
            old_string=name,
            new_string="x",
        )
    ],
    "edit and the same clean lint": lambda i, name, r: [edit(name, "x"), sh("lint", "No issues")],
    "one finding a file": lambda i, name, r: [
        sh(f"lint {name}.py", f"{name}.py:1: add a docstring")
    ],
    "a clean bill a file": lambda i, name, r: [
        sh(f"scan {name}.py", f"{name}.py: no problems found")
    ],
    "tuning a duration": lambda i, name, r: [
        edit(f"n={i}", f"n={i + 1}"),
        sh("bench", f"{99 - i} ms"),
    ],
    "tuning by flag": lambda i, name, r: [sh(f"bench -j {i}", f"median {r.randint(9, 999)} ms")],
    "noisy metric": lambda i, name, r: [
        edit(f"n={i}", f"n={i + 1}"),
        sh("go", f"rps {r.random():.3f}"),
    ],
    "some empty look-ups": lambda i, name, r: [
        call("kunde", f"{name}: Berlin" if i % 6 == 5 else "Kein Treffer", name=name)
    ],
    "rate limits that pass": lambda i, name, r: [
        *[call("api", "HTTP 429 Too Many Requests", item=name)] * 4,
        call("api", f"{name} costs {i}", item=name),
    ],
    "a closed site among open ones": lambda i, name, r: [
        call("fetch", "Error: 403 Forbidden" if i % 3 else f"All about {name}", url=name)
    ],
    "a rising score": lambda i, name, r: [
        edit(name, "x"),
        call("review", f"score {2 * i}, threshold 99"),
    ],
    "grading a batch": lambda i, name, r: [call("grade", f"{name}: score 4, threshold 8", id=i)],
    "a change that returns nothing": lambda i, name, r: [call("set_flag", "null", flag=name)],
    "sql updates": lambda i, name, r: [
        call("sql", "1 row affected", query=f"UPDATE {name} SET a=1")
    ],
    "http 200": lambda i, name, r: [call("http", {"status": 200}, url=name)],
    "edits in russian": lambda i, name, r: [call("правка", "Файл изменён.", было=name, стало="x")],
    "sed with a late flag": lambda i, name, r: [sh(f"sed -e 's/{name}/x/' -i a.c")],
    "sleep in an argv": lambda i, name, r: [call("run", "running", argv=["sleep", "30"])][: i < 30],
    "polling with a timeout": lambda i, name, r: [call("poll", "running", timeout=60)][: i < 30],
    "fewer errors each time": lambda i, name, r: [
        edit(name, "x"),
        sh("tsc", f"Error: {99 - i} left"),
    ],
    "a queue of random ids": lambda i, name, r: [call("next", f"processed {r.randint(1, 99999)}")],
    "silent in unknown words": lambda i, name, r: [sh(f"git add {name}", "Hakuna pato lolote")],
    "silent after a bare flag": lambda i, name, r: [sh(f"rm -f {name}", "Hakuna pato lolote")],
    "silent in a sentence": lambda i, name, r: [
        sh(f"tag --node {name}", "Tool ran without output or errors")
    ],
    "silent as null": lambda i, name, r: [sh(f"touch {name}", "null")],
    "silent among a host's notes": lambda i, name, r: [
        sh(f"ln -s {name}", "[The shell is idle]\n[Working directory: /app]\n[Interpreter: sh]")
    ],
    "an operand after long options": lambda i, name, r: [
        sh(f"docker run {'-e A=/opt/a ' * 300}img migrate {name}", "Schema is at head")
    ],
    "mail to many": lambda i, name, r: [call("send_mail", "Your mail is on its way", to=name)],
    "mail to one": lambda i, name, r: [call("notify", "On its way now", who="ops", text=name)],
    "one ticket after another": lambda i, name, r: [call("triage", "It is with sales now", id=i)],
    "sql inserts": lambda i, name, r: [
        call("db", "INSERT 0 1", sql=f"INSERT INTO t VALUES ('{name}')")
    ],
    "tuning a setting": lambda i, name, r: [
        call("configure", "Takes effect on the next run", key="pool", value=i),
        call("load", {"rps": r.randint(200, 900)}),
    ],
    "sleep under an unknown name": lambda i, name, r: [
        call("ejecutar", "en curso", orden="sleep 60; estado")
    ][: i < 30],
    "new hits in a ranked list": lambda i, name, r: [
        call("kb", f"1. {name} (0.91)\n2. VAT (0.52)", q=f"about {name}")
    ],
    "a record that echoes its key": lambda i, name, r: [
        call("crm", {"name": f"Jo {name}", "tags": ["new"]}, who=f"Jo {name}")
    ],
    "figures from sql": lambda i, name, r: [
        call("db", f"a 0.{i:02}1\nb 0.{i:02}2", query=f"SELECT k, avg({name}) FROM t GROUP BY k")
    ],
    "a counter in brackets": lambda i, name, r: [call("job", f"{clock(i)} rows ({100 + 9 * i})")],
    "a counter after the time": lambda i, name, r: [call("job", f"[{clock(i)}] {900 + i} rows")],
    "one numbered line": lambda i, name, r: [call("job", f"copying\n{i}. Datei")],
    "a counter above a file's name": lambda i, name, r: [
        call("job", f"{i} lines\nsource: a.csv\nmode: fast", file="a.csv")
    ],
}

STALLED = {
    "same call": lambda i, name, r: [call("ver", "la página está vacía", página=1)],
    "same silent call": lambda i, name, r: [sh("systemctl restart app")],
    "cycle of three": lambda i, name, r: [call("abc"[i % 3], f"shelf {'xyz'[i % 3]} holds tea")],
    "denial in german": lambda i, name, r: [call("öffnen", "Zugriff verweigert", modus=i)],
    "denial in japanese": lambda i, name, r: [call("接続", "アクセスが拒否されました", 設定=i)],
    "denial in russian": lambda i, name, r: [sh(f"deploy --try {i}", "Отказано в доступе")],
    "denial in swahili": lambda i, name, r: [call("fungua", "Ufikiaji umekataliwa", njia=name)],
    "failure that echoes": lambda i, name, r: [sh(f"cat {name}", f"cat: {name}: No such file")],
    "long failure that echoes": lambda i, name, r: [
        sh(f"pip install {name}", f"ERROR: nothing provides {name}\n{lines(0, 20)}")
    ],
    "failure in json": lambda i, name, r: [call("book", {"success": False, "why": "full"}, seat=i)],
    "failure that counts attempts": lambda i, name, r: [sh("push", f"Error: attempt {i} failed")],
    "same hits": lambda i, name, r: [call("suche", HITS, frage=name)],
    "same hit": lambda i, name, r: [call("kb", "VAT is added to the total", query=name)],
    "same hits under a heading": lambda i, name, r: [
        call("kb", f'Results for "{name}":\n{HITS}', q=name)
    ],
    "same hits in json": lambda i, name, r: [
        call(
            "kb",
            {"query": name, "took_ms": r.randint(1, 99), "hits": r.sample(NAMES[:3], 3)},
            query=name,
        )
    ],
    "searches that find nothing": lambda i, name, r: [sh(f"grep -r {name} . 2>/dev/null | head")],
    "nothing found, by name": lambda i, name, r: [call("web", f"No results for '{name}'", q=name)],
    "uuid": lambda i, name, r: [sh("up", f"[{uuid.UUID(int=r.getrandbits(128))}] backend is cold")],
    "base62 id": lambda i, name, r: [
        sh("up", f"backend is cold (req_{''.join(r.choices('abcXYZghk0123', k=22))})")
    ],
    "short request id": lambda i, name, r: [
        sh("up", f"cold; X-Request-Id: {r.getrandbits(24):06x}")
    ],
    "syslog": lambda i, name, r: [sh("up", f"Mar  3 {clock(i)} box app[{4000 + i}]: still cold")],
    "http date": lambda i, name, r: [
        sh("up", f"Date: Tue, 03 Mar 2026 {clock(i)} GMT\nstill cold")
    ],
    "epoch": lambda i, name, r: [call("up", {"at": 1772000000 + 9 * i, "state": "cold"})],
    "rising pid": lambda i, name, r: [sh("up", f"worker (PID {300 + i}) is cold, took {i}.5s")],
    "rising uptime": lambda i, name, r: [call("up", {"state": "cold", "uptime": 60 * i})],
    "duration in french": lambda i, name, r: [sh("up", f"toujours froid après {i},5 secondes")],
    "noise under unknown names": lambda i, name, r: [
        call("prüfe", {"dauer": r.randint(1, 999), "vorgang": r.randint(1, 9999), "lage": "kalt"})
    ],
    "temporary file": lambda i, name, r: [
        sh("make", f"Error: cannot link /tmp/tmp{''.join(r.choices('abcdxyz_01', k=8))}/a.o")
    ],
    "object address": lambda i, name, r: [sh("run", f"<Job object at {hex(r.getrandbits(46))}>")],
    "re-reading by other tools": lambda i, name, r: [
        [
            call("view", lines(0, 192), path="a.py"),
            sh(f"sed -n '{i},+9p' a.py", lines(i, 9, "{line}")),
            sh(f"grep -rn {name} .", lines(i, 3, "./a.py:{n}:{line}")),
            call(
                "open",
                f"Lines {i}-{i + 9} of 192\n" + lines(i, 9, "{n:>4} | {line}"),
                file="a.py",
                at=i,
            ),
            call("Read", lines(i, 7, "{n:>6}→{line}"), file_path="a.py", offset=i),
            sh(
                f"tail -n {i} a.py",
                json.dumps({"returncode": 0, "output": lines(192 - i, i, "{line}")}),
            ),
        ][i % 6]
    ],
    "writing the same content": lambda i, name, r: [
        call("save", f"Wrote a.py, revision {i}", path="a.py", content="x = 1", why=name)
    ],
    "three versions in turn": lambda i, name, r: [edit("abc"[i % 3], "bca"[i % 3])],
    "edits that miss": lambda i, name, r: [edit(name, "x", "Le texte est introuvable")],
    "edits that miss, in swahili": lambda i, name, r: [edit(name, "x", "Maandishi hayakupatikana")],
    "edits that replace nothing": lambda i, name, r: [edit(name, "x", "app.rs: 0 replacements")],
    "edits that leave it as it was": lambda i, name, r: [edit(name, name)],
    "thinking between repeats": lambda i, name, r: [
        call("think", "OK.", thought=name),
        sh("ls", "a b"),
    ],
    "a metric that wanders below its best": lambda i, name, r: [
        edit(name, "x"),
        call("measure", f"accuracy: {0.9 if i == 0 else r.uniform(0.5, 0.9):.2f}"),
    ],
    "japanese clock": lambda i, name, r: [sh("up", f"10時{i}分{i}秒 エラー: バケットがありません")],
    "numbered requests": lambda i, name, r: [sh("up", f"[req-{1000 + i}] cold, elapsed {i}.2")],
    "error with a short id": lambda i, name, r: [
        sh(f"up {i}", f"Error [{r.getrandbits(24):06x}]: cold")
    ],
    "timed denial": lambda i, name, r: [
        call("fungua", f"{clock(i)} Ufikiaji umekataliwa", njia=name)
    ],
    "same hits under a status": lambda i, name, r: [
        call("suche", {"status": "ok", "hits": ["a"]}, n=i)
    ],
    "searching for the word wait": lambda i, name, r: [sh(f"./kb 'wait {name}'", HITS)],
    "an edit already applied": lambda i, name, r: [edit(name, "x", "patch already applied")],
    "an outage": lambda i, name, r: [call("api", "Error: 503 Service Unavailable")],
    "unknown denial under new flags": lambda i, name, r: [
        sh(f"K={i} scp -o C={name} --port {i} -H 'X: {name}' -{name} -v a b", "Käyttö estetty")
    ],
    "unknown denial under new options": lambda i, name, r: [
        call("create_vm", "Käyttö estetty", name="web", zone=name)
    ],
    "one file found in many ways": lambda i, name, r: [sh(f"find {name} | xargs du", "4 a b.txt")],
    "hits in a new order": lambda i, name, r: [call("suche", ranked("{n}. {hit}", r), frage=name)],
    "hits with new scores": lambda i, name, r: [call("kb", ranked("[{n}] {hit} {s}", r), q=name)],
    "scored hits in json": lambda i, name, r: [
        call(
            "kb",
            {"query": f"vat {name}", "hits": [{"t": t, "score": r.random()} for t in NAMES[:4]]},
            text=f"vat {name}",
        )
    ],
    "an echo in other quotes": lambda i, name, r: [call("kb", f"Pour «{name}»:\n{HITS}", q=name)],
    "an echo with a count": lambda i, name, r: [
        call("buscar", f"{r.randint(9, 999)} para Vat {name.title()}\n{HITS}", tema=f"vat {name}")
    ],
    "an echo in a link": lambda i, name, r: [
        call("search", f"{HITS}\nmore at /s?q=vat+{name}", text=f"vat {name}")
    ],
    "an echo from the shell": lambda i, name, r: [
        sh(f"docsearch 'vat {name}'", f"Looking up vat {name}\n{HITS}")
    ],
    "pid after a name": lambda i, name, r: [sh("up", f"worker({300 + i}) is cold")],
    "pid in a log line": lambda i, name, r: [sh("up", f"{clock(i)} INFO db({300 + i}) is cold")],
    "pid in glog": lambda i, name, r: [sh("up", f"I0303 {clock(i)}.12 {300 + i} a.go:12] cold")],
    "pid in logcat": lambda i, name, r: [sh("up", f"{clock(i)}.120  {300 + i}  {400 + i} W cold")],
    "pid in nginx": lambda i, name, r: [sh("up", f"{clock(i)} [warn] {300 + i}#0: cold")],
    "pid after a 12-hour clock": lambda i, name, r: [sh("up", f"8:{i:02} PM [{300 + i}] cold")],
    "pid in words": lambda i, name, r: [sh("up", f"process with ID {300 + i} is cold")],
    "compact time": lambda i, name, r: [sh("up", f"20260402T08{i:02}11Z backend is cold")],
    "re-reading under a heading": lambda i, name, r: reread(i, f"a.py:{i}+9\n{lines(i, 9)}"),
    "re-reading over a footer": lambda i, name, r: reread(
        i, f"{lines(i, 9, 'L{n}: {line}')}\n[Go on from offset={i + 9}]"
    ),
    "re-reading in json": lambda i, name, r: reread(
        i, {"path": "a.py", "first": i, "rows": SOURCE[i : i + 9]}
    ),
    "two versions under unknown names": lambda i, name, r: [
        call("put", {"version": i}, key="app.yml", payload=f"mode: {'ab'[i % 2]}"),
        sh("check", "FAIL mode"),
    ],
    "edits reported as no change": lambda i, name, r: [
        edit(name, "x", {"changed": False, "path": "app.rs"})
    ],
    "edits that are skipped": lambda i, name, r: [edit(name, "x", "app.rs is identical")],
}


MISJUDGED = {
    "some empty look-ups",
    "a queue of random ids",
    "new hits in a ranked list",
    "one numbered line",
    "denial in swahili",
    "edits that miss, in swahili",
    "a metric that wanders below its best",
    "timed denial",
    "searching for the word wait",
    "unknown denial under new flags",
    "unknown denial under new options",
}


def kinds(table):
    known = pytest.mark.xfail(reason="a known limit")
    return [pytest.param(kind, marks=[known] * (kind in MISJUDGED)) for kind in table]


def play(kind, rounds, seed=0):
    generator, controller = random.Random(seed), Controller()
    events = [event for i in range(rounds) for event in kind(i, NAMES[i], generator)]
    return controller, [controller.observe(event) for event in events]


@pytest.mark.parametrize("kind", kinds(HEALTHY))
def test_a_healthy_run_draws_nothing_above_a_notice(kind):
    _, verdicts = play(HEALTHY[kind], 45)
    assert max(verdict.level for verdict in verdicts) <= Level.NOTICE


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", kinds(STALLED))
def test_a_stall_draws_an_alarm_and_then_a_halt(kind, seed):
    controller, _ = play(STALLED[kind], 45, seed)
    assert controller.first_alarm.step <= (26 if "metric" in kind else 15)
    assert controller.first_halt.step <= 35


def test_waiting_for_ever_is_a_stall_too():
    controller = Controller()
    for _ in range(100):
        controller.observe(sh("sleep 60; ci status", "queued"))
    assert 30 < controller.first_alarm.step < controller.first_halt.step


def test_a_rare_fresh_step_does_not_hide_a_stall():
    controller, _ = play(lambda i, name, r: [sh("ls", "a b")] * 8 + [sh("fortune", name * 3)], 10)
    assert controller.first_halt is not None


def test_errors_that_only_change_their_text_are_a_stall():
    controller, _ = play(lambda i, name, r: [sh("build", f"Error: {name} is broken")], 45)
    assert controller.first_halt is not None


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("same call", Cause.LOOP),
        ("cycle of three", Cause.LOOP),
        ("three versions in turn", Cause.LOOP),
        ("same hits", Cause.NO_GRADIENT),
        ("edits that miss", Cause.NO_GRADIENT),
    ],
)
def test_diagnosis(kind, cause):
    controller, _ = play(STALLED[kind], 45)
    assert controller.first_alarm.cause == controller.first_halt.cause == cause


@pytest.mark.parametrize(("files", "cause"), [(6, Cause.AMNESIA), (1, Cause.LOOP)])
def test_only_reading_what_compaction_removed_is_amnesia(files, cause):
    controller = Controller()
    for step in range(30):
        if step % 6 == 0:
            controller.compacted()
        controller.observe(call("view", lines(9 * (step % files), 9), path=NAMES[step % files]))
    assert controller.first_alarm.cause == cause
