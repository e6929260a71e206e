"""The agent-loop side: each turn's milestone is found here, and sent on to the estimator."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from verl.experimental.agent_loop.agent_loop import AgentLoopOutput, register
from verl.experimental.agent_loop.tool_agent_loop import ToolAgentLoop

from beacon_rl.errors import InputError
from beacon_rl.integrations.turns import Turns, Verifiers, tracker_for
from beacon_rl.integrations.verl import marks
from beacon_rl.integrations.verl.estimator import check_algorithm
from beacon_rl.progress import Step, ToolEvent

# verl reports a failed call only by its wording.
_FAILURES = ("Unknown function '", "Invalid JSON in arguments for '", "Error executing tool '")


class _MarkedOutput(AgentLoopOutput):  # type: ignore[misc]
    def as_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = super().as_dict()
        if "rm_scores" in fields:
            flags = self.extra_fields["turn_milestones"]
            fields["rm_scores"] = marks.mark(fields["rm_scores"], fields["response_mask"], flags)
        return fields


def with_milestones(output: AgentLoopOutput, milestones: Sequence[bool]) -> AgentLoopOutput:
    """The output of an agent loop of your own, made ready for `adv_estimator=beacon`.

    Args:
        output: The whole conversation. A turn is a run of ones in its `response_mask`.
        milestones: Whether each turn reached a milestone. Reward functions can read them as
            `extra_info["turn_milestones"]`.
    """
    if len(milestones) != (turns := _count_turns(output)):
        raise InputError(f"response_mask has {turns} turns, and milestones {len(milestones)} flags")
    fields = {name: getattr(output, name) for name in output.model_fields_set}
    fields["extra_fields"] = output.extra_fields | {"turn_milestones": list(map(bool, milestones))}
    return _MarkedOutput(**fields)


class BeaconToolAgentLoop(ToolAgentLoop):  # type: ignore[misc]
    """verl's `tool_agent`, which also notes the turns that reach a milestone.

    A tool reports one with the key `milestone` (true, or a name) or `score` in the dict of metrics
    that it returns. Test runs in which more tests pass count too, as for the controller.

    Args:
        *args: As for `ToolAgentLoop`.
        milestones: Named verifiers of a tool call, or a function from the row of the dataset to
            such verifiers. Give it in the file that `agent_loop_config_path` names.
        **kwargs: As for `ToolAgentLoop`.
    """

    def __init__(
        self,
        *args: Any,
        milestones: Verifiers | Callable[[Mapping[str, Any]], Verifiers] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        if self.config.algorithm.adv_estimator == "beacon":
            check_algorithm(self.config.algorithm)
            if not self.config.trainer.use_v1:
                raise InputError("adv_estimator=beacon needs trainer.use_v1=true")
        self._milestones = milestones or {}
        self._steps: dict[int, Step] = {}  # by the id of the call, for they end in any order

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> AgentLoopOutput:
        """Play one conversation. verl makes a new loop for each."""
        self._turns = Turns(tracker_for(self._milestones, row))
        output = await super().run(sampling_params, **row)
        flags = [bool(turn.milestones) for turn in self._turns.progress]
        return with_milestones(output, [*flags, False][: _count_turns(output)])

    async def _handle_processing_tools_state(self, agent_data: Any) -> Any:
        state = await super()._handle_processing_tools_state(agent_data)
        calls = agent_data.tool_calls[: self.max_parallel_calls]
        self._turns.add([self._steps.pop(id(call)) for call in calls])
        return state

    async def _call_tool(self, tool_call: Any, *args: Any) -> Any:
        response, reward, stated = await super()._call_tool(tool_call, *args)
        text, stated = response.text or "", stated or {}
        failed = text.startswith(_FAILURES)
        try:
            arguments = json.loads(tool_call.arguments)
        except ValueError:
            arguments = {"input": tool_call.arguments}
        event = ToolEvent(tool_call.name, arguments, text, failed or None)
        self._steps[id(tool_call)] = Step(
            event, milestone=stated.get("milestone"), score=stated.get("score")
        )
        return response, reward, stated


def _count_turns(output: AgentLoopOutput) -> int:
    return len(marks.first_tokens(torch.tensor(output.response_mask)))


register("beacon_tool_agent")(BeaconToolAgentLoop)
