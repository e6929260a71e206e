"""The typed training config. `configs/train.yaml` and its groups fill it in."""

import difflib
import math
import re
import time
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from operator import attrgetter
from typing import Any, TypeVar

import gymnasium as gym
from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, OmegaConf

from beacon_envs.success import predicate_path
from beacon_rl.compose import compose_config, config_errors
from beacon_rl.credit import ESTIMATORS
from beacon_rl.credit.segmentation import RULE_READS, Segmentation
from beacon_rl.credit.settings import Settings
from beacon_rl.errors import InputError
from beacon_rl.train.stalls import PATIENCE

FORMAT = 4  # of a run folder as a whole, and of each checkpoint
STEP_LIMIT = 1000
DEMONSTRATED_COMPETENCE = 0.9  # where a log of demonstrations is given, and no competence
TEXT_POLICY = "beacon_rl.train.text.policy.TextPolicy"
TEXT_EXPLORATION = 0.5  # its policy.exploration, in a run with no warm start
_ENV_ID = re.compile(r""".+(-v\d+|\.py(:\w+)?)["']?|["']?https?://.+""")
TEXT_FEATURES = 2  # their version; 1 reads neither symbols nor tool calls
OPEN_SECTIONS = ("algo", "segmentation")  # which take the settings of a user's own code
# Keys that we choose for the user if they are None. A resumed run keeps what was chosen for it.
OPEN_KEYS = (
    *("train.lr", "train.entropy_bonus", "train.scale_rewards"),
    *("env.finite_horizon", "env.scale_observations", "env.as_text", "env.text_features"),
)


def require(section: object, prefix: str, low: float, high: float, *names: str) -> None:
    """Refuse any of the named values that is outside [low, high]."""
    for name in names:
        value = getattr(section, name)
        if value is not None and not (low <= value <= high and math.isfinite(value)):
            bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise InputError(f"{prefix}{name} must be {bounds}, not {value}")


@dataclass
class EnvConfig:
    id: str = MISSING  # a Gymnasium id, "module:Id-v0", "file.py[:name]" or an OpenEnv's URL
    horizon: str | None = None  # short, medium or long, where the environment has presets
    kwargs: dict[str, Any] = field(default_factory=dict)
    eval_kwargs: dict[str, Any] = field(default_factory=dict)  # laid over kwargs
    batched: bool = True  # use the environment's own vector form, if it has no autoreset
    workers: int = 1  # above 1: this many processes share the copies
    max_parallel: int | None = None  # the most copies that exist at once
    step_limit: int = STEP_LIMIT  # the default applies only to an id registered with no limit
    finite_horizon: bool | None = None  # the step limit is part of the task; None: ask the env
    success: str = "auto"  # the rule that decides it; see beacon_envs.success
    scale_observations: bool | None = None  # pixels and narrow ranges, to 1; None: yes
    as_text: bool | None = False  # show it as policy=text needs; None: if its observations are text
    text_features: int | None = None  # the version that policy=text learnt; None: the newest

    def __post_init__(self) -> None:
        require(self, "env.", 1, math.inf, "workers", "max_parallel", "step_limit")
        require(self, "env.", 1, TEXT_FEATURES, "text_features")
        predicate_path(self.success)

    @property
    def is_ours(self) -> bool:
        return self.id.rpartition(":")[2].startswith("beacon/")

    @property
    def sets_step_limit(self) -> bool:
        return self.step_limit != STEP_LIMIT

    def has_finite_horizon(self, metadata: dict[str, Any]) -> bool:
        if self.finite_horizon is not None:
            return self.finite_horizon
        return bool(metadata.get("finite_horizon", self.is_ours))

    def arguments(self, evaluation: bool = False) -> dict[str, Any]:
        horizon = {} if self.horizon is None else {"horizon": self.horizon}
        return self.kwargs | horizon | (self.eval_kwargs if evaluation else {})


@dataclass
class AlgoConfig(Settings):
    name: str = MISSING  # an estimator's name, "ppo", or the dotted path of your own function


