"""A game's goal formula, and the subgoals on the way to it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from beacon_envs.alfworld.pddl import Facts, Row, Tree, Unsupported, lookup


@dataclass(frozen=True)
class Goal:
    """Put `count` of the `targets` in one of the `places`, or hold one by a lit lamp."""

    targets: frozenset[str]
    qualities: tuple[str, ...] = ()  # predicates that a target must have, such as "ishot"
    places: frozenset[str] = frozenset()
    count: int = 1
    lamps: frozenset[str] | None = None

    def lacking(self, facts: Facts, target: str) -> list[str]:
        return [quality for quality in self.qualities if (target,) not in facts[quality]]

    def placed(self, facts: Facts) -> list[tuple[str, str]]:
        """Each finished target that lies in one of the places, with that place."""
        inside = facts["inreceptacle"] & self._placings
        return [(target, place) for target, place in inside if not self.lacking(facts, target)]

    @cached_property
    def _placings(self) -> frozenset[Row]:
        return frozenset(product(self.targets, self.places))

    def reached(self, facts: Facts, here: str) -> frozenset[str]:
        """The subgoals that hold. The last is "won"."""
        held = [thing for _, thing in facts["holds"] if thing in self.targets]
        holds = {"take": bool(held)}
        if self.lamps is not None:
            lit = [lamp for lamp in self.lamps if (lamp,) in facts["istoggled"]]
            holds["light"] = bool(lit)
            holds["won"] = bool(held) and any(
                (lamp, stand) in facts["inreceptacle"]
                for lamp in lit
                for (stand,) in lookup(facts["receptacleatlocation"], (1,), (here,))
            )
        else:
            placed = self.placed(facts)
            most = max(Counter(place for _, place in placed).values()) if placed else 0
            holds["won"] = most >= self.count
            if self.qualities:
                holds["treat"] = any(not self.lacking(facts, thing) for thing in held)
            if self.count > 1:
                holds["place first"] = most > 0
                holds["take second"] = most > 0 and bool(held)
        return frozenset(name for name, true in holds.items() if true)


def read_goal(formula: Tree, facts: Facts) -> Goal:
    """The goal, if the formula has the form of one of ALFWorld's six task types."""
    atoms = _atoms(formula)

    def about(predicate: str) -> list[Row]:
        return sorted(atom[1:] for atom in atoms if atom[0] == predicate)

    def of_type(predicate: str, wanted: str) -> frozenset[str]:
        return frozenset(entity for entity, kind in facts[predicate] if kind == wanted)

    kinds = {row[0]: row[-1] for row in about("objecttype")}
    understood: set[Row] = {("objecttype", *row) for row in kinds.items()}
    match (
        about("receptacletype"),
        about("holds"),
        about("istoggled"),
        about("receptacleatlocation"),
    ):
        case [], [(agent, thing)], [(lamp,)], [(stand, location)] if {thing, lamp} == set(kinds):
            understood |= {("holds", agent, thing), ("toggleable", lamp), ("istoggled", lamp)}
            understood |= {("atlocation", agent, location), ("inreceptacle", lamp, stand)}
            understood.add(("receptacleatlocation", stand, location))
            lamps = of_type("objecttype", kinds[lamp]) & {row[0] for row in facts["toggleable"]}
            goal = Goal(of_type("objecttype", kinds[thing]), lamps=lamps)
        case [(place, place_type)], [], [], [] if len(set(kinds.values())) == 1:
            qualities = tuple(sorted({atom[0] for atom in atoms if len(atom) == 2}))
            understood.add(("receptacletype", place, place_type))
            understood |= {("inreceptacle", thing, place) for thing in kinds}
            understood |= {(quality, thing) for quality in qualities for thing in kinds}
            understood |= {("differ", a, b) for a in kinds for b in kinds if a < b}
            targets = of_type("objecttype", min(kinds.values()))
            goal = Goal(targets, qualities, of_type("receptacletype", place_type), len(kinds))
        case _:
            understood = {()}
    variables = [word for atom in atoms for word in atom[1 : 2 if "type" in atom[0] else None]]
    if atoms != understood or not all(word.startswith("?") for word in variables):
        raise Unsupported("its goal is not of one of ALFWorld's six task types")
    return goal


def _atoms(formula: Tree) -> set[Row]:
    match formula:
        case ["and", *parts]:
            return {atom for part in parts for atom in _atoms(part)}
        case ["exists", _, part]:
            return _atoms(part)
        case ["not", ["=", str(first), str(second)]]:
            return {("differ", *sorted((first, second)))}
        case [str(), str()] | [str(), str(), str()]:
            return {tuple(formula)}
    raise Unsupported("its goal is not of one of ALFWorld's six task types")
