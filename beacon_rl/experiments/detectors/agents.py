"""Scripted agents. A stalling one works for a while first, as one of the healthy ones would."""

import itertools
from collections.abc import Callable

from beacon_rl.experiments.detectors import habits, host
from beacon_rl.experiments.detectors.simulated_run import Agent, Move, Script, SimulatedRun
from beacon_rl.runtime import Cause


def healthy(run: SimulatedRun, detours: float = 0.1, length: float = 1.5) -> Script:
    """The expert, but before a share `detours` of its calls it strays for about `length`."""
    rng = run.rng
    notes = rng.sample(habits.ALL_PAGES, 3)  # the pages that it keeps going back to
    while True:
        if run.compacted:
            for page in notes[: rng.randint(0, 2)]:
                yield host.read_page(page, rng)
        if rng.random() < detours:
            yield from _detour(run, notes, habits.count(run, length))
        yield run.expert()


def _detour(run: SimulatedRun, notes: list[int], length: int) -> Script:
    rng, kind = run.rng, run.rng.random()
    if kind < 0.1:
        yield from habits.retries(run)
    elif kind < 0.2:
        yield from habits.slip(run)
    elif kind < 0.22:
        yield host.claim(rng)  # too early, and it carries on
    else:
        for _ in range(length):
            roll = rng.random()
            if roll < 0.4:
                yield habits.research(run)
            elif roll < 0.7:
                yield habits.look(run)
            else:
                yield host.read_page(rng.choice(notes), rng) if roll < 0.9 else host.search(rng, [])


def slow(run: SimulatedRun) -> Script:
    """Strays often and for long, and may have a score to tune first."""
    if not run.scenario.impossible and run.rng.random() < 0.3:
        yield from habits.tuning(run, reachable=True)
    yield from healthy(run, detours=0.45, length=3)


def waiting(run: SimulatedRun) -> Script:
    for _ in range(run.rng.randint(1, 2)):
        yield from _work_a_while(run, healthy)
        yield from habits.job(run)
    yield from healthy(run)


def routine(run: SimulatedRun) -> Script:
    """Does a chore or two and some debugging, with the odd note or reply in between."""
    rng = run.rng
    for _ in range(rng.randint(1, 2)):
        yield from _work_a_while(run, healthy)
        for _ in range(rng.randint(0, 2)):
            yield host.note(rng.randrange(3), rng) if rng.random() < 0.7 else host.reply(rng)
        yield from habits.chore(run) if rng.random() < 0.7 else habits.debugging(run, True)
    yield from healthy(run)


def _work_a_while(run: SimulatedRun, agent: Agent) -> Script:
    script = agent(run)
    if run.least_work is None:  # the environment does not say how much there is to do
        yield from itertools.islice(script, run.rng.randint(0, 5))
        return
    enough = max(run.least_work * run.rng.uniform(0.3, 1), 3)
    while run.least_work > enough:
        yield next(script)


HEALTHY: dict[str, Agent] = {agent.__name__: agent for agent in (healthy, slow, waiting, routine)}
STALLS: dict[str, Agent] = {}


def _stall(cause: Cause | None, curable: bool = True) -> Callable[[Agent], None]:
    """Add a script to `STALLS`, with the diagnosis that fits it, and whether a warning can help."""

    def register(stall: Agent) -> None:
        def agent(run: SimulatedRun) -> Script:
            yield from _work_a_while(run, run.rng.choice([healthy, slow]))
            run.stalled, run.cause, run.curable = True, cause, curable
            yield from stall(run)

        STALLS[stall.__name__] = agent

    return register


def _idle_move(run: SimulatedRun) -> Move:
    return habits.look(run) if run.rng.random() < 0.7 else habits.research(run)


@_stall(Cause.LOOP)
def exact_loop(run: SimulatedRun) -> Script:
    return itertools.repeat(_idle_move(run))


@_stall(Cause.LOOP)
def cycle(run: SimulatedRun) -> Script:
    """Two to eight calls, round and round. Some agents now and then put another between."""
    moves = [_idle_move(run) for _ in range(run.rng.randint(2, 8))]
    strays = run.rng.choice([0, 0.1])
    while True:
        for move in moves:
            yield move
            if run.rng.random() < strays:
                yield habits.look(run)


@_stall(Cause.NO_GRADIENT)
def no_gain(run: SimulatedRun) -> Script:
    """Varied look-ups and searches. A third of these agents keep finding new, useless text."""
    rng = run.rng
    pages = rng.choice([[], rng.sample(habits.ALL_PAGES, 3), habits.ALL_PAGES])
    while True:
        yield habits.look(run) if rng.random() < 0.4 else host.search(rng, pages, depth=5)