@dataclass
class WarmStartConfig:
    competence: float = 0.0  # imitate until the expert's action has this mean probability
    episodes: int = 64
    noise: float = 0.3  # share of random moves in the demonstrations, to show recovery
    lr: float = 3e-3
    max_updates: int = 2000
    demonstrations: str | None = None  # a log to imitate, in place of the environment's expert

    def __post_init__(self) -> None:
        if self.demonstrations is not None and not self.competence:
            self.competence = DEMONSTRATED_COMPETENCE
        require(self, "warm_start.", 0, 1, "competence", "noise", "lr")
        require(self, "warm_start.", 1, math.inf, "episodes", "max_updates")


@dataclass
class LoopConfig:
    iterations: int = 40
    groups: int = 16
    group_size: int = 8
    lr: float | None = None  # None: tuned_lr's closest entry for this arm and horizon
    tuned_lr: dict[str, float] = field(default_factory=lambda: {"default": 3e-3})
    # Tables laid over tuned_lr: the one whose key is nearest to warm_start.competence.
    tuned_lr_by_competence: dict[float, dict[str, float]] = field(default_factory=dict)
    lr_decay: bool = False  # fall in a line, to 0 after the last iteration
    cut_stalls: bool = False  # end a training episode once it has stalled
    cut_patience: int = PATIENCE  # stale steps allowed, beyond what another attempt needed
    critic_lr: float | None = None  # PPO's; None: lr
    epochs: int = 1
    minibatches: int = 4
    clip: float = 0.2
    entropy_bonus: float | None = None  # None: likewise
    tuned_entropy_bonus: dict[str, float] = field(default_factory=lambda: {"default": 0.0})
    max_grad_norm: float = 1.0
    # Rescale rewards to suit milestone_reward's default. None: yes, unless the environment is ours
    # or algo.milestone_reward is given.
    scale_rewards: bool | None = None
    checkpoint_every: int = 25
    threads: int = 1

    def __post_init__(self) -> None:
        counts = ("groups", "group_size", "epochs", "minibatches", "checkpoint_every", "threads")
        require(self, "train.", 1, math.inf, *counts, "cut_patience")
        require(self, "train.", 0, math.inf, "iterations", "entropy_bonus")
        require(self, "train.", 1e-12, math.inf, "clip", "max_grad_norm")
        require(self, "train.", 1e-12, 1, "lr", "critic_lr")


@dataclass
class EvalConfig:
    episodes: int | None = 512  # at the end; None: each of the environment's `task_count` once
    every: int = 10  # iterations between points of the evaluation curve; 0 for none
    curve_episodes: int = 128
    # More final evaluations, by name: arguments laid over env.kwargs and env.eval_kwargs.
    splits: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(self, "eval.", 1, math.inf, "episodes", "curve_episodes")
        require(self, "eval.", 0, math.inf, "every")
        self.splits = {name: given for name, given in self.splits.items() if given is not None}
        for name, arguments in self.splits.items():
            if not isinstance(arguments, dict):
                raise InputError(f"eval.splits.{name} must map arguments to values, or be null")


@dataclass
class WandbConfig:
    mode: str = "disabled"
    project: str = "beacon-rl"
    entity: str | None = None
    group: str | None = None  # None: shared by the runs that differ in their seed alone
    name: str | None = None  # None: the arm and the seed
    job_type: str | None = None
    tags: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.mode not in ("disabled", "offline", "online"):
            raise InputError(f"wandb.mode must be disabled, offline or online, not {self.mode!r}")


