"""The middleware for `create_agent`."""

import asyncio
import time
from typing import Annotated, Any, NotRequired, Unpack

from langchain.agents.middleware import AgentMiddleware, AgentState, hook_config
from langchain.agents.middleware.types import OmitFromInput, PrivateStateAttr
from langchain_core.messages import ToolCall, ToolMessage
from langgraph.managed.is_last_step import RemainingStepsManager
from langgraph.types import interrupt

from beacon_rl.integrations.langchain.guard import (
    GraphGuard,
    GuardOptions,
    Stall,
    Update,
    Visit,
    last_turn,
)
from beacon_rl.runtime import Ending, Level, Settings, Verdict

_SHORTEST_ROUND = 4  # before_model, model, after_model, tools


class GuardedState(AgentState[Any]):
    stall: NotRequired[Annotated[Stall, OmitFromInput]]
    stall_state: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    remaining_steps: NotRequired[Annotated[int, PrivateStateAttr, RemainingStepsManager]]


class StallMiddleware(AgentMiddleware[GuardedState, Any, Any]):
    """Put it first in the list. The result's `stall` key says how the run ended."""

    state_schema = GuardedState

    def __init__(self, settings: Settings | None = None, **options: Unpack[GuardOptions]) -> None:
        super().__init__()
        self._guard = GraphGuard(settings, options)
        self._has_checks = bool(options.get("checks"))

    def before_agent(self, state: GuardedState, runtime: Any) -> Update:
        return self._guard.visit(state).start()

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: GuardedState, runtime: Any) -> Update:
        visit = self._guard.visit(state)
        return _finish(visit, visit.act(visit.decide(visit.judge_results(), _SHORTEST_ROUND)))

    @hook_config(can_jump_to=["end", "model"])
    def after_model(self, state: GuardedState, runtime: Any) -> Update:
        update, back_off = self._review_reply(state)
        time.sleep(back_off)
        return update

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: GuardedState, runtime: Any) -> Update:
        """A `return_direct` tool ends the run with no model turn, so its result is the answer."""
        visit = self._guard.visit(state)
        if not visit.judge_results() or state["stall"]["level"] == Level.STOP:
            return {}
        results = last_turn(state["messages"])[1][::-1]
        update = self._review_answer(visit, state, "\n".join(each.text for each in results), 0)
        if update.get("jump_to") == "end":  # this is the end
            del update["jump_to"]
        return update

    # The controller and the users' checks are synchronous, so they run off the event loop.
    async def abefore_agent(self, state: GuardedState, runtime: Any) -> Update:
        return await asyncio.to_thread(self.before_agent, state, runtime)

    @hook_config(can_jump_to=["end"])
    async def abefore_model(self, state: GuardedState, runtime: Any) -> Update:
        return await asyncio.to_thread(self.before_model, state, runtime)

    @hook_config(can_jump_to=["end", "model"])
    async def aafter_model(self, state: GuardedState, runtime: Any) -> Update:
        update, back_off = await asyncio.to_thread(self._review_reply, state)
        await asyncio.sleep(back_off)
        return update

    @hook_config(can_jump_to=["model"])
    async def aafter_agent(self, state: GuardedState, runtime: Any) -> Update:
        return await asyncio.to_thread(self.after_agent, state, runtime)

    def _review_reply(self, state: GuardedState) -> tuple[Update, float]:
        """The update, and the seconds to wait before the reply's calls may run."""
        visit = self._guard.visit(state)
        reply, results = last_turn(state["messages"])
        if reply is None:
            return {}, 0.0
        answered = {result.tool_call_id for result in results}
        pending = [call for call in reply.tool_calls if call["id"] not in answered]
        structured = state.get("structured_response")
        tokens = reply.usage_metadata["total_tokens"] if reply.usage_metadata else 0
        if not reply.tool_calls or (not pending and structured is not None):
            return self._review_answer(visit, state, reply.text, tokens), 0.0

        visit.controller.spend(tokens)
        back_off = 0.0
        for call in pending:
            verdict = visit.controller.before(call["name"], call["args"])
            back_off = max(back_off, verdict.retry_after or 0.0)
            if verdict.level is Level.ASK and visit.resumable:
                _ask_approval(visit, verdict, call)
            elif verdict.halts:
                # Providers refuse a history in which a call has no result.
                visit.messages = [_not_run(each, verdict.reason) for each in pending]
                return _finish(visit, visit.give_up(verdict)), 0.0
        return _finish(visit, None), back_off

    def _review_answer(self, visit: Visit, state: GuardedState, text: str, tokens: int) -> Update:
        """Without checks any answer stands: "the tests fail" may be just what was asked for."""
        controller, structured = visit.controller, state.get("structured_response")
        verdict = controller.claim_done(text if structured is None else str(structured))
        if verdict.missing and (not self._has_checks or controller.settings.observe_only):
            reason = f"the agent has answered, without {', '.join(verdict.missing)}"
            verdict = controller.stop(Ending.UNVERIFIED, reason)
        if verdict.would is Level.STOP:  # not saved: other middleware may send the model back
            return {"stall": visit.describe(verdict)}
        controller.spend(tokens)
        withdrawn = {} if structured is None else {"structured_response": None}
        return {"jump_to": "model"} | withdrawn | _finish(visit, visit.act(verdict))


def _finish(visit: Visit, verdict: Verdict | None) -> Update:
    update = visit.update(verdict) | {"messages": visit.conversation(verdict)}
    return update | {"jump_to": "end"} if verdict and verdict.level is Level.STOP else update


def _ask_approval(visit: Visit, verdict: Verdict, call: ToolCall) -> None:
    """Only `True` approves. Any other answer goes to the model as the reason for refusing."""
    answer = interrupt({**visit.describe(verdict), "tool": call["name"], "arguments": call["args"]})
    if answer is not True:
        reason = "the user refused it" + (f", and said: {answer}" if answer else "")
        visit.messages.append(_not_run(call, reason))


def _not_run(call: ToolCall, reason: str) -> ToolMessage:
    text = f"This call was not run: {reason}"
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")
