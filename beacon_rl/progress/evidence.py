"""Reducing a tool event to what decides whether it is fresh."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from zlib import crc32

from beacon_rl.progress import calls, wording
from beacon_rl.progress.calls import Call, Role, as_text
from beacon_rl.progress.events import REPLY, ToolEvent
from beacon_rl.progress.output import END_SIZE, encoded, unwrap
from beacon_rl.progress.patterns import lazy
from beacon_rl.progress.text import NO_TEXT, Text, read_text

BRIEF, BRIEF_LINES = 400, 4  # characters and lines: an answer, as against a page
SENTENCE, LONG_REPLY = 25, 60  # words: a short text, and a reply that may itself be the work

_FILE, _VERSION, _CALL, _OUTCOME, _SUBJECT, _STATE, _CODE = range(1, 8)  # a seed for each kind
_NONE, _read_short = frozenset[int](), lru_cache(maxsize=2048)(read_text)
_PRIME = 4_294_967_291
# As `cat -n`, `grep -n` and file viewers print it:
_LINE_NUMBER = lazy(r"\n(?:[\w/-]*+\.[\w./-]++:| *+)\d++(?:[\t→]| ?\||[:-](?!\d))")
_MENTION = lazy(r"[\u3000-\u9fff]|[^\W\d][\w-]*+(?:[ #]{1,2}+\d++(?!:\d))?")  # such as desk 2
_FILE_NAME = lazy(r"(?<!\S)(?=\S*?[a-z][./]|\S*?\.[a-z]|\S*?/)\S++")
_ID = lazy(r"(?<![\w-])(?![\da-f]{6})[a-z][a-z_-]*+\d[\w-]*+")  # such as ord-17, but no hash


class Write(NamedTuple):
    file: int
    content: int  # of the whole file, or old ^ new for an edit, so that a revert cancels it
    whole: bool


class Evidence(NamedTuple):
    """What one step showed. It depends on no other step, and is the same in every process."""

    call: int  # the tool and its arguments
    outcome: int  # the whole result, with its exit status
    state: int  # the call and the result's shape, whatever its numbers
    keys: frozenset[int]  # all that is known from now on
    subjects: frozenset[int] = frozenset()  # what the call dealt with, if it may have worked
    prose: frozenset[int] = frozenset()  # the phrases of such a call's free text
    shape: Call = Call(None)
    result: Text = NO_TEXT
    said: Text = NO_TEXT  # the call, in the agent's own words
    brief: bool = True
    failed: bool = False
    tone: int = 0  # 1 if the result says yes, -1 if it says no
    write: Write | None = None
    codes: frozenset[int] = frozenset()  # the ids in a short result
    specific: bool = False  # the result names its subject, so it is no stock answer


def evidence_of(event: ToolEvent, role: Role | None = None) -> Evidence:
    """Do the text work for one event. The result may be cached.

    Args:
        event: The call and its result.
        role: What the tool does. By default it is guessed from the call.
    """
    return read_event(event, role)[0]


def evidence_of_state(key: int) -> Evidence:
    """Evidence for a step known only by the state it led to: fresh if `key` is new."""
    key = crc32(b"%d" % key, _STATE)
    return Evidence(key, key, key, frozenset([key]), frozenset([key]))


def read_event(event: ToolEvent, role: Role | None = None) -> tuple[Evidence, Call, str]:
    """An event's evidence, its call sorted out, and its result's text out of any envelope."""
    arguments = calls.arguments_of(event.arguments)
    call = calls.read_call(event.tool, arguments, role)
    key = call_key(event.tool, arguments)
    raw = "" if call.role == "think" else as_text(event.result)
    if raw in ("none", "None", "null") and (call.command or call.role in ("write", "action")):
        raw = ""  # a change with nothing to return
    read = _read_result if len(raw) <= BRIEF else _read_result.__wrapped__
    output, status, result, numbered, brief, announced, codes, form = read(raw)
    asked = "\n".join([as_text(value) for _, value in calls.values_of(arguments)])[:END_SIZE]
    said = (_read_short if len(asked) <= BRIEF else read_text)(f"{event.tool}\n{asked}")

    failed = bool(event.is_error or status or announced)
    tone = -1 if failed else 0 if numbered else _tone(result.source, call, brief, said.words)
    write = _write(call) if call.role == "write" and tone >= 0 else None
    subjects = prose = _NONE
    ok = tone > 0 or status == 0
    if tone >= 0 and not write and _may_mean_done(event.tool, call, result, said, brief, ok):
        subjects, prose = _subjects(event.tool, call)
    outcome = crc32(b"%d %d" % (sum(result.lines), status or failed), _OUTCOME)
    state = crc32(b"%d %d %d" % (key, form, status or failed), _STATE)
    known = {key, outcome, state}
    if call.role == "read" and call.path and not failed:  # writing it back would change nothing
        known.add(version_key(file_key(call.path), crc32(encoded(output))))
    keys = _NONE.union(known, subjects, prose, codes, said.lines, said.phrases, said.vocabulary)
    keys = keys.union(result.lines, result.phrases, result.vocabulary)
    specific = call.is_file or (len(asked) > 3 and asked.lower() in output[:BRIEF].lower())
    facts = subjects, prose, call, result, said, brief, failed, tone, write, codes, specific
    return Evidence(key, outcome, state, keys, *facts), call, output


@lru_cache(maxsize=2048)
def _read_result(raw: str) -> tuple[str, int | None, Text, bool, bool, bool, frozenset[int], int]:
    """What can be told without the call. Short results recur, and are cached."""
    output, status = unwrap(raw)
    is_size = "\t" in output and len(output.split(maxsplit=2)) == 2  # as `du` prints it
    text = output if is_size else _LINE_NUMBER().sub("\n", "\n" + output).strip()
    numbered = output[:1].isdigit() and text[:9] != output[:9]  # a file gives no verdict
    result, head, is_short = read_text(text), text[:BRIEF].lower(), len(text) <= BRIEF
    brief = is_short and len(result.lines) <= BRIEF_LINES
    announced = not numbered and wording.opens_with_error(head)
    codes = frozenset([crc32(encoded(code), _CODE) for code in _ID().findall(head * is_short)])
    form = sum(codes) + result.form() if is_short else len(result.lines)
    return output, status, result, numbered, brief, announced, codes, form


def call_key(tool: str, arguments: Mapping[str, Any]) -> int:
    return crc32(encoded(calls.canonical(tool, arguments)), _CALL)


def file_key(path: str) -> int:
    return crc32(encoded(path.removeprefix("./")), _FILE)


def version_key(file: int, content: int) -> int:
    return crc32(b"%d %d" % (file, content), _VERSION)


def _tone(text: str, call: Call, brief: bool, own: frozenset[bytes]) -> int:
    """An answer gives its verdict first, a program's output gives it last, and a page has none."""
    if brief or call.role in ("write", "action"):
        return wording.tone(text[:BRIEF].lower(), own)
    lines = [line for line in text[-BRIEF // 2 :].lower().splitlines() if line.strip()]
    tones = {wording.tone(line, own) for line in lines[-2:] if call.role != "read"}
    return -1 if -1 in tones else max(tones, default=0)


def _may_mean_done(tool: str, call: Call, result: Text, said: Text, brief: bool, ok: bool) -> bool:
    """Whether a result that was seen before could mean "done" or "fine" for a new subject."""
    if call.role == "think":
        return tool == REPLY and len(said.plain.split()) >= LONG_REPLY
    if call.searches or call.role == "wait":
        return False
    if call.role == "action":
        return True
    if not result.words:  # a silent look-up found nothing
        return call.role != "read" and "grep" not in call.command.rpartition("|")[2][:8]
    if call.is_file:
        return not result.words <= said.words
    if not brief or (not ok and sum(line[0] != ord("[") for line in result.lines.values()) > 1):
        named = not said.words.isdisjoint(result.plain[-100:].split())
        return named and (brief or bool(call.command))  # a report must name what it is about
    return not result.words <= said.words or result.plain.strip(b"0 ") == b""


def _subjects(tool: str, call: Call) -> tuple[frozenset[int], frozenset[int]]:
    """Hashes of what a call acts on or a short text mentions, and of the phrases in its text."""
    if call.is_file:  # whichever part of it is read
        names = call.path or " ".join(_FILE_NAME().findall(call.command))
        return frozenset([crc32(encoded(names), _SUBJECT)]), frozenset()
    subject = crc32(encoded(f"{tool} {call.subject}"), _SUBJECT)
    words = _MENTION().findall(call.prose[:2000].lower()) if call.prose else []
    words = [word for word in words if not wording.counts_attempts(word)]
    mentions, size = (words, 2) if len(words) <= SENTENCE else ([], 4)
    phrases = [" ".join(words[at : at + size]) for at in range(len(words) - size + 1)]
    subjects = frozenset([crc32(encoded(word), subject) for word in ["", *mentions]])
    return subjects, frozenset([crc32(encoded(phrase), subject) for phrase in phrases])


def _write(call: Call) -> Write:
    file = file_key(call.path)
    if call.old is None:
        return Write(file, crc32(encoded(call.new.strip())), whole=True)
    # A CRC is linear, so without the cube two edits that flip the same bits would cancel.
    old, new = (pow(crc32(encoded(text)), 3, _PRIME) for text in (call.old, call.new))
    return Write(file, old ^ new, whole=False)