@dataclass
class Config:
    env: EnvConfig = MISSING
    algo: AlgoConfig = MISSING
    segmentation: Segmentation = field(default_factory=Segmentation)
    reward: str = "outcome"  # "milestones" adds algo.milestone_reward at each one
    policy: dict[str, Any] = field(default_factory=dict)
    warm_start: WarmStartConfig = field(default_factory=WarmStartConfig)
    train: LoopConfig = field(default_factory=LoopConfig)
    eval: EvalConfig = field(default_factory=EvalConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)
    tensorboard: bool = False
    seed: int = 0
    device: str = "cpu"
    run_dir: str | None = None  # None: a new folder under runs/
    resume: bool = False

    def __post_init__(self) -> None:
        require(self, "", 0, 2**32 - 1, "seed")
        if self.reward not in ("outcome", "milestones"):
            raise InputError(f"reward must be outcome or milestones, not {self.reward!r}")
        if self.resume and self.run_dir is None:
            raise InputError("resume=true needs the run_dir of the run to continue")
        for name, built_in in (("algo", (*ESTIMATORS, "ppo")), ("segmentation", RULE_READS)):
            section = getattr(self, name)
            if section.own and section.name in built_in:
                raise _unknown_key(f"{name}.", min(section.own), type(section))
        if self.train.group_size == 1 and self.algo.name in ESTIMATORS:
            raise InputError(
                f"{self.algo.name} compares the episodes of a group, and every group would have "
                "one episode: train.group_size must be above 1"
            )
        if self.policy.get("_target_") == TEXT_POLICY:
            self.env.as_text = True
            if not self.warm_start.competence:
                self.policy.setdefault("exploration", TEXT_EXPLORATION)
        train = self.train
        if by_competence := train.tuned_lr_by_competence:
            nearest = min(by_competence, key=lambda key: abs(key - self.warm_start.competence))
            train.tuned_lr = train.tuned_lr | by_competence[nearest]
        self.left_open = [key for key in OPEN_KEYS if attrgetter(key)(self) is None]
        if self.env.as_text:
            self.env.text_features = self.env.text_features or TEXT_FEATURES
        if train.lr is None:
            train.lr = self._tuned(train.tuned_lr)
        if train.entropy_bonus is None:
            train.entropy_bonus = self._tuned(train.tuned_entropy_bonus)
        # A run records only what it used.
        train.tuned_lr, train.tuned_lr_by_competence, train.tuned_entropy_bonus = {}, {}, {}

    def _tuned(self, table: dict[str, float]) -> float:
        uncut = self.arm.removesuffix("_cut") if self.train.cut_stalls else self.arm
        names = [name for arm in (self.arm, uncut) for name in (f"{arm}_{self.env.horizon}", arm)]
        names += [uncut.removesuffix(f"_{self.segmentation.name}"), "default"]
        return next(table[name] for name in names if name in table)

    @property
    def arm(self) -> str:
        """The method's name, such as `beacon`, `grpo_milestones` or `beacon_random_cut`."""
        return _arm(self)

    def split(self, name: str) -> EnvConfig:
        """The environment whose `eval_kwargs` give one of `eval.splits`."""
        if name not in self.eval.splits:
            known = ", ".join(self.eval.splits) or "none"
            raise InputError(f"no split is named {name!r}; this run has: {known}")
        return replace(self.env, eval_kwargs=self.env.eval_kwargs | self.eval.splits[name])

    @property
    def main_split(self) -> str | None:
        """The split, if any, that is the same as the main evaluation."""
        return next((name for name in self.eval.splits if self.split(name) == self.env), None)

    def as_dict(self) -> dict[str, Any]:
        """Plain values, with each key where an override would name it."""
        values = asdict(self)
        for section in OPEN_SECTIONS:
            values[section] |= values[section].pop("own")
        return values


AnyConfig = TypeVar("AnyConfig", bound=Config)


def _arm(config: Config) -> str:
    parts = [str(config.algo.name)]
    parts += [str(config.reward)] * (config.reward != "outcome")
    parts += [str(config.segmentation.name)] * (config.segmentation.name != "structural")
    return "_".join(parts + ["cut"] * bool(config.train.cut_stalls))


def new_run_dir(config: Config) -> str:
    """Hydra's composed values serve as well as a checked config."""
    name = re.sub(r"[^\w.]", ".", _arm(config))
    return f"runs/{name}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"


def register_schema(name: str, schema: type[Config]) -> None:
    """Offer Hydra the keys and defaults as plain values, so that a user's YAML may add settings.
    `typed_config` does the checking."""
    defaults = _plain(OmegaConf.structured(schema))
    for section, kind in (("env", EnvConfig), ("algo", AlgoConfig)):
        defaults[section] = _plain(OmegaConf.structured(kind))
    for section in OPEN_SECTIONS:
        del defaults[section]["own"]
    defaults["algo"]["milestone_reward"] = None  # shows whether it was given
    ConfigStore.instance().store(name=name, node={"defaults": ["/app", "_self_"], **defaults})


def load_config(overrides: Sequence[str] = ()) -> Config:
    """Compose the training config from Hydra overrides."""
    return typed_config(compose_config("train", expand_env_id(overrides)), Config)


