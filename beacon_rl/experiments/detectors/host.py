"""Tools that an agent's host has and the environments lack: documents, jobs, a network."""

import time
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
    milestone: bool = False
    refused_claim: bool = False


def _call(tool: str, result: str, is_error: bool = False, **arguments: Any) -> HostCall:
    return HostCall(ToolEvent(tool, arguments, result, is_error))


def phrase(rng: Random) -> str:
    return " ".join(rng.sample(WORDS, 2))


@cache
def _page(number: int) -> list[str]:
    rng = Random(number)
    return [
        f"The {phrase(rng)} {rng.choice(_VERBS)} each {phrase(rng)}." for _ in range(PAGE_LINES)
    ]


def _path(page: int) -> str:
    return f"docs/{WORDS[page % len(WORDS)]}/{WORDS[page // len(WORDS)]}.md"


def read_page(page: int, rng: Random) -> HostCall:
    """Some range of a page, so that two reads overlap but are seldom the same call."""
    start, end = rng.randint(1, 5), rng.randint(10, 14)
    text = "\n".join(f"{n}\t{_page(page)[n - 1]}" for n in range(start, end + 1))
    return _call("read_file", text, path=_path(page), start=start, end=end)


def search(rng: Random, pages: list[int], depth: int = PAGE_LINES) -> HostCall:
    """A new query, whose hits are among the first `depth` lines of `pages`."""
    query = phrase(rng)
    places = [(rng.choice(pages), rng.randrange(depth)) for _ in range(3 if pages else 0)]
    hits = [f"{_path(page)}:{line + 1}: {_page(page)[line]}" for page, line in places]
    return _call("search_docs", "\n".join(hits) or f"No results for '{query}'", query=query)


def stamped(error: str, now: float, rng: Random) -> str:
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now))
    return f"{error} (request id {rng.getrandbits(48):012x}, {stamp})"


def fetch(name: str, rng: Random, outage: int | None) -> HostCall:
    """`outage` picks the wording of the failure; None lets the call through."""
    url = f"https://api.example.com/v1/{name}"
    if outage is None:
        return _call("http_get", f'{{"{name}": "{phrase(rng)}"}}', url=url)
    text = _OUTAGES[outage % len(_OUTAGES)].format(rng.randint(1, 40))
    return _call("http_get", f"Error: {text}", True, url=url)


def install(rng: Random) -> HostCall:
    package = f"{phrase(rng).replace(' ', '-')}=={rng.randint(0, 9)}.{rng.randint(0, 30)}"
    text = f"ERROR: No matching distribution found for {package}"
    return _call("bash", text, True, command=f"pip install {package}")


def crash(rng: Random) -> HostCall:
    text = (
        "Traceback (most recent call last):\n"
        f'  File "/tmp/tmp{rng.getrandbits(32):08x}/build.py", line {rng.randint(20, 90)}\n'
        f"RuntimeError: <Worker object at 0x7f{rng.getrandbits(40):010x}> died after "
        f"{rng.uniform(0.2, 9):.2f}s, pid {rng.randint(1000, 60000)}"
    )
    return _call("bash", text, True, command="python build.py")


def start_job(job: str) -> HostCall:
    return _call("start_job", f"job {job} was started", name=job)


def job_status(job: str, status: str, elapsed: float) -> HostCall:
    return _call("job_status", f"job {job}: {status}, elapsed {elapsed:.0f}s", name=job)


def sleep(seconds: int) -> HostCall:
    return _call("bash", "", command=f"sleep {seconds}")._replace(seconds=seconds)


def tune(rng: Random) -> HostCall:
    settings = f"{rng.choice(WORDS)}_size = {rng.randint(1, 4096)}"
    return _call("write_file", "File written", path="tuning.toml", content=settings)


def benchmark(score: int, target: int, labelled: bool) -> HostCall:
    """Only a `labelled` benchmark prints its target."""
    text = f"score {score}, threshold {target}" if labelled else f"accuracy: {score / 100:.2f}"
    return _call("run_benchmark", text)._replace(seconds=20)


def claim(rng: Random) -> HostCall:
    summary = f"Finished: the {phrase(rng)} is in place."
    refusal = _call("finish", "Error: the task's checks do not pass", True, summary=summary)
    return refusal._replace(refused_claim=True)
