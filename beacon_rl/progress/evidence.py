"""Reducing a tool event to what decides whether it is fresh."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from zlib import crc32

from beacon_rl.progress import wording
from beacon_rl.progress.calls import (
    Call,
    Role,
    arguments_of,
    as_text,
    canonical,
    read_call,
    values_of,
)
from beacon_rl.progress.events import REPLY, ToolEvent
from beacon_rl.progress.output import END_SIZE, encoded, unwrap
from beacon_rl.progress.patterns import lazy
from beacon_rl.progress.text import NO_TEXT, Text, read_text, without_numbers

BRIEF, BRIEF_LINES = 400, 4  # characters and lines: an answer, as against a page
LONG_REPLY = 60  # words: a reply of this length may itself be the work

_FILE, _VERSION, _CALL, _OUTCOME, _SUBJECT, _STATE, _CODE = range(1, 8)  # a seed for each kind
_PRIME = 4_294_967_291
_LINE_NUMBER = lazy(r"\n *+\d++(?:[\t→]| ?\||[:-](?!\d))")  # as `cat -n` and file viewers print it
_ID = lazy(r"(?<![\w-])[a-z][a-z_-]*+\d[\w-]*+")  # such as ord-17


class Write(NamedTuple):
    file: int
    content: int  # of the whole file, or old ^ new for an edit, so that a revert cancels it
    whole: bool


class Evidence(NamedTuple):
    """What one step showed. It depends on no other step, and is the same in every process."""

    call: int  # the tool and its arguments
    outcome: int  # the whole result, with its exit status
    state: int  # the call and the result's shape, whatever its numbers
    subject: int  # what the call dealt with, if its result may mean that it did; or 0
    keys: frozenset[int]  # all that is known from now on
    shape: Call = Call(None)
    result: Text = NO_TEXT
    said: Text = NO_TEXT  # the call, in the agent's own words
    brief: bool = True
    failed: bool = False
    tone: int = 0  # 1 if the result says yes, -1 if it says no
    write: Write | None = None
    codes: frozenset[int] = frozenset()  # the ids in a short result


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
    return Evidence(key, key, key, key, frozenset([key]))


def read_event(event: ToolEvent, role: Role | None = None) -> tuple[Evidence, Call, str]:
    """An event's evidence, its call sorted out, and its result's text out of any envelope."""
    arguments = arguments_of(event.arguments)
    call = read_call(event.tool, arguments, role)
    key = call_key(event.tool, arguments)
    output, status = ("", None) if call.role == "think" else unwrap(as_text(event.result))
    lower = _LINE_NUMBER().sub("\n", "\n" + output.lower()).strip()
    numbered = len(lower) < len(output) and bool(_LINE_NUMBER().match("\n" + output[:20]))
    if lower in ("none", "null") and (call.command or call.role in ("write", "action")):
        lower = ""  # a change with nothing to return
    values = "\n".join([as_text(event.tool), *[as_text(v) for _, v in values_of(arguments)]])
    result, said = read_text(lower), read_text(values[:END_SIZE].lower())

    brief = len(lower) <= BRIEF and len(result.lines) <= BRIEF_LINES
    failed = bool(event.is_error or status) or (not numbered and wording.opens_with_error(lower))
    tone = -1 if failed else 0 if numbered else _tone(lower, call, brief, said.words)
    write = _write(call) if call.role == "write" and tone >= 0 else None
    subject = 0
    if (
        tone >= 0
        and not write
        and _may_mean_done(event.tool, call, result, said, brief, tone > 0 or status == 0)
    ):
        subject = crc32(encoded(f"{event.tool} {call.subject}"), _SUBJECT)

    codes, form = frozenset[int](), len(result.lines)
    if len(lower) <= BRIEF:
        codes = frozenset([crc32(encoded(code), _CODE) for code in _ID().findall(lower)])
        form = sum(codes) + sum({crc32(without_numbers(line)) for line in result.lines.values()})
    outcome = crc32(b"%d %d" % (sum(result.lines), status or failed), _OUTCOME)
    state = crc32(b"%d %d %d" % (key, form, status or failed), _STATE)
    known = [key, outcome, state, subject]
    if call.role == "read" and call.path and not failed:  # writing it back would change nothing
        known.append(version_key(file_key(call.path), crc32(encoded(output))))
    words = map(crc32, result.words | said.words)
    keys = frozenset().union(
        known, codes, words, result.lines, result.phrases, said.lines, said.phrases
    )
    facts = brief, failed, tone, write, codes
    return Evidence(key, outcome, state, subject, keys, call, result, said, *facts), call, output


def call_key(tool: str, arguments: Mapping[str, Any]) -> int:
    return crc32(encoded(canonical(tool, arguments)), _CALL)


def file_key(path: str) -> int:
    return crc32(encoded(path.removeprefix("./")), _FILE)


def version_key(file: int, content: int) -> int:
    return crc32(b"%d %d" % (file, content), _VERSION)


def _tone(lower: str, call: Call, brief: bool, own: frozenset[bytes]) -> int:
    """An answer gives its verdict first, and a program's output gives it last."""
    if brief or call.role in ("write", "action"):
        return wording.tone(lower[:BRIEF], own)
    if call.role == "read":
        return 0
    lines = [line for line in lower[-BRIEF // 2 :].splitlines() if line.strip()]
    tones = {wording.tone(line, own) for line in lines[-2:]}
    return -1 if -1 in tones else max(tones)


def _may_mean_done(tool: str, call: Call, result: Text, said: Text, brief: bool, ok: bool) -> bool:
    """Whether a result that was seen before could mean "done" or "fine" for a new subject."""
    if call.role == "think":
        return tool == REPLY and len(said.plain.split()) >= LONG_REPLY
    if call.searches or call.notes or call.role == "wait" or (call.role == "read" and call.command):
        return False
    if call.role == "action":
        return True
    if not result.words:  # a silent look-up found nothing
        return call.role != "read" and "grep" not in call.command.rpartition("|")[2][:8]
    remarks = sum(line[:1] + line[-1:] != b"[]" for line in result.lines.values())
    if not brief or (remarks > 1 and not ok):  # a report must name what it is about
        named = not said.words.isdisjoint(result.plain[-100:].split())
        return named and (brief or bool(call.command))
    return not result.words <= said.words or result.plain.strip(b"0 ") == b""


def _write(call: Call) -> Write:
    file = file_key(call.path)
    if call.old is None:
        return Write(file, crc32(encoded(call.new.strip())), whole=True)
    # A CRC is linear, so without the cube two edits that flip the same bits would cancel.
    old, new = (pow(crc32(encoded(text)), 3, _PRIME) for text in (call.old, call.new))
    return Write(file, old ^ new, whole=False)
