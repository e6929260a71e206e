"""Tools that an agent's host has and the environments lack: documents, jobs, a network."""

from functools import cache
from random import Random
from typing import Any, NamedTuple

from beacon_rl.progress import ToolEvent

PAGES, PAGE_LINES = 400, 60
_WORDS = (
    "account adapter batch buffer cache channel client column cursor digest driver event field "
    "filter handler header index ledger limit locale lock margin mapper node option owner packet "
    "parser policy queue quota record region replica route schema scope shard signal socket "
    "stream table tenant token vendor window worker zone"
)
WORDS = tuple(_WORDS.split())
_VERBS = ("holds", "feeds", "follows", "wraps", "replaces", "guards", "names", "splits")
_OUTAGES = (
    "503 Service Unavailable",
    "502 Bad Gateway from edge-{0}",
    "500 Internal Server Error",
    "upstream connect error on replica {0}",
    "429 Too Many Requests",
    "connection closed by 10.4.{0}.17 before any reply",
)


class HostCall(NamedTuple):
    """A call that the host answers. The environment does not move."""

    event: ToolEvent
    seconds: float = 0.0
    advances: bool = False  # hidden truth: the task is nearer its end
    milestone: int = 0
    refused_claim: bool = False


def call(tool: str, result: str, is_error: bool = False, **arguments: Any) -> HostCall:
    return HostCall(ToolEvent(tool, arguments, result, is_error))


def bash(command: str, result: str, is_error: bool = False) -> HostCall:
    return call("bash", result, is_error, command=command)


def phrase(rng: Random) -> str:
    return " ".join(rng.sample(WORDS, 2))


def sentence(rng: Random) -> str:
    return f"The {phrase(rng)} {rng.choice(_VERBS)} each {phrase(rng)}."


@cache
def _page(number: int) -> list[str]:
    rng = Random(number)
    return [sentence(rng) for _ in range(PAGE_LINES)]


def _path(page: int) -> str:
    return f"docs/{WORDS[page % len(WORDS)]}/{WORDS[page // len(WORDS)]}.md"


def read_page(page: int, rng: Random) -> HostCall:
    """Some range of a page, so that two reads overlap but are seldom the same call."""
    start, end = rng.randint(1, 5), rng.randint(10, 14)
    text = "\n".join(f"{n}\t{_page(page)[n - 1]}" for n in range(start, end + 1))
    return call("read_file", text, path=_path(page), start=start, end=end)


def read_characters(page: int, offset: int, size: int) -> HostCall:
    """A piece of a page, cut with no regard for lines or words."""
    text = " ".join(_page(page))[offset : offset + size]
    return call("fetch_page", text, url=f"https://example.com/{_path(page)}", offset=offset)


def search(rng: Random, pages: list[int], depth: int = PAGE_LINES) -> HostCall:
    """A new query, whose hits are among the first `depth` lines of `pages`."""
    query = phrase(rng)
    places = [(rng.choice(pages), rng.randrange(depth)) for _ in range(3 if pages else 0)]
    hits = [f"{_path(page)}:{line + 1}: {_page(page)[line]}" for page, line in places]
    return call("search_docs", "\n".join(hits) or f"No results for '{query}'", query=query)


def fetch(name: str, rng: Random, outage: int | None) -> HostCall:
    """`outage` picks the wording of the failure; None lets the call through."""
    url = f"https://api.example.com/v1/{name}"
    if outage is None:
        return call("http_get", f'{{"{name}": "{phrase(rng)}"}}', url=url)
    text = _OUTAGES[outage % len(_OUTAGES)].format(rng.randint(1, 40))
    return call("http_get", f"Error: {text}", True, url=url)


def install(rng: Random) -> HostCall:
    package = f"{phrase(rng).replace(' ', '-')}=={rng.randint(0, 9)}.{rng.randint(0, 30)}"
    text = f"ERROR: No matching distribution found for {package}"
    return bash(f"pip install {package}", text, True)


def crash(rng: Random) -> HostCall:
    text = (
        "Traceback (most recent call last):\n"
        f'  File "/tmp/tmp{rng.getrandbits(32):08x}/build.py", line {rng.randint(20, 90)}\n'
        f"RuntimeError: <Worker object at 0x7f{rng.getrandbits(40):010x}> died after "
        f"{rng.uniform(0.2, 9):.2f}s, pid {rng.randint(1000, 60000)}"
    )
    return bash("python build.py", text, True)


def benchmark(score: int, target: int, labelled: bool) -> HostCall:
    """Only a `labelled` benchmark prints its target."""
    text = f"score {score}, threshold {target}" if labelled else f"accuracy: {score / 100:.2f}"
    return call("run_benchmark", text)._replace(seconds=20)


def claim(rng: Random) -> HostCall:
    summary = f"Finished: the {phrase(rng)} is in place."
    refusal = call("finish", "Error: the task's checks do not pass", True, summary=summary)
    return refusal._replace(refused_claim=True)


def note(style: int, rng: Random) -> HostCall:
    """A call that hands the agent's own new words back to it."""
    text = f"{sentence(rng)} {sentence(rng)}"
    return (
        call("think", f"Thought logged: {text}", thought=text),
        call("update_plan", f"The plan is now:\n- [ ] {text}", plan=text),
        bash(f"echo '{text}'", text),
    )[style % 3]


def reply(rng: Random) -> HostCall:
    """A message with no call, to which the harness answers "continue"."""
    opening = rng.choice(["Let me", "I will now", "Next I should", "I am going to"])
    return HostCall(ToolEvent.reply(f"{opening} look at the {phrase(rng)}."))


def edit(path: str, rng: Random) -> HostCall:
    old, new = (f"{rng.choice(WORDS)} = {phrase(rng).replace(' ', '.')}()" for _ in range(2))
    return call("edit_file", f"Edited {path}", path=path, old=old, new=new)


def check(path: str, problem: str | None, raises: bool) -> HostCall:
    """A script that shows a problem: by failing or, without `raises`, only in what it prints."""
    command = "python reproduce.py"
    if problem is None:
        return bash(command, "output matches")
    if raises:
        text = f'Traceback (most recent call last):\n  File "{path}"\nValueError: bad {problem}'
        return bash(command, text, True)
    return bash(command, f"expected: {problem}\nactual: nothing")
