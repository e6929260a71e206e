"""The fast engine: ALFWorld's rules in plain Python, on a game's own facts, goal and grammar."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from beacon_envs.alfworld.domain import read_domain
from beacon_envs.alfworld.game import DOWNLOAD_AGAIN, MALFORMED, NOTHING_HAPPENS, Game, State
from beacon_envs.alfworld.grammar import Grammar, matching
from beacon_envs.alfworld.pddl import Facts, Row, Unsupported
from beacon_rl.errors import InputError

Move = tuple[str, Row]  # an action of the domain, and its arguments
Change = tuple[str, Row]  # a predicate, and its arguments

TREATMENTS = {"cleanobject": "cleanable", "heatobject": "heatable", "coolobject": "coolable"}


class FastEngine:
    def start(self, game: Game) -> tuple[str, State]:
        try:
            self._rules = _rules(game)
        except MALFORMED as error:
            raise _refusal(game, error) from None
        self._state = self._rules.start
        return self._rules.intro, self._state

    def play(self, command: str) -> tuple[str, State]:
        try:
            text, self._state = _play(self._rules, self._state, command)
        except MALFORMED as error:
            raise _refusal(self._rules.game, error) from None
        return text, self._state


def _refusal(game: Game, error: Exception) -> InputError:
    reason = error if isinstance(error, Unsupported) else f"it is malformed ({error!r})"
    return InputError(
        f"the fast engine cannot play {game.path}: {reason}. Use engine=official, or "
        + DOWNLOAD_AGAIN
    )


@dataclass(eq=False, slots=True)
class _State(State):
    moves: dict[str, Move]  # what each command does, except those that go somewhere


class _Rules:
    """The domain's actions, for one game."""

    def __init__(self, game: Game) -> None:
        self.game, self.domain = game, read_domain(game.domain)
        self.grammar = Grammar(game.grammar, self.domain.parameters, game.names)
        facts = game.facts
        for predicate, rows in facts.items():
            if rows and set(map(len, rows)) != {self.domain.arity.get(predicate)}:
                raise Unsupported(f"its facts about {predicate} do not fit its domain")
        if len(facts["atlocation"]) != 1:
            raise Unsupported("it must have one agent, in one location")
        [(self._agent, _)] = facts["atlocation"]
        self._location = _one_each(facts, "receptacleatlocation")
        self._type = _one_each(facts, "objecttype") | _one_each(facts, "receptacletype")
        self._receptacles = defaultdict(list)
        for receptacle, location in self._location.items():
            self._receptacles[location].append(receptacle)
        self._commands: dict[Move, str] = {}
        self.destinations = {
            self._command(
                ("gotolocation", (self._agent, location, location, receptacle))
            ): receptacle
            for receptacle, location in self._location.items()
            if "gotolocation" in self.domain.parameters
        }
        self._journeys = [
            (command, self._location[receptacle])
            for command, receptacle in sorted(self.destinations.items())
        ]
        self.start = self.state(facts)
        self.intro = self.grammar.say("intro", facts, {})

    def state(self, facts: Facts) -> _State:
        [(_, here)] = facts["atlocation"]
        known, actions = self._commands, self.domain.parameters
        moves = {
            known.get(move) or self._command(move): move
            for move in self._moves(facts, here)
            if move[0] in actions
        }
        commands = [command for command, location in self._journeys if location != here]
        commands += moves
        commands.sort()
        subgoals = self.game.goal.reached(facts)
        return _State(facts, tuple(commands), "won" in subgoals, subgoals, moves)

    def move(self, state: _State, command: str) -> Move | None:
        if command in self.destinations:
            [(agent, here)], receptacle = state.facts["atlocation"], self.destinations[command]
            there = self._location[receptacle]
            return None if there == here else ("gotolocation", (agent, here, there, receptacle))
        return state.moves.get(command)

    def _command(self, move: Move) -> str:
        action, arguments = move
        template = self.grammar.actions[action].template
        command = self._commands[move] = template.format(*map(self.game.names.get, arguments))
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
                for food, _ in matching(facts["objectatlocation"], (None, here)):
                    if (food,) in facts["sliceable"]:
                        yield "sliceobject", (agent, here, food, thing)
        for place in self._receptacles.get(here, ()):
            yield "examinereceptacle", (agent, place)
            kind, is_open = self._type.get(place, ""), True
            if (place,) in facts["openable"]:
                is_open = (place,) in facts["opened"]
                yield "closeobject" if is_open else "openobject", (agent, here, place)
            can_take = is_open and not facts["holdsany"]
            for thing, _ in matching(facts["inreceptacle"], (None, place)):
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


def _effects(move: Move) -> tuple[list[Change], list[Change]]:
    """The facts that a move adds, and those that it deletes."""
    match move:
        case "gotolocation", (agent, here, there, _):
            return [("atlocation", (agent, there))], [("atlocation", (agent, here))]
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
    return [], []


def _one_each(facts: Facts, predicate: str) -> dict[str, str]:
    table = {row[0]: row[1] for row in facts[predicate]}
    if len(table) < len(facts[predicate]):
        raise Unsupported(f"it gives something more than one {predicate}")
    return table


_rules = lru_cache(maxsize=256)(_Rules)


@lru_cache(maxsize=4096)  # a group's episodes take many of the same steps
def _play(rules: _Rules, state: _State, command: str) -> tuple[str, _State]:
    move = rules.move(state, command)
    if move is None:
        return NOTHING_HAPPENS, state
    added, deleted = _effects(move)
    if added or deleted:
        facts = state.facts.copy()
        for predicate, row in deleted:
            facts[predicate] -= {row}
        for predicate, row in added:
            facts[predicate] |= {row}
        state = rules.state(facts)
    action, arguments = move
    binding = dict(zip(rules.domain.parameters[action], arguments, strict=True))
    return rules.grammar.actions[action].feedback(rules.grammar, state.facts, binding), state
