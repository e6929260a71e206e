"""Where to cut episodes into segments: at their milestones, or by another rule."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from beacon_rl.credit.settings import OwnSettings, from_keywords
from beacon_rl.credit.steps import Counts, Steps
from beacon_rl.errors import InputError
from beacon_rl.progress import Episode
from beacon_rl.progress.discovery import Agreement, Discovery

RULE_READS: dict[str, tuple[str, ...]] = {  # our rules, and the settings that each reads
    "structural": (),
    "discovered": (),
    "outcome": (),
    "random": ("cuts",),
    "fixed": ("every",),
    "random_matched": (),
    "dropout": ("rate",),
    "noisy": ("rate",),
    "none": (),
}


@dataclass
class Segmentation(OwnSettings):
    """A rule's name and settings. The name may be the dotted path of your own rule."""

    _section = "segmentation"
    name: str = "structural"
    cuts: int = 5  # random: cuts in an episode as long as the batch's longest
    every: int = 5  # fixed: steps a segment
    rate: float = 0.0  # dropout: chance to miss a milestone; noisy: of a false one at a step

    def __post_init__(self) -> None:
        if self.name not in RULE_READS and not {".", ":"} & set(self.name):
            raise InputError(
                f"segmentation must be one of {', '.join(RULE_READS)} or the dotted path of your "
                f"own rule, not {self.name!r}"
            )
        if self.cuts < 1 or self.every < 1:
            raise InputError("segmentation.cuts and segmentation.every must be at least 1")
        if not 0 <= self.rate <= 1:
            raise InputError(f"segmentation.rate must be in [0, 1], not {self.rate}")

    def cut(self, steps: Steps, rng: np.random.Generator) -> Counts:
        """The cuts on the way, by one of our rules that learn nothing. `Credit` adds the wins."""
        rows = len(steps.milestone)
        match self.name:
            case "structural":
                return steps.milestone
            case "random":
                # With as many cuts in every episode, giving up early would bring them sooner.
                times = np.arange(steps.length.max())
                drawn = rng.permuted(np.tile(times < self.cuts, (len(steps.length), 1)), axis=1)
                return np.asarray(drawn[times < steps.length[:, None]])
            case "random_matched":  # a win stays the last step
                return steps.milestone[np.lexsort((rng.random(rows), steps.wins, steps.episode))]
            case "fixed":
                return np.asarray((steps.time + 1) % self.every == 0)
            case "dropout":
                return np.asarray(rng.binomial(steps.milestone, 1 - self.rate))
            case "noisy":
                return np.maximum(steps.milestone, rng.random(rows) < self.rate)
        return np.zeros(rows, dtype=bool)


class Rule:
    """The base of a segmentation rule that learns, or that reads the episodes' text.

    A rule that does neither may be a plain function of `(steps, settings, rng)`.

    Attributes:
        needs_episodes: Set this if `cut` reads `episodes`, which take time to make.
        settings: The config's `segmentation`, with any keys of your own.
    """

    needs_episodes = False

    def __init__(self, settings: Segmentation) -> None:
        self.settings = settings

    def cut(self, steps: Steps, rng: np.random.Generator, episodes: Sequence[Episode]) -> Counts:
        """Flag the steps that end a segment. It is called once for each training batch. A win
        ends a segment, whatever this returns.

        Args:
            steps: The batch, with the environment's own milestones.
            rng: The only source of chance that a resumed run repeats.
            episodes: The same batch as records, in the same order, if `needs_episodes` is set.
        """
        raise NotImplementedError

    def metrics(self) -> dict[str, float]:
        """Figures about the last batch, which are logged as `segmentation/NAME`."""
        return {}

    def files(self) -> dict[str, str]:
        """Text to write in the run folder, by file name, with each checkpoint."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """What has been learned, as JSON values. It is kept in the checkpoint."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from a `state_dict`."""

    def cautions(self) -> list[str]:
        """Warnings for the run's summary."""
        return []


class _Function(Rule):
    def __init__(self, settings: Segmentation, function: Callable[..., Counts]) -> None:
        super().__init__(settings)
        self._function = function

    def cut(self, steps: Steps, rng: np.random.Generator, episodes: Sequence[Episode]) -> Counts:
        return self._function(steps, self.settings, rng)


class Discovered(Rule):
    """`segmentation=discovered`: learns milestones from each batch, and then cuts it at them.

    The environment's own milestones are used only to report precision and recall.
    """

    needs_episodes = True

    def __init__(self, settings: Segmentation) -> None:
        super().__init__(settings)
        self._discovery = Discovery()
        self._agreement = Agreement(0, 0, 0)

    def cut(self, steps: Steps, rng: np.random.Generator, episodes: Sequence[Episode]) -> Counts:
        if all(episode.success is None for episode in episodes):
            raise InputError(
                "segmentation=discovered compares successes with failures, but this environment "
                "does not say which is which; name a rule with env.success"
            )
        found = self._discovery.learn(episodes)
        cuts = np.array([bool(signs) for episode in episodes for signs in found.reached(episode)])
        if len(cuts) > len(steps.reward):  # a row holds the calls that were made together
            opens = [not (t and s.same_turn) for e in episodes for t, s in enumerate(e.steps)]
            cuts = np.logical_or.reduceat(cuts, np.flatnonzero(opens))
        on_the_way = ~steps.wins
        self._agreement = Agreement.of(
            cuts[on_the_way].tolist(), steps.reached[on_the_way].tolist()
        )
        return cuts

    def cautions(self) -> list[str]:
        if self._discovery.milestones.rules:
            return []
        return [
            "no milestone has been discovered, so episodes are cut at their wins alone; discovery "
            "needs successes and failures at the same task"
        ]

    def metrics(self) -> dict[str, float]:
        shares = self._agreement.shares if self._agreement.written else {}
        return {"rules": len(self._discovery.milestones.rules), **shares}

    def files(self) -> dict[str, str]:
        found = self._discovery.milestones
        words = f"{found}\n"
        if self._agreement.written:
            words += f"\nAgainst the environment's own, in the last batch: {self._agreement}\n"
        return {"milestones.txt": words, "milestones.json": found.file_text()}

    def state_dict(self) -> dict[str, Any]:
        return self._discovery.state_dict() | {"agreement": list(self._agreement)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._discovery.load_state_dict(state)
        self._agreement = Agreement(*state["agreement"])


# A rule's name or dotted path, its settings with that name, or the function or class itself.
AnySegmentation = Segmentation | Mapping[str, Any] | str | Callable[..., Any]


def as_segmentation(given: AnySegmentation) -> Segmentation:
    if isinstance(given, Mapping):
        return from_keywords(Segmentation, given)
    if callable(given):
        return Segmentation(f"{given.__module__}:{getattr(given, '__name__', given)}")
    return given if isinstance(given, Segmentation) else Segmentation(str(given))


def load_rule(settings: Segmentation, code: Callable[..., Any] | None = None) -> Rule:
    """A new rule, of the kind that `settings.name` names, unless its `code` is at hand."""
    if settings.name == "discovered":
        return Discovered(settings)
    if settings.name in RULE_READS:
        return _Function(settings, lambda steps, settings, rng: settings.cut(steps, rng))
    try:
        found = code or pkgutil.resolve_name(settings.name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load the segmentation rule {settings.name!r}: {error}") from None
    if isinstance(found, type) and issubclass(found, Rule):
        return found(settings)
    if isinstance(found, type) or not callable(found):
        raise InputError(f"{settings.name} is neither a function nor a subclass of Rule")
    return _Function(settings, found)