def expand_env_id(overrides: Sequence[str]) -> list[str]:
    """`env=CartPole-v1` is short for `env=gym env.id=CartPole-v1`, as with a file or a URL."""
    expanded = []
    for override in overrides:
        if re.match(r"(env|algo|segmentation|policy)=\[", override):  # Hydra would keep the last
            raise InputError(f"{override} names a list; to sweep, write -m KEY=A,B")
        by_id = override.startswith("env=") and _ENV_ID.fullmatch(override[4:])
        if by_id and not all(_ENV_ID.fullmatch(name) for name in by_id[0].split(",")):
            raise InputError(f"{override} mixes Gymnasium ids with configs; sweep them apart")
        expanded += ["env=gym", f"env.id={by_id[0]}"] if by_id else [override]
    return expanded


def typed_config(values: Any, schema: type[AnyConfig]) -> AnyConfig:
    """Check a mapping against the schema. It may be a stored config, with its `format`."""
    with config_errors():
        given = _plain(OmegaConf.create(values), resolve=True)
        _upgrade(given)
        for name in OPEN_SECTIONS:
            _gather_own(given.get(name), AlgoConfig if name == "algo" else Segmentation)
        _refuse_unknown(given, schema)
        algo = given.get("algo")
        default_reward = isinstance(algo, dict) and algo.get("milestone_reward") is None
        if default_reward:
            given["algo"].pop("milestone_reward", None)
        config = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), given))
    assert isinstance(config, schema)
    if config.train.scale_rewards is None:
        config.train.scale_rewards = default_reward and not config.env.is_ours
    return config


def _plain(config: Any, resolve: bool = False) -> dict[str, Any]:
    values: Any = OmegaConf.to_container(config, resolve=resolve)
    return dict(values)


def _upgrade(values: dict[str, Any]) -> None:
    """Turn a stored config into today's, in which ordinary settings say how it trained."""
    stored = values.pop("format", FORMAT)
    if not isinstance(stored, int) or stored > FORMAT:
        raise InputError(f"the config has format {stored}, newer than {FORMAT}; upgrade beacon-rl")
    for key, until in (("stale_cost", 3), ("explore_weight", 3), ("shortcut_weight", 4)):
        if stored < until and isinstance(algo := values.get("algo"), dict):
            algo.pop(key, None)  # a setting of an earlier beacon_plus
    if stored < 4 and isinstance(lm := values.get("lm"), dict):
        lm.pop("episodes_per_pass", None)  # it bounded memory, as tokens_per_pass does
    env, train = values.get("env"), values.get("train")
    if not (isinstance(env, dict) and isinstance(train, dict)):
        return
    if stored < 4 and env.get("as_text"):
        env["text_features"] = 1
    if env.pop("legacy", stored == 1 and "finite_horizon" not in env):  # begun by release 0.1.0
        env["finite_horizon"] = bool(env.get("finite_horizon"))
        env["scale_observations"] = train["scale_rewards"] = False
        if getattr(gym.registry.get(str(env.get("id"))), "max_episode_steps", None):
            env.pop("step_limit", None)  # which never overrode a registered limit


def _gather_own(section: Any, kind: type) -> None:
    if isinstance(section, dict):
        known = {key.name for key in fields(kind)}
        own = {key: section.pop(key) for key in list(section) if key not in known}
        section["own"] = (section.get("own") or {}) | own


def _refuse_unknown(values: dict[str, Any], kind: Any, prefix: str = "") -> None:
    types = {key.name: key.type for key in fields(kind)}
    for key, value in values.items():
        if key not in types:
            raise _unknown_key(prefix, str(key), kind)
        if is_dataclass(types[key]):
            if not isinstance(value, dict):
                raise InputError(f"{prefix}{key} must be a section of the config, not {value!r}")
            _refuse_unknown(value, types[key], f"{prefix}{key}.")


def _unknown_key(prefix: str, key: str, kind: Any) -> InputError:
    close = difflib.get_close_matches(key, [known.name for known in fields(kind)], n=1)
    hint = f"did you mean '{prefix}{close[0]}'?" if close else "nothing would read it"
    return InputError(f"unknown config key '{prefix}{key}'; {hint}")


register_schema("train_schema", Config)
