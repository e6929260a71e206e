"""Words commands and feedback from the grammar in a game's file.

A grammar has named rules, each a list of alternatives, of which the first whose condition holds
is used. In their text, `#name#` is another rule, `{o.name}` is a variable's name, and
`[{o.name | holds(a:agent, o:object)}]` lists every way to meet the condition.

Each text is compiled once into a function. Variables become positions in a row of entities.
"""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from beacon_envs.alfworld.pddl import Facts, Row, Unsupported, lookup, picker

Names = dict[str, str]
Words = Callable[[Facts, Names, Row], str]
Query = Callable[[Facts, Row], list[Row]]  # each way to extend the row
Piece = str | Words  # a string is for `str.format`, with the names of the row

_PART = re.compile(
    r'action\s+(?P<action>[\w/-]+)|grammar\s*::\s*"""(?P<rules>[^"]*(?:"(?!"")[^"]*)*)"""'
    r'|(?P<field>template|feedback)\s*::\s*"(?P<text>[^"]*)"|#.*'
)
_SYMBOL = re.compile(
    r"#(?P<rule>[^#]+)#|(?P<plain>[^;|\"<>\[\]#{}\t]+)"
    r"|(?P<list>\[)?\{(?P<item>[^|{}]+)(?:\|(?P<given>[^{}]+))?\}(?(list)\])"
)
_ATOM = re.compile(r"\s*(\w+)\(([^()]*)\)\s*")
_ABOUT_R = re.compile(r"\s*(openable|opened|inreceptacle)\(.*\br:")
_TASK = re.compile(r'(?<=Your task is to: )[\w ,.\'-]+(?=")')
_ANY_TASK = "THE TASK"
_DESTINATION = "[{r.name | receptacleatlocation(r:receptacle, lend:location)}]"  # always just r
_ARTICLES = {"indefinite": "a", "definite": "the"}
_UNTRACKED = re.compile(r"checked|ison|not_(?!inreceptacle$|istoggled$).*")  # by the engine


class Grammar(NamedTuple):
    intro: Words
    templates: dict[str, str]  # each action's command, for `str.format` with its arguments' names
    feedback: dict[str, Words]
    reads: dict[str, set[str]]  # the predicates that each feedback asks about


def read_grammar(text: str, actions: dict[str, Row]) -> Grammar:
    """Compile all that the actions, given with their parameters, can say."""
    task = _TASK.search(text, max(0, text.find("Your task is to: ")))
    if task is None:
        return _compile(text, tuple(actions.items()))
    # Games differ only in this sentence, so they can share the rest.
    shared = _compile(text[: task.start()] + _ANY_TASK + text[task.end() :], tuple(actions.items()))
    sentence = task[0]
    return shared._replace(intro=lambda *given: shared.intro(*given).replace(_ANY_TASK, sentence))


@lru_cache(maxsize=8)
def _compile(text: str, actions: tuple[tuple[str, Row], ...]) -> Grammar:
    compiler, fields, action = _Compiler(), {}, ""
    for part in _PART.finditer(text):
        if part["action"]:
            action = part["action"].lower()
        elif part["field"]:
            fields[action, part["field"]] = part["text"]
        elif part["rules"]:
            compiler.rules |= json.loads(part["rules"])
    grammar = Grammar(_function(compiler.rule("intro", ())), {}, {}, {})
    for action, scope in actions:
        if (action, "template") not in fields or (action, "feedback") not in fields:
            raise Unsupported(f"its grammar does not word the action {action}")
        template = compiler.text(fields[action, "template"].replace(_DESTINATION, "{r}"), scope)
        if not isinstance(template, str):
            raise Unsupported(f"its grammar words the command of {action} by the state")
        grammar.templates[action] = template
        compiler.asked = []
        scope = tuple(name.replace("lstart", "") for name in scope)  # see below
        grammar.feedback[action] = _function(compiler.text(fields[action, "feedback"], scope))
        grammar.reads[action] = {atom[1] for atom in compiler.asked}
        # The engine remembers an arrival's text for as long as the receptacle is unchanged.
        if action == "gotolocation" and not all(_ABOUT_R.match(a[0]) for a in compiler.asked):
            raise Unsupported("its grammar describes an arrival by more than the receptacle")
    return grammar


