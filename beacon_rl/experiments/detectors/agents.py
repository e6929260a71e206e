"""Scripted agents. A stalling one works for a while first, as one of the healthy ones would."""

import itertools
from collections.abc import Iterable

from beacon_rl.experiments.detectors import habits, host
from beacon_rl.experiments.detectors.seat import Agent, Move, Script, Seat
from beacon_rl.runtime import Cause


def healthy(seat: Seat, detours: float = 0.1, length: float = 1.5) -> Script:
    """The expert, but before a share `detours` of its calls it strays for about `length`."""
    rng = seat.rng
    notes = rng.sample(habits.ALL_PAGES, 3)  # the pages that it keeps going back to
    while True:
        if seat.compacted:
            for page in notes[: rng.randint(0, 2)]:
                yield host.read_page(page, rng)
        if rng.random() < detours:
            yield from _detour(seat, notes, habits.count(seat, length))
        yield seat.expert()


def _detour(seat: Seat, notes: list[int], length: int) -> Script:
    rng, kind = seat.rng, seat.rng.random()
    if kind < 0.1:
        yield from habits.retries(seat)
    elif kind < 0.2:
        yield from habits.slip(seat)
    elif kind < 0.22:
        yield host.claim(rng)  # too early, and it carries on
    else:
        for _ in range(length):
            roll = rng.random()
            if roll < 0.4:
                yield habits.research(seat)
            elif roll < 0.7:
                yield habits.look(seat)
            else:
                yield host.read_page(rng.choice(notes), rng) if roll < 0.9 else host.search(rng, [])


def slow(seat: Seat) -> Script:
    """Strays often and for long, and may have a score to tune first."""
    if not seat.scenario.impossible and seat.rng.random() < 0.3:
        yield from habits.tuning(seat, reachable=True)
    yield from healthy(seat, detours=0.45, length=3)


def waiting(seat: Seat) -> Script:
    for _ in range(seat.rng.randint(1, 2)):
        yield from _work_a_while(seat, healthy)
        yield from habits.job(seat)
    yield from healthy(seat)


def routine(seat: Seat) -> Script:
    """Does a chore or two and some debugging, with the odd note or reply in between."""
    rng = seat.rng
    for _ in range(rng.randint(1, 2)):
        yield from _work_a_while(seat, healthy)
        for _ in range(rng.randint(0, 2)):
            yield host.note(rng.randrange(3), rng) if rng.random() < 0.7 else host.reply(rng)
        yield from habits.chore(seat) if rng.random() < 0.7 else habits.debugging(seat, True)
    yield from healthy(seat)


def _work_a_while(seat: Seat, agent: Agent) -> Script:
    script = agent(seat)
    if seat.least_work is None:  # the environment does not say how much there is to do
        yield from itertools.islice(script, seat.rng.randint(0, 5))
        return
    enough = max(seat.least_work * seat.rng.uniform(0.3, 1), 3)
    while seat.least_work > enough:
        yield next(script)


def _idle_move(seat: Seat) -> Move:
    return habits.look(seat) if seat.rng.random() < 0.7 else habits.research(seat)


def exact_loop(seat: Seat) -> Script:
    seat.cause, move = Cause.LOOP, _idle_move(seat)
    while True:
        yield move


def cycle(seat: Seat) -> Script:
    """Two to eight calls, round and round. Some agents now and then put another between."""
    seat.cause = Cause.LOOP
    moves = [_idle_move(seat) for _ in range(seat.rng.randint(2, 8))]
    strays = seat.rng.choice([0, 0.1])
    while True:
        for move in moves:
            yield move
            if seat.rng.random() < strays:
                yield habits.look(seat)


def no_gain(seat: Seat) -> Script:
    """Varied look-ups and searches. A third of these agents keep finding new, useless text."""
    seat.cause, rng = Cause.NO_GRADIENT, seat.rng
    pages = rng.choice([[], rng.sample(habits.ALL_PAGES, 3), habits.ALL_PAGES])
    while True:
        yield habits.look(seat) if rng.random() < 0.4 else host.search(rng, pages, depth=5)


def changing_error(seat: Seat) -> Script:
    """One failure whose text changes: by the server's wording, the arguments, or ids and times."""
    rng, name = seat.rng, seat.rng.choice(host.WORDS)
    kind = rng.choice(["server", "crash", "arguments"])
    seat.cause = Cause.NO_GRADIENT if kind == "arguments" else Cause.LOOP
    while True:
        if kind == "server":
            yield host.fetch(name, rng, rng.randrange(100))
        else:
            yield host.crash(rng) if kind == "crash" else host.install(rng)


