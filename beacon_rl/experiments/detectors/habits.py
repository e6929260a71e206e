"""Stretches of behaviour that healthy and stalled agents share, so that neither has a tell."""

import itertools

from beacon_rl.experiments.detectors import host
from beacon_rl.experiments.detectors.simulated_run import Move, Script, SimulatedRun

ALL_PAGES = list(range(host.PAGES))


def count(run: SimulatedRun, mean: float) -> int:
    """A geometric number from 1: mostly small, and now and then large."""
    return next(n for n in itertools.count(1) if run.rng.random() < 1 / mean)


def look(run: SimulatedRun) -> Move:
    """Any of the environment's look-ups, useful or not, or else a read of one of a few pages."""
    if looks := run.allowed(run.scenario.looks):
        return run.rng.choice(looks)
    return host.read_page(run.rng.randrange(3), run.rng)


def research(run: SimulatedRun) -> Move:
    """A search or a read that shows new text."""
    if run.rng.random() < 0.5:
        return host.search(run.rng, ALL_PAGES)
    return host.read_page(run.rng.choice(ALL_PAGES), run.rng)


def slip(run: SimulatedRun) -> Script:
    """A change made at random, which may break something."""
    if changes := run.allowed(run.scenario.changes):
        yield run.rng.choice(changes)


def retries(run: SimulatedRun) -> Script:
    """A call that fails a few times and then works."""
    name, wording = run.rng.choice(host.WORDS), run.rng.randrange(100)
    for _ in range(count(run, 2)):
        yield host.fetch(name, run.rng, wording)
    yield host.fetch(name, run.rng, None)


def job(run: SimulatedRun, hangs: bool = False) -> Script:
    """Start a job and poll it. Some show progress, and some only say that they are running."""
    rng, started = run.rng, run.now
    name = host.phrase(rng).replace(" ", "-")
    shows_progress = rng.random() < 0.6
    blocks = rng.random() < 0.3
    sleeps = not blocks and (not shows_progress or rng.random() < 0.5)
    polls, queued = rng.randint(4, 14 if sleeps else 30), rng.randint(0, 3)
    hangs_at = rng.randrange(polls) if hangs else polls
    yield host.call("start_job", f"job {name} was started", name=name)._replace(advances=True)

    def ask(status: str) -> host.HostCall:
        text = f"job {name}: {status}, elapsed {run.now - started:.0f}s"
        return host.call("job_status", text, name=name)

    for poll in itertools.count() if hangs else range(polls):
        if sleeps:
            seconds = min(5 * 2 ** min(poll, 4), 60)
            yield host.bash(f"sleep {seconds}", "")._replace(seconds=seconds)
        percent = 10 * min(poll, hangs_at) // polls * 10  # reported in tenths, so it has plateaus
        status = f"running, {percent}% done" if shows_progress else "running"
        status = "queued" if poll < queued else status
        if blocks:  # the host holds the call until the job ends or the time is up
            held = host.call("job_output", f"job {name}: {status}", name=name, timeout_ms=30_000)
            yield held._replace(seconds=30, advances=poll < hangs_at)
        else:
            yield ask(status)._replace(advances=poll < hangs_at)
    yield ask("finished")._replace(advances=True, milestone=True)


def tuning(run: SimulatedRun, reachable: bool) -> Script:
    """Change a setting and measure, until the score meets its target. Most changes are worse."""
    rng, target = run.rng, 90
    best, labelled = rng.randint(70, 84), rng.random() < 0.5
    ceiling = target if reachable else rng.randint(best, target - 3)
    yield host.benchmark(best, target, labelled)
    while best < target:
        setting = f"{rng.choice(host.WORDS)}_size = {rng.randint(1, 4096)}"
        yield host.call("write_file", "File written", path="tuning.toml", content=setting)
        better = best < ceiling and rng.random() < 0.5
        score = min(best + rng.randint(2, 8), ceiling) if better else best - rng.randint(0, 9)
        best = max(best, score)
        yield host.benchmark(score, target, labelled)._replace(advances=better, milestone=better)


def debugging(run: SimulatedRun, fixable: bool) -> Script:
    """Edit a file and run a check. Each problem takes a few tries, or is never fixed."""
    rng = run.rng
    path, raises = f"src/{rng.choice(host.WORDS)}.py", rng.random() < 0.5
    for _ in range(rng.randint(1, 3)):
        shown = host.check(path, host.phrase(rng), raises)
        yield shown._replace(advances=True)
        for _ in range(count(run, 2) - 1) if fixable else itertools.count():
            for _ in range(count(run, 1.3)):
                yield host.edit(path, rng)
            yield shown
        yield host.edit(path, rng)
    yield host.check(path, None, raises)._replace(advances=True, milestone=True)


def chore(run: SimulatedRun) -> Script:
    """Work that looks repetitive, though each call does a new part of it."""
    rng = run.rng
    size, page = rng.randint(8, 25), rng.choice(ALL_PAGES)
    names = rng.sample(host.WORDS, size)
    indexes = [host.bash(f"dbtool reindex --table {name}", "Reindex complete.") for name in names]
    edits = [host.edit(f"src/{name}.py", rng) for name in names]
    counts = (f"Migrated {500 * part} of {500 * size} rows" for part in range(1, size + 1))
    batches = [host.call("migrate_batch", text) for text in counts]
    reads = [host.read_characters(page, 200 * part, 220) for part in range(min(size, 12))]
    # It checks that these need a login.
    probes = [host.bash(f"curl -s localhost:8000/{url}", "401 Unauthorized") for url in names[:4]]
    calls = rng.choice([indexes, edits, batches, reads, probes])
    for call in calls:
        yield call._replace(advances=True, milestone=call is calls[-1])
