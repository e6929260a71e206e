"""TRL's GRPO trainer, with an advantage for each turn of a tool-using conversation."""

import json
import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from trl.trainer.grpo_trainer import GRPOTrainer

from beacon_envs.checks import (
    Attributes,
    MilestoneAttributes,
    RowVerifiers,
    Success,
    split_milestones,
    succeeded,
    verifiers_for,
)
from beacon_rl.credit import Estimator, steps_of
from beacon_rl.credit.segmentation import AnySegmentation
from beacon_rl.credit.steps import Floats
from beacon_rl.errors import InputError
from beacon_rl.integrations.trl.conversation import WatchedConversation
from beacon_rl.integrations.turns import credit_of, passes
from beacon_rl.progress import Episode, Progress, ToolSpec
from beacon_rl.train.run_folder import check_format
from beacon_rl.train.stalls import PATIENCE, StallCutter

Row = dict[str, Any]
_RULE_FILE, _RULE_FORMAT = "beacon_rule.json", 1  # in a checkpoint: what the rule has learned
_QUIET_BATCHES = 10  # with no milestone at all, before a warning
_MOST_RATES = 100  # of milestones that are logged by name
_NO_TOOL_CALLS = (
    "TRL cannot write or read tool calls with this model's chat template. Choose a model that was "
    "trained to call tools, such as Qwen/Qwen3-0.6B. Or, if this model's messages end in "
    "<|im_end|>, set tokenizer.chat_template = trl.chat_template_utils.qwen3_chat_template, "
    "fine-tune it on some calls, and pass processing_class=tokenizer. A model without tool calls "
    "can also play a text environment with `beacon-rl train-lm`."
)


