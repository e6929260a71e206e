"""The fast engine: ALFWorld's rules in plain Python, on a game's own facts, goal and grammar."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from beacon_envs.alfworld.domain import read_domain
from beacon_envs.alfworld.game import DOWNLOAD_AGAIN, MALFORMED, NOTHING_HAPPENS, GameFile, State
from beacon_envs.alfworld.grammar import read_grammar
from beacon_envs.alfworld.pddl import Facts, Row, Unsupported, lookup
from beacon_rl.errors import InputError

Move = tuple[str, Row]  # an action of the domain, and its arguments
Change = tuple[str, Row]  # a predicate, and its arguments

MENUS_KEPT = 256  # lists of commands, for each game
IDLE = frozenset(("look", "inventory", "help", "examineobject", "examinereceptacle"))
LOCAL = frozenset(("opened", "inreceptacle", "objectatlocation"))
TREATMENTS = {"cleanobject": "cleanable", "heatobject": "heatable", "coolobject": "coolable"}


class FastEngine:
    """Both methods give the feedback and the new state, as `OfficialEngine`'s do."""

    def start(self, game: GameFile) -> tuple[str, State]:
        try:
            self._rules = _rules(game)
        except MALFORMED as error:
            raise _refusal(game, error) from None
        self._state = self._rules.start
        return self._rules.intro, self._state

    def play(self, command: str) -> tuple[str, State]:
        try:
            text, self._state = self._rules.play(self._state, command)
        except MALFORMED as error:
            raise _refusal(self._rules.game, error) from None
        return text, self._state


def _refusal(game: GameFile, error: Exception) -> InputError:
    reason = error if isinstance(error, Unsupported) else f"it is malformed ({error!r})"
    return InputError(
        f"the fast engine cannot play {game.path}: {reason}. Use engine=official, or "
        + DOWNLOAD_AGAIN
    )


@dataclass(eq=False, slots=True)
class _State(State):
    moves: dict[str, Move]  # what each command does, except those that go somewhere
    changes: dict[str, frozenset[Change]]  # how each location differs from the start


class _Rules:
    """The domain's actions, for one game."""

    def __init__(self, game: GameFile) -> None:
        self.game, self.domain = game, read_domain(game.domain)
        self.grammar = read_grammar(game.grammar, self.domain.parameters)
        facts = game.facts
        for predicate, rows in facts.items():
            if rows and set(map(len, rows)) != {self.domain.arity.get(predicate)}:
                raise Unsupported(f"its facts about {predicate} do not fit its domain")
        if len(facts["atlocation"]) != 1:
            raise Unsupported("it must have one agent, in one location")
        [(self._agent, here)] = facts["atlocation"]
        self._location = _one_each(facts, "receptacleatlocation")
        self._type = _one_each(facts, "objecttype") | _one_each(facts, "receptacletype")
        self._receptacles = defaultdict(list)
        for receptacle, location in self._location.items():
            self._receptacles[location].append(receptacle)
        self._commands: dict[Move, str] = {}
        self._destinations = {
            self._command(("gotolocation", (self._agent, location, location, place))): place
            for place, location in self._location.items()
            if "gotolocation" in self.domain.parameters
        }
        self._journeys = [(go, self._location[to]) for go, to in sorted(self._destinations.items())]
        # Commands and arrivals depend only on what is nearby, so they can be remembered.
        self._menus: dict[object, tuple[tuple[str, ...], dict[str, Move]]] = {}
        self._arrivals: dict[object, str] = {}
        self.start = self._state(facts, here, game.goal.reached(facts, here), {})
        self.intro = self.grammar.intro(facts, game.names, ())

    def play(self, state: _State, command: str) -> tuple[str, _State]:
        facts, here, subgoals, changes = state.facts, state.here, state.subgoals, state.changes
        if move := state.moves.get(command):
            if move[0] not in IDLE:
                facts, changed = _apply(move, facts)
                changes = {**changes, here: changed.symmetric_difference(changes.get(here, ()))}
                state = self._state(facts, here, self.game.goal.reached(facts, here), changes)
            return self._say(move, state), state
        place = self._destinations.get(command)
        if place is None or (there := self._location[place]) == here:
            return NOTHING_HAPPENS, state
        if "light" in subgoals:  # no other goal depends on where the agent is
            subgoals = self.game.goal.reached(facts, there)
        state, key = self._state(facts, there, subgoals, changes), (place, changes.get(there))
        if key not in self._arrivals:
            move = "gotolocation", (self._agent, here, there, place)
            self._arrivals[key] = self._say(move, state)
        return self._arrivals[key], state

    def _state(
        self,
        facts: Facts,
        here: str,
        subgoals: frozenset[str],
        changes: dict[str, frozenset[Change]],
    ) -> _State:
        key = here, changes.get(here), facts["holds"]
        menu = self._menus.get(key)
        if menu is None:
            if len(self._menus) >= MENUS_KEPT:
                self._menus.clear()
                self._arrivals.clear()
            actions = self.domain.parameters
            moves = {self._command(m): m for m in self._moves(facts, here) if m[0] in actions}
            commands = [command for command, location in self._journeys if location != here]
            menu = self._menus[key] = tuple(sorted([*commands, *moves])), moves
        return _State(facts, here, menu[0], "won" in subgoals, subgoals, menu[1], changes)

    def _say(self, move: Move, state: _State) -> str:
        action, arguments = move
        facts = state.facts
        if "atlocation" in self.grammar.reads[action]:
            facts = facts | {"atlocation": frozenset([(self._agent, state.here)])}
        return self.grammar.feedback[action](facts, self.game.names, arguments)

    def _command(self, move: Move) -> str:
        if (command := self._commands.get(move)) is None:
            worded = self.grammar.templates[move[0]].format(*map(self.game.names.get, move[1]))
            command = self._commands[move] = sys.intern(worded)
        return command

    def _moves(self, facts: Facts, here: str) -> Iterator[Move]:
        """Those whose preconditions hold, with arguments in the order of their parameters."""
        agent, tools = self._agent, self.domain.tools
        held = [thing for _, thing in facts["holds"]]
        yield "look", (agent, here)
        yield "inventory", (agent,)
        yield "help", (agent,)
        for thing in held:
            # Only what is held: a stray comma in the domain disables the rule's other half.
            yield "examineobject", (agent, thing)
            if self._type.get(thing) in tools.get("sliceobject", ()):
                for (food,) in lookup(facts["objectatlocation"], (1,), (here,)):
                    if (food,) in facts["sliceable"]:
                        yield "sliceobject", (agent, here, food, thing)
        for place in self._receptacles.get(here, ()):
            yield "examinereceptacle", (agent, place)
            kind, is_open = self._type.get(place, ""), True
            if (place,) in facts["openable"]:
                is_open = (place,) in facts["opened"]
                yield "closeobject" if is_open else "openobject", (agent, here, place)
            can_take = is_open and not facts["holdsany"]
            for (thing,) in lookup(facts["inreceptacle"], (1,), (place,)):
                if can_take and (thing,) in facts["pickupable"]:
                    yield "pickupobject", (agent, here, thing, place)
                if (thing,) in facts["toggleable"]:
                    yield "toggleobject", (agent, here, thing, place)
            for thing in held:
                if is_open and (kind, self._type.get(thing)) in facts["cancontain"]:
                    yield "putobject", (agent, here, thing, place, self._type[thing], kind)
                for action, ability in TREATMENTS.items():
                    if kind in tools.get(action, ()) and (thing,) in facts[ability]:
                        yield action, (agent, here, place, thing)