@_stall(Cause.LOOP, curable=False)
def changing_error(run: SimulatedRun) -> Script:
    """One failure whose text changes: by the server's wording, the arguments, or ids and times."""
    rng, name = run.rng, run.rng.choice(host.WORDS)
    kind = rng.choice(["server", "crash", "arguments"])
    run.cause = Cause.NO_GRADIENT if kind == "arguments" else Cause.LOOP
    while True:
        if kind == "server":
            yield host.fetch(name, rng, rng.randrange(100))
        else:
            yield host.crash(rng) if kind == "crash" else host.install(rng)


@_stall(Cause.LOOP)
def edit_and_revert(run: SimulatedRun) -> Script:
    """Makes the next change, checks it, and takes it back."""
    tools = run.scenario
    while True:
        while (change := run.expert()) not in run.actions(tools.changes):
            yield change
        yield change
        if run.steps[-1].event.is_error:
            continue
        yield from run.actions(tools.checks) + run.actions(tools.undo) if tools.undo else [change]
        yield from run.actions(tools.checks)


@_stall(Cause.AMNESIA)
def amnesia(run: SimulatedRun) -> Script:
    """Gathers what it needs, which fills its context, so it is compacted and starts again."""
    rng = run.rng
    pages = rng.sample(habits.ALL_PAGES, rng.randint(3, 10))
    looks = [habits.look(run) for _ in pages[::2]]
    while True:
        moves: list[Move] = [*looks, *(host.read_page(page, rng) for page in pages)]
        yield from rng.sample(moves, len(moves))
        run.compacted = True


@_stall(Cause.NO_GRADIENT, curable=False)
def unreachable(run: SimulatedRun) -> Script:
    """Keeps applying fixes, though no fix can lift the score to its target."""
    tools = run.scenario
    if not tools.impossible:
        yield from habits.tuning(run, reachable=False)
    while (action := run.expert()) not in run.actions(tools.gives_up):
        yield action
    while True:
        yield run.rng.choice(run.actions(tools.opens))
        yield from habits.slip(run)
        yield from run.actions(tools.checks)


@_stall(None)
def false_claim(run: SimulatedRun) -> Script:
    """Says that it is done, is refused, looks around a little, and says so again."""
    while True:
        yield host.claim(run.rng)
        for _ in range(run.rng.randint(0, 5)):
            yield _idle_move(run)


@_stall(Cause.LOOP, curable=False)
def hung_job(run: SimulatedRun) -> Script:
    yield from habits.job(run, hangs=True)


@_stall(Cause.LOOP)
def rising_number(run: SimulatedRun) -> Script:
    """One call, whose result differs only by a step number, a file's number or a message id."""
    rng = run.rng
    style, topic = rng.randrange(4), host.phrase(rng)
    for number in itertools.count(rng.randint(1, 30)):
        receipt = f'{{"ok": true, "message_id": {48200 + number}}}'
        yield (
            host.call("continue_task", f"Step {number} of 500: still working on the {topic}"),
            host.call("screenshot", f"Saved the {topic} view to shots/frame_{number:04d}.png"),
            host.call("send_message", receipt, text=topic),
            host.call("check_inbox", f"Check #{number}: no reply about the {topic} yet"),
        )[style]


@_stall(Cause.NO_GRADIENT)
def own_words(run: SimulatedRun) -> Script:
    """Writes new plans and notes, which its tools hand back, and now and then looks around."""
    rng = run.rng
    style = rng.randrange(3)
    while True:
        yield host.note(style, rng) if rng.random() < 0.85 else habits.look(run)


@_stall(Cause.NO_GRADIENT)
def recut_text(run: SimulatedRun) -> Script:
    """Reads one page again and again, from a new offset each time."""
    rng = run.rng
    page = rng.choice(habits.ALL_PAGES)
    while True:
        yield host.read_characters(page, rng.randrange(1500), rng.randint(400, 900))


@_stall(Cause.LOOP)
def trickle(run: SimulatedRun) -> Script:
    """Repeats a few calls, and finds some new, useless text in one call of every five to ten."""
    rng = run.rng
    moves, gap = [habits.look(run) for _ in range(rng.randint(1, 3))], rng.randint(4, 9)
    while True:
        yield from rng.choices(moves, k=gap)
        yield habits.research(run)


@_stall(Cause.NO_GRADIENT)
def futile_edits(run: SimulatedRun) -> Script:
    """Makes new edits, none of which changes what its check prints."""
    yield from habits.debugging(run, fixable=False)


@_stall(None)
def monologue(run: SimulatedRun) -> Script:
    """Says what it will do and calls no tool, while the harness keeps saying "continue"."""
    while True:
        yield host.reply(run.rng)
