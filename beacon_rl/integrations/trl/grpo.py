"""TRL's GRPO trainer, with an advantage for each turn of a tool-using conversation."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from trl.trainer.grpo_trainer import GRPOTrainer

from beacon_rl.credit.api import Estimator
from beacon_rl.errors import InputError
from beacon_rl.integrations.trl.calls import CallWatcher
from beacon_rl.integrations.trl.credit import TurnCredit
from beacon_rl.integrations.trl.flags import Flags
from beacon_rl.integrations.turns import Turns, Verifiers, tracker_for
from beacon_rl.progress import ToolSpec
from beacon_rl.train.lm.trainer import cutters
from beacon_rl.train.stalls import PATIENCE

Row = dict[str, Any]
_QUIET_BATCHES = 10  # with no milestone at all, before a warning


class BeaconGRPOTrainer(GRPOTrainer):
    """`GRPOTrainer` with milestone credit. It takes the same arguments, and `milestones`.

    A turn is one message of the model, and all its tokens get one advantage: TRL's own for the
    conversation, scaled as `scale_rewards` says, plus BEACON's term for the turn. Generation,
    tool calls, rewards and the loss remain TRL's.

    Args:
        *args: As for `GRPOTrainer`, which must be given `tools` or `environment_factory`.
        milestones: Named verifiers of a tool call, as `Controller` takes them; a function from a
            row of the dataset to such verifiers; the name of an attribute in which the
            environment reports milestones; or a list of attributes that each turn true once.
        estimator: A name in `beacon_rl.credit.ESTIMATORS`, or a function like them.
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
    max_completion_length: Any
    num_generations: Any
    _sync_tool_dicts: Any
    _async_tool_dicts: Any

    def __init__(
        self,
        *args: Any,
        milestones: Verifiers | Callable[[Row], Verifiers] | str | Sequence[str],
        estimator: str | Estimator = "beacon",
        credit: Mapping[str, Any] | None = None,
        cut_stalls: bool = False,
        cut_patience: int = PATIENCE,
        tool_specs: Mapping[str, ToolSpec] | None = None,
        **kwargs: Any,
    ) -> None:
        self._credit = TurnCredit(estimator, credit or {})
        self._attributes: str | Sequence[str] | None = None
        self._verifiers: Verifiers | Callable[[Row], Verifiers] = {}
        if isinstance(milestones, Sequence):
            if not all(isinstance(name, str) for name in milestones):
                raise InputError("verifiers need names: milestones={'name': verifier, ...}")
            self._attributes = milestones
        else:
            self._verifiers = milestones
            if not callable(milestones):
                tracker_for(milestones, {})  # a mistake is refused before a model is loaded
        self._new_cutter, self._tool_specs = cutters(cut_stalls, cut_patience), tool_specs
        self._batches = self._milestones_reached = 0
        super().__init__(*args, **kwargs)
        self._refuse_what_cannot_work()

    def _refuse_what_cannot_work(self) -> None:
        if not self.tools:
            raise InputError(
                "milestones are found in tool calls, so pass tools or environment_factory; for a "
                "rollout_func of your own, see beacon_rl.credit.token_advantages"
            )
        if self._attributes is not None and self.environment_factories is None:
            raise InputError("milestones names an attribute, but there is no environment_factory")
        if self.scale_rewards != "none" or self.multi_objective_aggregation != "sum_then_normalize":
            self._credit.refuse_scaling()
        if self.mask_truncated_completions:
            warnings.warn(
                "with mask_truncated_completions, TRL takes a conversation that hits the length "
                "limit out of the loss, and its milestone credit with it",
                stacklevel=3,
            )

    def _generate_and_score_completions(self, inputs: list[Row]) -> dict[str, Any]:
        self._rows = inputs
        batch = super()._generate_and_score_completions(inputs)
        training = self.model.training
        group_size = self.num_generations if training else self.num_generations_eval

        # A group may span processes, so each works out the credit of the whole batch.
        scaled = gather_object(batch["advantages"].tolist())
        played = gather_object(self._played)
        by_turn = self._credit.assign(played, self._rewards, scaled, group_size)

        by_token = np.zeros(batch["completion_ids"].shape)
        mine = by_turn[self.accelerator.process_index * len(inputs) :]
        for row, (mask, values) in enumerate(zip(self._masks, mine, strict=False)):
            by_token[row, : len(mask)] = values[np.cumsum(_starts(mask)) - 1] * mask
        batch["advantages"] = batch["advantages"].new_tensor(by_token)
        self._log_progress(played, training)
        return batch

    def _tool_call_loop(
        self, prompts: Any, prompt_ids: Any, completion_ids: Any, completions: Any, *rest: Any
    ) -> Any:
        self._completions = completions  # TRL extends these in place
        self._watchers, self._turns = [], []
        for index, row in enumerate(self._rows):
            flags = None
            if self._attributes is not None and self.environments:
                flags = Flags(self.environments[index], self._attributes)
            self._watchers.append(watcher := CallWatcher(flags))
            self._sync_tool_dicts[index] = watcher.watch(self._sync_tool_dicts[index])
            self._async_tool_dicts[index] = watcher.watch_async(self._async_tool_dicts[index])
            self._turns.append(Turns(tracker_for(self._verifiers, row, self._tool_specs)))
        self._cutter = self._new_cutter() if self.model.training else None
        self._was_cut = [False] * len(completions)

        result = super()._tool_call_loop(prompts, prompt_ids, completion_ids, completions, *rest)

        self._masks = [np.array(mask, dtype=bool) for mask in result[0]]
        for turns, mask in zip(self._turns, self._masks, strict=True):
            if len(turns.progress) < _starts(mask).sum():
                turns.add([])  # the last message, which ran no call
        self._played = [(turns.progress, turns.states[:-1]) for turns in self._turns]
        return result

    def _get_tool_suffix_ids(self, tool_messages: Any) -> Any:
        """TRL calls this once for each turn whose tools have run, before its length check."""
        row = next(i for i, said in enumerate(self._completions) if said[-1] is tool_messages[-1])
        progress = self._turns[row].add(self._watchers[row].take(tool_messages))
        place = self.accelerator.process_index * len(self._turns) + row
        said = [message.get("content") for message in tool_messages]
        if self._cutter and self._cutter.ends(place // self.num_generations, row, progress, said):
            self._was_cut[row] = True
            return [0] * (self.max_completion_length + 1)  # TRL ends a conversation that overflows
        return super()._get_tool_suffix_ids(tool_messages)

    def _calculate_rewards(self, *args: Any) -> Any:
        by_function = super()._calculate_rewards(*args)
        total = (by_function * self.reward_weights.to(by_function.device)).nansum(dim=1)
        self._rewards = total.masked_fill(by_function.isnan().all(dim=1), torch.nan).tolist()
        return by_function

    def _compute_loss(self, model: Any, inputs: dict[str, Any]) -> Any:
        width = inputs["completion_ids"].shape[1]  # TRL trims each pass to its longest row
        return super()._compute_loss(
            model, inputs | {"advantages": inputs["advantages"][:, :width]}
        )

    def _send_telemetry(self) -> None:
        """Send none."""

    def _log_progress(self, played: Sequence[Any], training: bool) -> None:
        reached = [sum(len(turn.milestones) for turn in progress) for progress, _ in played]
        metrics = self._metrics["train" if training else "eval"]
        metrics["beacon/milestones"].append(np.mean(reached).item())
        metrics["beacon/turns"].append(np.mean([len(progress) for progress, _ in played]).item())
        metrics["beacon/cut"].append(np.mean(gather_object(self._was_cut)).item())
        self._milestones_reached += sum(reached)
        self._batches += 1
        if self._batches == _QUIET_BATCHES and not self._milestones_reached:
            warnings.warn(
                f"no milestone was reached in {_QUIET_BATCHES} batches, so this is plain GRPO so "
                "far; check `milestones`",
                stacklevel=1,
            )


def _starts(mask: np.ndarray) -> np.ndarray:
    """Flags the first token of each turn."""
    return np.asarray(np.diff(mask.astype(int), prepend=0) == 1)
