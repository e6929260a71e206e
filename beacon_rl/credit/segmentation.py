"""Where to cut episodes into segments: at their milestones, or by another rule."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from beacon_rl.credit.own_settings import OwnSettings
from beacon_rl.credit.steps import Flags, Steps
from beacon_rl.errors import InputError
from beacon_rl.progress import Episode

KINDS = ("structural", "random", "fixed", "random_matched", "dropout", "noisy", "none")
RULES = {"discovered": "beacon_rl.credit.discovered.Discovered"}  # ours that are classes


@dataclass
class Segmentation(OwnSettings):
    """A rule's name and settings. The name may be the dotted path of your own rule."""

    name: str = "structural"
    cuts: int = 5  # random: cuts an episode
    every: int = 5  # fixed: steps a segment
    rate: float = 0.0  # dropout: chance to miss a milestone; noisy: of a false one at a step

    def __post_init__(self) -> None:
        if self.name not in (*KINDS, *RULES) and not {".", ":"} & set(self.name):
            raise InputError(
                f"segmentation must be one of {', '.join((*KINDS, *RULES))} or the dotted path of "
                f"your own rule, not {self.name!r}"
            )
        if self.cuts < 1 or self.every < 1:
            raise InputError("segmentation.cuts and segmentation.every must be at least 1")
        if not 0 <= self.rate <= 1:
            raise InputError(f"segmentation.rate must be in [0, 1], not {self.rate}")

    def cut(self, steps: Steps, rng: np.random.Generator) -> Flags:
        """Flag the steps that the estimator is told are milestones, by one of `KINDS`."""
        rows = len(steps.milestone)
        match self.name:
            case "random":
                return _shuffled_time(steps, rng) < self.cuts
            case "random_matched":
                reached = np.bincount(steps.episode, steps.milestone)
                return _shuffled_time(steps, rng) < reached[steps.episode]
            case "fixed":
                time = np.arange(rows) - steps.first_row[steps.episode]
                return np.asarray((time + 1) % self.every == 0)
            case "dropout":
                return steps.milestone & (rng.random(rows) >= self.rate)
            case "noisy":
                return steps.milestone | (rng.random(rows) < self.rate)
            case "none":
                return np.zeros(rows, dtype=bool)
        return steps.milestone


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

    def cut(self, steps: Steps, rng: np.random.Generator, episodes: Sequence[Episode]) -> Flags:
        """Flag the steps that end a segment. It is called once for each training batch.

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

    @property
    def code(self) -> Any:
        """The class or function whose source reads the settings."""
        return type(self)


class _Function(Rule):
    def __init__(self, settings: Segmentation, function: Callable[..., Flags]) -> None:
        super().__init__(settings)
        self._function = function

    def cut(self, steps: Steps, rng: np.random.Generator, episodes: Sequence[Episode]) -> Flags:
        return self._function(steps, self.settings, rng)

    @property
    def code(self) -> Any:
        return self._function


def load_rule(settings: Segmentation) -> Rule:
    """A new rule, of the kind that `settings.name` names."""
    if settings.name in KINDS:
        return _Function(settings, lambda steps, settings, rng: settings.cut(steps, rng))
    try:
        found = pkgutil.resolve_name(RULES.get(settings.name, settings.name))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load the segmentation rule {settings.name!r}: {error}") from None
    if isinstance(found, type) and issubclass(found, Rule):
        return found(settings)
    if isinstance(found, type) or not callable(found):
        raise InputError(f"{settings.name} is neither a function nor a subclass of Rule")
    return _Function(settings, found)


def _shuffled_time(steps: Steps, rng: np.random.Generator) -> np.ndarray:
    """A random permutation of 0 .. length - 1 within each episode."""
    shuffled = np.lexsort((rng.random(len(steps.episode)), steps.episode))
    return np.asarray(shuffled - steps.first_row[steps.episode])