class BeaconGRPOTrainer(GRPOTrainer):
    """`GRPOTrainer` with milestone credit. It takes the same arguments, and `milestones`.

    A turn is one message of the model, and all its tokens get one advantage. The estimator sees
    the rewards scaled as `scale_rewards` says, so BEACON's is TRL's own for the conversation plus a
    term for the turn. Generation, tool calls, rewards and the loss remain TRL's.

    Args:
        *args: As for `GRPOTrainer`, which must be given `tools` or `environment_factory`.
        milestones: Named verifiers of a tool call, as `Controller` takes them; a function from a
            row of the dataset to such verifiers; the name of an attribute in which the
            environment reports milestones; or a list of attributes that each turn true once.
        success: What a win is: the name of an attribute or a method of the environment, a
            function of the environment, or the least total reward. A win ends a segment.
        estimator: A name in `beacon_rl.credit.ESTIMATORS`, a function like them, or its path.
        segmentation: Where to cut, if not at the milestones: a rule's name or path, a dict such
            as `{"name": "fixed", "every": 3}`, or your own function or `Rule`.
        credit: Settings of `beacon_rl.credit.advantages`, such as `gamma` and `weight`. Here
            `milestone_reward` is 1 by default, which suits rewards from 0 to 1.
        cut_stalls: End a training conversation once it has stalled. It keeps its credit.
        cut_patience: The stale turns allowed, beyond what another attempt at the task needed.
        tool_specs: Descriptions of tools, as `Controller(tools=...)` takes them.
        **kwargs: As for `GRPOTrainer`.
    """

    # The base class types these too loosely to use.
    args: Any
    model: Any
    environments: Any
    max_completion_length: Any
    num_generations: Any
    _sync_tool_dicts: Any
    _async_tool_dicts: Any

    def __init__(
        self,
        *args: Any,
        milestones: RowVerifiers | Attributes | None = None,
        success: Success | float | None = None,
        estimator: str | Estimator = "beacon",
        segmentation: AnySegmentation | None = None,
        credit: Mapping[str, Any] | None = None,
        cut_stalls: bool = False,
        cut_patience: int = PATIENCE,
        tool_specs: Mapping[str, ToolSpec] | None = None,
        **kwargs: Any,
    ) -> None:
        self._credit, self._success = credit_of(estimator, segmentation, credit or {}), success
        self._attributes, self._verifiers = split_milestones(milestones or {})
        if cut_patience != PATIENCE and not cut_stalls:
            raise InputError("cut_patience has no effect without cut_stalls=True")
        StallCutter(cut_patience)  # refuses a bad value before a model is loaded
        self._patience, self._tool_specs = cut_patience if cut_stalls else None, tool_specs
        self._ended: list[list[int]] = []  # the tokens of the conversations that were just cut
        self._rate_names: set[str] = set()
        self._batches, self._any_reached = 0, False
        try:
            super().__init__(*args, **kwargs)
        except ValueError as error:
            if "support tool calling" in str(error) or "response schema" in str(error):
                raise InputError(f"{_NO_TOOL_CALLS}\nTRL said: {error}") from None
            raise
        self._tool_names = {tool.__name__ for tool in self.tools}
        self._refuse_what_cannot_work()

    def _refuse_what_cannot_work(self) -> None:
        if not self.tools:
            raise InputError(
                "milestones are found in tool calls, so pass tools or environment_factory; for a "
                "rollout_func of your own, see beacon_rl.credit.token_advantages"
            )
        if not callable(self._verifiers):
            verifiers_for(self._verifiers, {}, self._tool_names)
        if self._attributes is not None and self.environment_factories is None:
            raise InputError("milestones names an attribute, but there is no environment_factory")
        of_environment = isinstance(self._success, str) or callable(self._success)
        if isinstance(self._success, bool) or not (
            self.environment_factories if of_environment else isinstance(self._success, Real | None)
        ):
            raise InputError(
                "success must be the least reward of a win or, with an environment_factory, the "
                "name of an attribute or a function of the environment"
            )
        if self.mask_truncated_completions:
            warnings.warn(
                "with mask_truncated_completions, TRL takes a conversation that hits the length "
                "limit out of the loss, and its milestone credit with it",
                stacklevel=3,
            )

    def _generate_and_score_completions(self, inputs: list[Row]) -> dict[str, Any]:
        self._rows = inputs
        batch = super()._generate_and_score_completions(inputs)
        by_turn = self._turn_advantages(gather_object(batch["advantages"].tolist()))
        by_token = np.zeros(batch["completion_ids"].shape)
        mine = by_turn[self.accelerator.process_index * len(inputs) :]
        for row, (mask, values) in enumerate(zip(self._masks, mine, strict=False)):
            by_token[row, : len(mask)] = values[np.cumsum(_starts(mask)) - 1] * mask
        batch["advantages"] = batch["advantages"].new_tensor(by_token)
        self._log_progress()
        return batch

    def _turn_advantages(self, scaled: list[float]) -> list[Floats]:
        """For each conversation of every process, since a group may span processes.

        `scaled` has TRL's advantage of each.
        """
        size = self.num_generations if self.model.training else self.num_generations_eval
        played = gather_object([(each.steps, each.progress) for each in self._conversations])
        rewards, wins = _rescaled(self._rewards, scaled, size), self._wins()
        episodes = []
        for row, (calls, _) in enumerate(played):
            # Stated as the total of the steps' rewards, 1 and 0 are not taken for mere flags.
            paid = (*calls[:-1], replace(calls[-1], reward=rewards[row]))
            episodes.append(
                Episode(str(row), str(row // size), wins[row], paid, reward=rewards[row])
            )
        steps = steps_of(episodes, [progress for _, progress in played], by_turn=True)
        # Every process must draw alike, and a rule must not learn from an evaluation.
        rng = np.random.default_rng([self.args.seed, self.state.global_step, self._step])
        credit = self._credit if self.model.training else deepcopy(self._credit)
        return np.split(credit.assign(steps, rng, episodes), steps.first_row[1:])

    def _wins(self) -> list[bool | None]:
        if (success := self._success) is None:
            return [None] * len(self._rewards)
        if isinstance(success, str) or callable(success):
            return list(gather_object([succeeded(success, env) for env in self.environments]))
        return [None if each is None else passes(each, success) for each in self._rewards]

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        if self.args.should_save:
            state = json.dumps({"format": _RULE_FORMAT, "rule": self._credit.rule.state_dict()})
            for name, text in (self._credit.rule.files() | {_RULE_FILE: state}).items():
                Path(output_dir, name).write_text(text, encoding="utf-8")

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint and (path := Path(checkpoint, _RULE_FILE)).exists():
            state = json.loads(path.read_bytes())
            check_format(state, path, _RULE_FORMAT)
            self._credit.load_state_dict(state)

    def _tool_call_loop(
        self, prompts: Any, prompt_ids: Any, completion_ids: Any, completions: Any, *rest: Any
    ) -> Any:
        # TRL updates these lists in place.
        self._prompt_ids, self._completion_ids = prompt_ids, completion_ids
        self._completions = completions
        self._conversations = [self._watch(index, row) for index, row in enumerate(self._rows)]
        cuts = self.model.training and self._patience is not None
        self._cutter = StallCutter(self._patience or PATIENCE) if cuts else None

        result = super()._tool_call_loop(prompts, prompt_ids, completion_ids, completions, *rest)

        self._ended = []
        self._masks = [np.array(mask, dtype=bool) for mask in result[0]]
        for each, mask, said in zip(self._conversations, self._masks, completions, strict=True):
            if each.turns < _starts(mask).sum():
                each.end_turn([])  # the last message, which ran no call
            while each.cut and said[-1]["role"] == "tool":  # the model never saw these
                said.pop()
        return result

    def _watch(self, index: int, row: Row) -> WatchedConversation:
        attributes = None
        if self._attributes is not None and self.environments:
            attributes = MilestoneAttributes(self.environments[index], self._attributes)
        verifiers = verifiers_for(self._verifiers, row, self._tool_names)
        watched = WatchedConversation(verifiers, attributes, self._tool_specs)
        self._sync_tool_dicts[index] = watched.watch(self._sync_tool_dicts[index])
        self._async_tool_dicts[index] = watched.watch_async(self._async_tool_dicts[index])
        return watched

    def _get_tool_suffix_ids(self, tool_messages: Any) -> Any:
        """TRL calls this once for each turn whose tools have run, before its length check."""
        row = next(i for i, said in enumerate(self._completions) if said[-1] is tool_messages[-1])
        progress = self._conversations[row].end_turn(tool_messages)
        if not self._credit.sees_flags:  # the milestones would leak past the rule
            progress = Progress(progress.fresh)
        place = self.accelerator.process_index * len(self._rows) + row
        said = [message.get("content") for message in tool_messages]
        if self._cutter and self._cutter.ends(place // self.num_generations, row, progress, said):
            self._conversations[row].cut = True
            self._ended.append(self._prompt_ids[row] + self._completion_ids[row])
            return []
        return super()._get_tool_suffix_ids(tool_messages)

    def _generate_single_turn(self, prompt_ids: Any, images: Any, *args: Any, **kwargs: Any) -> Any:
        """A conversation that was cut gets an empty reply, which calls no tool and so ends it."""
        ended, self._ended = self._ended, []
        live = [row for row, ids in enumerate(prompt_ids) if ids not in ended]
        generated: Any = [], None, None
        if live or self.use_vllm:  # vLLM waits for every process, even one with nothing to ask
            asked = [prompt_ids[row] for row in live], images and [images[row] for row in live]
            generated = super()._generate_single_turn(*asked, *args, **kwargs)

        def for_every_row(column: Any) -> Any:
            found = dict(zip(live, column, strict=True))
            return [found.get(row, []) for row in range(len(prompt_ids))]

        return tuple(None if c is None and live else for_every_row(c or []) for c in generated)

    def _calculate_rewards(self, *args: Any) -> Any:
        by_function = super()._calculate_rewards(*args)
        totals = (by_function * self.reward_weights.to(by_function.device)).nansum(dim=1).tolist()
        unscored = torch.isnan(by_function).all(dim=1).tolist()
        self._rewards = [None if no else total for total, no in zip(totals, unscored, strict=True)]
        return by_function

    def _compute_loss(self, model: Any, inputs: dict[str, Any]) -> Any:
        width = inputs["completion_ids"].shape[1]  # TRL trims each pass to its longest row
        return super()._compute_loss(
            model, inputs | {"advantages": inputs["advantages"][:, :width]}
        )

    def _send_telemetry(self) -> None:
        """Send none."""

    def _log_progress(self) -> None:
        metrics = self._metrics["train" if self.model.training else "eval"]
        counts = gather_object([(c.milestones, c.turns, c.cut) for c in self._conversations])
        for name, mean in zip(("milestones", "turns", "cut"), np.mean(counts, 0), strict=True):
            metrics[f"beacon/{name}"].append(mean.item())
        self._log_rates(metrics)
        for name, value in self._credit.metrics().items() if self.model.training else ():
            metrics[name].append(value)
        self._any_reached |= bool(metrics["beacon/milestones"][-1])
        self._batches += 1
        if self._batches == 1 and not metrics["tools/call_frequency"][-1]:
            warnings.warn(
                "no reply in the first batch held a tool call that TRL could parse, so no "
                "milestone can be reached. Read the replies with log_completions=True. The model "
                "may need fine-tuning on calls first, or a higher max_completion_length",
                stacklevel=1,
            )
        if self._batches == _QUIET_BATCHES and self._credit.sees_flags and not self._any_reached:
            warnings.warn(
                f"no milestone was reached in {_QUIET_BATCHES} batches, so only outcomes have been "
                "credited; check `milestones`",
                stacklevel=1,
            )

    def _log_rates(self, metrics: Any) -> None:
        """A verifier's rate is among the conversations that have it. An environment's names are
        known only once they are reached, so their rates are among all."""
        batch = gather_object([each.reached for each in self._conversations])
        new = sorted({name for reached in batch for name in reached} - self._rate_names)
        if len(new) > (room := _MOST_RATES - len(self._rate_names)):
            warnings.warn(f"only the first {_MOST_RATES} milestones have a rate", stacklevel=1)
        self._rate_names.update(new[:room])
        for name in sorted(self._rate_names):
            having = [each for each in batch if name in each or self._attributes is not None]
            if having:
                metrics[f"beacon/reached/{name}"] += [int(each.get(name, 0)) for each in having]


def _rescaled(rewards: list[float | None], scaled: list[float], size: int) -> list[float | None]:
    """Rewards whose gaps within a group are those of TRL's advantages. The lowest stays as it is,
    since the advantages are centred, and an estimator that discounts needs a true zero."""
    raw = np.ma.masked_invalid(np.array(rewards, dtype=float)).reshape(-1, size)
    gaps: Any = np.ma.array(scaled, mask=raw.mask.ravel()).reshape(-1, size)
    lowest = raw.min(axis=1, keepdims=True)
    return list((gaps - gaps.min(axis=1, keepdims=True) + lowest).ravel().tolist())


def _starts(mask: np.ndarray) -> np.ndarray:
    """Flags the first token of each turn."""
    return np.asarray(np.diff(mask.astype(int), prepend=0) == 1)