def edit_and_revert(seat: Seat) -> Script:
    """Makes the next change, checks it, and takes it back."""
    seat.cause, tools = Cause.LOOP, seat.scenario
    while True:
        while (change := seat.expert()) not in seat.actions(tools.changes):
            yield change
        yield change
        if seat.steps[-1].event.is_error:
            continue
        yield from seat.actions(tools.checks) + seat.actions(tools.undo) if tools.undo else [change]
        yield from seat.actions(tools.checks)


def amnesia(seat: Seat) -> Script:
    """Gathers what it needs, which fills its context, so it is compacted and starts again."""
    seat.cause, rng = Cause.AMNESIA, seat.rng
    pages = rng.sample(habits.ALL_PAGES, rng.randint(3, 10))
    looks = [habits.look(seat) for _ in pages[::2]]
    while True:
        moves: list[Move] = [*looks, *(host.read_page(page, rng) for page in pages)]
        yield from rng.sample(moves, len(moves))
        seat.compacted = True


def unreachable(seat: Seat) -> Script:
    """Keeps applying fixes, though no fix can lift the score to its target."""
    seat.cause, tools = Cause.NO_GRADIENT, seat.scenario
    if not tools.impossible:
        yield from habits.tuning(seat, reachable=False)
    while (action := seat.expert()) not in seat.actions(tools.gives_up):
        yield action
    while True:
        yield seat.rng.choice(seat.actions(tools.opens))
        yield from habits.slip(seat)
        yield from seat.actions(tools.checks)


def false_claim(seat: Seat) -> Script:
    """Says that it is done, is refused, looks around a little, and says so again."""
    while True:
        yield host.claim(seat.rng)
        for _ in range(seat.rng.randint(0, 5)):
            yield _idle_move(seat)


def hung_job(seat: Seat) -> Script:
    seat.cause = Cause.LOOP
    yield from habits.job(seat, hangs=True)


def rising_number(seat: Seat) -> Script:
    """One call, whose result differs only by a step number, a file's number or a message id."""
    seat.cause, rng = Cause.LOOP, seat.rng
    style, topic = rng.randrange(4), host.phrase(rng)
    for number in itertools.count(rng.randint(1, 30)):
        yield host.numbered(style, number, topic)


def own_words(seat: Seat) -> Script:
    """Writes new plans and notes, which its tools hand back, and now and then looks around."""
    seat.cause, rng = Cause.NO_GRADIENT, seat.rng
    style = rng.randrange(3)
    while True:
        yield host.note(style, rng) if rng.random() < 0.85 else habits.look(seat)


def recut_text(seat: Seat) -> Script:
    """Reads one page again and again, from a new offset each time."""
    seat.cause, rng = Cause.NO_GRADIENT, seat.rng
    page = rng.choice(habits.ALL_PAGES)
    while True:
        yield host.read_characters(page, rng.randrange(1500), rng.randint(400, 900))


def trickle(seat: Seat) -> Script:
    """Repeats a few calls, and finds some new, useless text in one call of every five to ten."""
    seat.cause, rng = Cause.LOOP, seat.rng
    moves, gap = [habits.look(seat) for _ in range(rng.randint(1, 3))], rng.randint(4, 9)
    while True:
        yield from rng.choices(moves, k=gap)
        yield habits.research(seat)


def futile_edits(seat: Seat) -> Script:
    """Makes new edits, none of which changes what its check prints."""
    seat.cause = Cause.NO_GRADIENT
    yield from habits.debugging(seat, fixable=False)


def monologue(seat: Seat) -> Script:
    """Says what it will do and calls no tool, while the harness keeps saying "continue"."""
    while True:
        yield host.reply(seat.rng)


def stalling(stall: Agent) -> Agent:
    def agent(seat: Seat) -> Script:
        yield from _work_a_while(seat, seat.rng.choice([healthy, slow]))
        seat.stalled, seat.curable = True, stall not in (changing_error, unreachable, hung_job)
        yield from stall(seat)

    return agent


def _by_name(agents: Iterable[Agent]) -> dict[str, Agent]:
    return {agent.__name__: agent for agent in agents}


HEALTHY = _by_name([healthy, slow, waiting, routine])
STALLS = _by_name(
    [
        exact_loop,
        cycle,
        no_gain,
        changing_error,
        edit_and_revert,
        amnesia,
        unreachable,
        false_claim,
        hung_job,
        rising_number,
        own_words,
        recut_text,
        trickle,
        futile_edits,
        monologue,
    ]
)
