"""A download of our own, with one small flat and a game of each type, and the real download."""

import json
import os
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest

import beacon_envs  # noqa: F401

TINY = Path(__file__).parent / "tiny"
SPOTS = {
    "Table": "a",
    "Drawer": "b",
    "Shelf": "b",
    "SinkBasin": "c",
    "Microwave": "d",
    "Fridge": "e",
}
OPENABLE = ("Drawer", "Microwave", "Fridge")
ABILITIES = {
    "Plum": "pickupable cleanable heatable coolable sliceable",
    "Knife": "pickupable cleanable",
    "Lamp": "toggleable",
}
# Numbers count down as ids go up, so Plum_bar_a is "plum 2".
CONTENTS = {
    "Plum_bar_b": "Table",
    "Plum_bar_a": "Drawer",
    "Knife_bar_a": "Table",
    "Lamp_bar_a": "Shelf",
}

FETCH = ["go to table 1", "take plum 1 from table 1"]
DELIVER = ["go to shelf 1", "move plum 1 to shelf 1"]


def placing(also=""):
    return f"""(exists (?r - receptacle ?o - object) (and (receptacleType ?r ShelfType)
        (objectType ?o PlumType) (inReceptacle ?o ?r) {also}))"""


def treating(verb, tool, quality):
    steps = [*FETCH, f"go to {tool} 1", f"{verb} plum 1 with {tool} 1", *DELIVER]
    task = f"{verb} some plum and put it in shelf"
    return f"pick_{verb}_then_place_in_recep", task, placing(f"({quality} ?o)"), steps


GAMES = {  # the folder's prefix, the task, the goal and the walkthrough
    "pick": ("pick_and_place_simple", "put a plum in shelf", placing(), [*FETCH, *DELIVER]),
    "clean": treating("clean", "sinkbasin", "isClean"),
    "heat": treating("heat", "microwave", "isHot"),
    "cool": treating("cool", "fridge", "isCool"),
    "pick two": (
        "pick_two_obj_and_place",
        "put two plum in shelf",
        placing("""(exists (?p - object)
            (and (not (= ?o ?p)) (objectType ?p PlumType) (inReceptacle ?p ?r)))"""),
        [*FETCH, *DELIVER, "open drawer 1", "take plum 2 from drawer 1", "move plum 2 to shelf 1"],
    ),
    "look": (
        "look_at_obj_in_light",
        "look at plum under the lamp",
        """(exists (?a - agent ?o - object ?t - object ?r - receptacle ?l - location)
            (and (objectType ?o PlumType) (holds ?a ?o) (objectType ?t LampType) (toggleable ?t)
            (isToggled ?t) (inReceptacle ?t ?r) (receptacleAtLocation ?r ?l)
            (atLocation ?a ?l)))""",
        [*FETCH, "go to shelf 1", "use Lamp_bar_a"],  # by its id, as in valid_unseen
    ),
}


def problem(goal, contents):
    def named(place):
        return f"{place.replace('SinkBasin', 'Sink')}_bar_a{'_bar_SinkBasin' * ('Sink' in place)}"

    objects = ["agent1 - agent", *(f"loc_bar_{spot} - location" for spot in "abcdez")]
    objects += [f"{kind}Type - otype" for kind in ABILITIES]
    facts = ["atLocation agent1 loc_bar_z", *(f"openable {named(place)}" for place in OPENABLE)]
    for place, spot in SPOTS.items():
        objects += [f"{named(place)} - receptacle", f"{place}Type - rtype"]
        facts += [f"receptacleType {named(place)} {place}Type", f"canContain {place}Type PlumType"]
        facts.append(f"receptacleAtLocation {named(place)} loc_bar_{spot}")
    facts.append("canContain TableType KnifeType")
    for thing, place in contents.items():
        kind = thing.partition("_")[0]
        objects.append(f"{thing} - object")
        facts += [f"objectType {thing} {kind}Type", f"inReceptacle {thing} {named(place)}"]
        facts.append(f"objectAtLocation {thing} loc_bar_{SPOTS[place]}")
        facts += [f"{ability} {thing}" for ability in ABILITIES[kind].split()]
    return f"""(define (problem flat) (:domain tiny) (:objects {" ".join(objects)})
        (:init {" ".join(f"({fact})" for fact in facts)}) (:goal {goal}))"""


class Download:
    def __init__(self, folder):
        self.folder = folder
        self.games = {kind: self.write(kind) for kind in GAMES}
        for split in ("valid_seen", "valid_unseen"):
            for kind in GAMES:
                self.write(kind, split=split)

    def write(self, kind, trial="trial", split="train", moved=(), goal=None, edit=None, **fields):
        """Write a game, and return its name. `edit` is a field, and a replacement to make in it."""
        prefix, task, usual_goal, walkthrough = GAMES[kind]
        game = {
            "pddl_domain": (TINY / "domain.pddl").read_text(),
            "grammar": (TINY / "grammar.twl2").read_text().replace("TASK", task),
            "pddl_problem": problem(goal or usual_goal, CONTENTS | dict(moved)),
            "solvable": True,
            "walkthrough": walkthrough,
        } | fields
        if edit:
            field, old, new = edit
            assert old in game[field]
            game[field] = game[field].replace(old, new)
        name = f"{split}/{prefix}-Plum/{trial}"
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        self.path(name).write_text(json.dumps(game))
        return name

    def path(self, name):
        return self.folder / "json_2.1.1" / name / "game.tw-pddl"


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    monkeypatch.setenv("ALFWORLD_DATA", str(tmp_path / "alfworld"))
    return Download(tmp_path / "alfworld")


@pytest.fixture
def make():
    return partial(gym.make, "beacon/ALFWorld-v0")


@pytest.fixture
def real_games():
    folder = Path(os.environ.get("ALFWORLD_DATA") or "~/.cache/alfworld").expanduser()
    if not (folder / "json_2.1.1").is_dir():
        pytest.skip("ALFWorld's games are not downloaded; set ALFWORLD_DATA")


@pytest.fixture
def official():
    pytest.importorskip("alfworld", reason="the alfworld extra is not installed")