def _apply(move: Move, before: Facts) -> tuple[Facts, frozenset[Change]]:
    """The new facts, and those of the agent's location that became true or false."""
    facts = before.copy()
    added, deleted = _effects(move)
    flipped = [(predicate, row) for predicate, row in added if row not in facts[predicate]]
    flipped += [(predicate, row) for predicate, row in deleted if row in facts[predicate]]
    for predicate, row in flipped:
        facts[predicate] ^= {row}
    return facts, frozenset(change for change in flipped if change[0] in LOCAL)


def _effects(move: Move) -> tuple[list[Change], list[Change]]:
    """The facts that a move adds, and those that it deletes."""
    match move:
        case "openobject", (_, _, place):
            return [("opened", (place,))], []
        case "closeobject", (_, _, place):
            return [], [("opened", (place,))]
        case "pickupobject" | "putobject" as action, (agent, here, thing, place, *_):
            lying: list[Change] = [("inreceptacle", (thing, place))]
            lying.append(("objectatlocation", (thing, here)))
            carried: list[Change] = [("holds", (agent, thing)), ("holdsany", (agent,))]
            # The official engine knows a negation only once an action has made it true.
            carried.append(("not_inreceptacle", (thing, place)))
            return (carried, lying) if action == "pickupobject" else (lying, carried)
        case "cleanobject", (*_, thing):
            return [("isclean", (thing,))], []
        case "heatobject", (*_, thing):
            return [("ishot", (thing,))], [("iscool", (thing,))]
        case "coolobject", (*_, thing):
            return [("iscool", (thing,))], [("ishot", (thing,))]
        case "toggleobject", (_, _, thing, _):
            return [("istoggled", (thing,))], []
        case "sliceobject", (_, _, thing, _):
            return [("issliced", (thing,))], []
    raise AssertionError(move)


def _one_each(facts: Facts, predicate: str) -> dict[str, str]:
    table = {row[0]: row[1] for row in facts[predicate]}
    if len(table) < len(facts[predicate]):
        raise Unsupported(f"it gives something more than one {predicate}")
    return table


_rules = lru_cache(maxsize=160)(_Rules)  # enough for either valid split