class _Compiler:
    """A `scope` names the variables that are bound, in the order of the row."""

    def __init__(self) -> None:
        self.rules: dict[str, list[dict[str, str]]] = {}
        self.asked: list[re.Match[str]] = []  # the atoms of the conditions so far

    def rule(self, name: str, scope: Row) -> Piece:
        guarded: list[tuple[Query, Words]] = []
        for alternative in self.rules.get(name, []):
            piece = self.text(alternative["rhs"], scope)
            if not alternative.get("condition"):
                return _first_that_holds(guarded, _function(piece)) if guarded else piece
            guarded.append((self._query(alternative["condition"], scope)[0], _function(piece)))
        raise Unsupported(f"its grammar has no rule {name!r} that always applies")

    def text(self, text: str, scope: Row) -> Piece:
        pieces: list[Piece] = []
        rest = text.lstrip()  # as the official parser does
        while rest:
            symbol = _SYMBOL.match(rest)
            if symbol is None:
                raise Unsupported(f"its grammar has the text {text!r}")
            rest = rest[symbol.end() :]
            piece = symbol["plain"] or self._symbol(symbol, scope)
            if pieces and isinstance(pieces[-1], str) and isinstance(piece, str):
                pieces[-1] += piece
            else:
                pieces.append(piece)
        if len(pieces) <= 1:
            return pieces[0] if pieces else ""
        parts = [_function(piece) for piece in pieces]
        return lambda facts, names, row: "".join([part(facts, names, row) for part in parts])

    def _symbol(self, symbol: re.Match[str], scope: Row) -> Piece:
        query, inner = self._query(symbol["given"], scope) if symbol["given"] else (None, scope)
        item = (symbol["item"] or symbol[0]).strip()
        piece = self.rule(item[1:-1], inner) if item.startswith("#") else _expression(item, inner)
        if query is None:
            return piece
        joints = ("list_empty", "list_separator", "list_last_separator")
        empty, between, last = [self.rule(name, ()) if symbol["list"] else "" for name in joints]
        if not (isinstance(empty, str) and isinstance(between, str) and isinstance(last, str)):
            raise Unsupported("its grammar joins lists by the state")
        words = _function(piece)

        def listed(facts: Facts, names: Names, row: Row) -> str:
            items = [words(facts, names, found) for found in query(facts, row)]
            if len(items) <= 1:
                return items[0] if items else empty
            return between.join(items[:-1]) + last + items[-1]

        return listed

    def _query(self, text: str, scope: Row) -> tuple[Query, Row]:
        self.asked += _ATOM.finditer(text)
        return _query(text, scope)


def _expression(text: str, scope: Row) -> str:
    """Names, articles and quoted text, joined by `+`. A name is never empty, so `or` ends it."""
    template = ""
    for term in re.sub(r"(?<=\.name) or \w+\.id$", "", text).split("+"):
        variable, _, attribute = term.strip().partition(".")
        if quoted := re.fullmatch(r"\s*'([^'\\]*)'\s*", term):
            template += quoted[1]
        elif variable in scope and attribute in ("name", "", *_ARTICLES):
            template += _ARTICLES.get(attribute, f"{{{scope.index(variable)}}}")
        else:
            raise Unsupported(f"its grammar has the expression {text!r}")
    return template


def _function(piece: Piece) -> Words:
    if not isinstance(piece, str):
        return piece
    parts = re.split(r"\{(\d+)\}", piece)
    if len(parts) == 1:
        return lambda facts, names, row: piece
    if len(parts) == 3:  # the usual case, at a third of the cost
        before, place, after = parts[0], int(parts[1]), parts[2]
        return lambda facts, names, row: f"{before}{names[row[place]]}{after}"
    return lambda facts, names, row: piece.format(*map(names.get, row))


def _first_that_holds(guarded: list[tuple[Query, Words]], otherwise: Words) -> Words:
    def chosen(facts: Facts, names: Names, row: Row) -> str:
        for condition, words in guarded:
            if condition(facts, row):
                return words(facts, names, row)
        return otherwise(facts, names, row)

    return chosen


def _query(text: str, scope: Row) -> tuple[Query, Row]:
    """A conjunction, and the scope of its answers. They come in order of ids, and no new
    variable stands for an entity that another one does."""
    first, _, rest = text.partition("&")
    atom = _ATOM.fullmatch(first)
    if atom is None or _UNTRACKED.fullmatch(atom[1]):
        raise Unsupported(f"its grammar has the condition {text!r}")
    predicate, variables = atom[1], [typed.split(":")[0].strip() for typed in atom[2].split(",")]
    places = tuple(place for place, variable in enumerate(variables) if variable in scope)
    known = picker([scope.index(variables[place]) for place in places])
    inner = scope + tuple(variable for variable in variables if variable not in scope)
    all_bound = inner == scope
    then, final = _query(rest, inner) if rest else (None, inner)

    def answers(facts: Facts, row: Row) -> list[Row]:
        if all_bound:
            if known(row) not in facts[predicate]:
                return []
            return then(facts, row) if then else [row]
        is_new = set(row).isdisjoint
        rows = [row + new for new in lookup(facts[predicate], places, known(row)) if is_new(new)]
        return [answer for one in rows for answer in then(facts, one)] if then else rows

    return answers, final
