"""Opening the controller state of earlier versions."""

from typing import Any

_KEPT = ("steps", "milestones", "suites", "tallies", "first_alarm", "first_halt", "stopped")


def from_version_1(old: dict[str, Any], blank: dict[str, Any]) -> dict[str, Any]:
    """Fill a `blank` state with what version 1 knew.

    Its hashes of lines, calls and file versions are still valid. Its attempts quoted calls and
    errors, and are cut down to the tool's name.
    """
    counters, retries, scores = old["counters"], old["retries"], old["scores"]
    memory, freshness, rules = old["memory"], old["freshness"], blank["rules"]
    new = blank | {name: old[name] for name in _KEPT}
    new["best_scores"] = [old.get("best_score", scores["best"] if scores["scored"] else None), None]
    new["request"] |= old["turn"] | {"heard": old["turn"]["rung"], "slept": counters["just_waited"]}
    new["request"] |= {
        key: counters[key] for key in ("since_milestone", "since_fresh", "verifiable")
    }
    new["symptoms"] |= old["symptoms"]
    rules["stale"] |= {"count": counters["pressure"], "gap": counters["pressure"]}
    rules["check"] |= {"count": counters["blind_fixes"], "streak": counters["blind_fixes"]}
    rules["milestone"]["count"] = counters["drought"]
    rules["score"] |= {"count": scores["flat"], "fixed": scores["fixed"]}
    rules["retries"] |= {"tally": retries["used"], "not_before": retries["not_before"]}
    rules["fatal"]["tally"] = retries["denials"]
    new["freshness"]["seen"] = [freshness["recent"], freshness["older"]]
    new["freshness"]["versions"] = freshness["versions"]
    new["memory"] = memory | {
        "attempts": [
            [index, call.partition(" ")[0], _outcome(result), memory["tries"][call]]
            for index, (call, result) in enumerate(memory["attempts"].items())
        ]
    }
    return new


def _outcome(result: str) -> str:
    return result if result in ("done", "new output", "nothing new") else "see the transcript"
