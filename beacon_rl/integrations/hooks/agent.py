"""One event of one agent: from the host's calls to the controller, and from verdicts to answers."""

from __future__ import annotations

import time
from functools import cached_property

from beacon_rl.integrations.hooks import transcript
from beacon_rl.integrations.hooks.host import HookAnswer, Host, Json, ModelTurn, ReportedCall
from beacon_rl.integrations.hooks.store import BATCH, UNKNOWN, SessionFile, write_report
from beacon_rl.notices import HOW_TO_ANSWER, answer_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from beacon_rl.runtime import Controller, Profile, Settings, ToolEvent, ToolSpec, Verdict

    ControllerOptions = tuple[Settings, Profile | None, dict[str, ToolSpec]]
    LoadOptions = Callable[[], ControllerOptions]

_DENIED_TURNS_BEFORE_STOP = 3
_ROUNDS_BEFORE_WARNING = 5  # transcripts are written a little late
_LOG_WAIT_SECONDS = 1
_MAX_KEYS = 500
_WIDEST_TURN = 30  # calls, where nothing shows the turns
# Each line of our own starts with the mark by which `scan` tells it from a person's.
_PAUSED = (
    "[beacon-rl] Tool calls are paused, because this work is not making progress. Do not call "
    "more tools. Say what is done and what is in the way, and ask how to go on."
)
_LAST_WORD = (
    "[beacon-rl] This run is stopped, and no more tool calls will run. Your next message is its "
    "result: say that the work is unfinished, and repeat this report in full."
)
_NEEDS_APPROVAL = "[beacon-rl] The guard's config says that this call needs a person's approval."


class GuardedAgent:
    """The main agent or one subagent, for the length of one event."""

    def __init__(
        self, host: Host, session: SessionFile, payload: Json, load_options: LoadOptions
    ) -> None:
        self.host, self.session, self.payload = host, session, payload
        self._load_options = load_options
        self.id = str(payload.get("agent_id") or "")
        self.transcript = host.transcript(payload)
        self.answer = HookAnswer()
        self.notes = session.load_notes(self.id)
        self._observed: list[ToolEvent] = []
        self._news: Verdict | None = None
        self._said: dict[int, str] = {}  # what the model wrote, by turn

    def handle(self, kind: str) -> None:
        before, placed = repr(vars(self.notes)), self.notes.turn != UNKNOWN
        getattr(self, f"on_{kind}")()
        judged = "controller" in vars(self)
        if kind == "before" and placed and not judged:
            return  # it only read the transcript, as the next event will again
        if judged or repr(vars(self.notes)) != before:
            self.session.save_notes(self.id, self.notes)
        if judged:
            self.session.save_state(self.id, self.controller.state())

    @cached_property
    def _options(self) -> ControllerOptions:
        return self._load_options()

    @property
    def settings(self) -> Settings:
        return self._options[0]

    @cached_property
    def controller(self) -> Controller:
        from dataclasses import replace

        from beacon_rl.runtime import Controller

        settings, profile, tools = self._options
        acting = replace(settings, observe_only=False)
        controller = Controller(acting, tools=tools, profile=profile, history=self._history)
        try:
            if (state := self.session.load_state(self.id)) is not None:
                controller.restore(state)
        except ValueError as error:
            self.answer.to_user.append(f"beacon-rl starts counting again: {error}")
            self.notes.forget_halt()
        if self.notes.prompted:
            self.notes.prompted = False
            controller.new_prompt()
        return controller

    def gate(self) -> None:
        """Put a call that needs approval to the user, or deny it where the host cannot ask."""
        from beacon_rl.progress.tools import spec_for
        from beacon_rl.runtime.message_content import as_arguments

        tool = str(self.payload["tool_name"])
        arguments = as_arguments(self.payload.get("tool_input"))
        names = tool, self.host.logged_names.get(tool, tool)
        gated = any(spec_for(self._options[2], name, arguments).gates(arguments) for name in names)
        if not gated or self.settings.observe_only or self.answer.denial:
            return
        if self.host.can_ask_approval(self.payload):
            self.answer.question = _NEEDS_APPROVAL
        else:
            self.answer.denial = f"{_NEEDS_APPROVAL} Ask the user to make the call themselves."

    def on_before(self) -> None:
        notes, tool = self.notes, str(self.payload["tool_name"])
        if not (self.host.judges_before_calls or notes.report):
            return
        turn = self._own_turn(self._catch_up())
        if self._news:  # the model made this turn's calls before it could read the news
            notes.judged_turn = turn
            self._announce()
        if not notes.report or self.settings.observe_only or self._is_way_out(tool):
            return
        from beacon_rl.runtime import Ending

        new_turn = turn == UNKNOWN or turn != notes.denied_turn
        notes.denials += new_turn
        notes.denied_turn = turn
        had_last_word = notes.stopped and new_turn
        verdict = self.controller.before(tool)
        if notes.denials > _DENIED_TURNS_BEFORE_STOP:
            reason = "the agent kept calling tools after it was told to ask for help"
            verdict = self.controller.stop(Ending.STALLED, reason)
        if verdict.level == "stop":
            self._halt(verdict, had_last_word)
        if notes.report:
            order = _LAST_WORD if notes.stopped and self._stops_silently else _PAUSED
            self.answer.denial = f"{order}\n\n{notes.report}"
            self.answer.to_model.clear()

    def on_after(self) -> None:
        notes = self.notes
        if notes.batched and self.payload["tool_name"] != self.host.question_tool:
            if "error" in self.payload:
                notes.failed = [*notes.failed, str(self.payload.get("tool_use_id"))][-_MAX_KEYS:]
            return
        latest = self._wait_for_turn()
        for call in self.host.calls(self.payload, latest):
            self._judge(call, self._own_turn(latest))
            notes.counted = [*notes.counted, call.key][-_MAX_KEYS:]
        if self._news and self._news.level == "stop":  # the rest of its turn is no answer to it
            notes.denied_turn = self._own_turn(latest)
        self._finish_round()

    def on_batch(self) -> None:
        notes, calls = self.notes, self.host.calls(self.payload, None)
        if self.settings.max_tokens or self.controller.awaits_answer:
            latest = self._wait_for_turn()
            if latest and self.host.is_in_turn(self.payload, latest):
                self._said[BATCH] = latest.text
        else:
            self._skip_transcript()
        for call in calls:
            call.is_error = call.key in notes.failed or call.is_error
        begun = any(call.key in notes.counted for call in calls)
        notes.judged_turn = BATCH if begun else UNKNOWN
        self._judge_uncounted(calls, BATCH)
        if notes.stopped and notes.denied_turn == BATCH:  # the denials have said so
            self._news = None
        notes.batched, notes.failed = True, []
        notes.denied_turn = notes.halted_turn = UNKNOWN
        notes.counted = [call.key for call in calls]  # the hook may be in two settings files
        self._finish_round()

    def on_prompt(self) -> None:
        notes = self.notes
        if not self.host.is_from_person(self.payload):
            if self.host.is_wake_up(self.payload) and not notes.report:
                self.controller.wake_up()
            self._hear_from_subagents()
            return
        if notes.stopped:  # only the user saw why
            self._tell_model(f"[beacon-rl] The previous turn was stopped.\n{self._report()}")
        self.session.free_subagents()
        self._start_afresh()
        self._skip_transcript()
        notes.counted = []

    def on_compacting(self) -> None:
        """This event's answer can't reach the model, so the next one that can will."""
        self.notes.memory_due = True

    def on_compacted(self) -> None:
        if self.payload.get("source") == "compact":
            self._give_memory()

    def on_end(self) -> None:
        if self.host.stops_silently() and self.notes.blocked:
            self.answer.error = f"beacon-rl: {self.notes.report}"

    def _catch_up(self) -> ModelTurn | None:
        """Take the tokens, and any calls that fired no event, from the transcript's new turns."""
        notes = self.notes
        if notes.turn > transcript.size(self.transcript):
            self._skip_transcript()
        position = notes.turn
        turns = self.host.turns(transcript.records_from(self.transcript, max(position, 0)))
        for turn in turns:
            notes.tokens_due += turn.tokens - (notes.turn_tokens if turn.start == position else 0)
            notes.memory_due |= turn.after_compaction
            self._said[turn.start] = turn.text
            notes.turn, notes.turn_tokens = turn.start, turn.tokens
            # With no known position, the earlier turns may belong to earlier prompts.
            if turn is not turns[-1] and position != UNKNOWN and not self.host.reports_every_call:
                answered = [call for call in turn.calls.values() if call.result is not None]
                self._judge_uncounted(answered, turn.start)
                notes.counted = []
        return turns[-1] if turns else None

    def _wait_for_turn(self) -> ModelTurn | None:
        """A quick call can end before its turn is logged, with the tokens and any answer in it."""
        latest, deadline = self._catch_up(), time.monotonic() + _LOG_WAIT_SECONDS
        main_log = self.host.transcript(self.payload | {"agent_id": None})
        notes, host = self.notes, self.host
        usage = self.settings.max_tokens and notes.rounds_without_usage < _ROUNDS_BEFORE_WARNING
        waits = host.logs_late and (usage or self.controller.awaits_answer)
        while waits and transcript.size(main_log) and time.monotonic() < deadline:
            if latest and (latest.tokens or not usage) and host.is_in_turn(self.payload, latest):
                break
            time.sleep(0.01)
            latest = self._catch_up()
        return latest

    def _skip_transcript(self) -> None:
        notes = self.notes
        notes.turn, notes.turn_tokens, notes.tokens_due = transcript.size(self.transcript), 0, 0

    def _own_turn(self, latest: ModelTurn | None) -> int:
        if self.notes.batched:
            return BATCH
        return latest.start if latest and self.host.is_in_turn(self.payload, latest) else UNKNOWN

    def _judge_uncounted(self, calls: list[ReportedCall], turn: int) -> None:
        for call in calls:
            if call.key in self.notes.counted:
                self.notes.counted.remove(call.key)
            else:
                self._judge(call, turn)

    def _judge(self, call: ReportedCall, turn: int) -> None:
        from beacon_rl.progress import Step, ToolEvent
        from beacon_rl.runtime.message_content import as_arguments

        notes, result = self.notes, self.host.text(call)
        if call.tool == self.host.question_tool and self.host.is_answered(call):
            self._start_afresh()
        if self._is_way_out(call.tool) or _PAUSED in result or _LAST_WORD in result:
            return
        call.is_error = _NEEDS_APPROVAL in result or call.is_error
        event = ToolEvent(call.tool, as_arguments(call.arguments), result, call.is_error)
        same_turn = self._presume_turn(event) if turn == UNKNOWN else turn == notes.judged_turn
        same_turn |= self._news is not None  # no turn can answer a warning that is undelivered
        if turn != notes.judged_turn and not (self._news or notes.report):
            self._hear(self._said.get(turn, ""))
        step = Step(event, tokens=notes.tokens_due, same_turn=same_turn)
        notes.judged_turn, notes.tokens_due = turn, 0
        self._observed.append(event)
        verdict = self.controller.observe_step(step)
        progress = (verdict.fresh or verdict.milestones) and not call.is_error
        if verdict.halts and not notes.report:
            notes.halted_turn = turn
        if verdict.escalated or verdict.halts:
            self._news = verdict
        elif progress and turn == notes.halted_turn and not notes.denials:
            notes.forget_halt()  # the call was already running when the agent was paused
            self.controller.resume()
            if self._news and self._news.halts:
                self._news = None

    def _hear(self, said: str) -> None:
        """Take the model's answer to a warning, if it gave one, and tell the user."""
        controller = self.controller
        if controller.awaits_answer and (reason := answer_in(said)) and controller.carry_on(reason):
            self._record(controller.steps, "answered", "the agent says that this is deliberate")
            quoted = controller.memory.last_answer
            self.answer.to_user.append(f"beacon-rl: the agent answered a warning: {quoted!r}")

    def _presume_turn(self, event: ToolEvent) -> bool:
        """Whether a call may be of the last one's turn. A turn does not make one call twice."""
        from zlib import crc32

        notes, key = self.notes, crc32(ascii((event.tool, event.arguments)).encode())
        same_turn = 0 < len(notes.presumed_turn) < _WIDEST_TURN and key not in notes.presumed_turn
        if profile := self.controller.profile:  # a guess must not put off a stop that is due
            same_turn &= profile.risk(self.controller.tallies) + 1 <= profile.threshold
        notes.presumed_turn = [*notes.presumed_turn, key] if same_turn else [key]
        return same_turn

    def _finish_round(self) -> None:
        notes = self.notes
        if notes.memory_due:
            self._give_memory()
        self._hear_from_subagents()
        self._announce()
        if self.settings.max_tokens:
            notes.rounds_without_usage = 0 if notes.turn_tokens else notes.rounds_without_usage + 1
            if notes.rounds_without_usage == _ROUNDS_BEFORE_WARNING:
                warning = "beacon-rl cannot apply max_tokens while the transcript shows no usage."
                self.answer.to_user.append(warning)

    def _announce(self) -> None:
        verdict, self._news = self._news, None
        if verdict and verdict.halts:
            self._halt(verdict, had_last_word=self.notes.stopped)
        elif verdict:
            self._record(verdict.step, verdict.level, verdict.reason)
            # An answer is read from the transcript, so with none it is not invited.
            offer = "" if transcript.size(self.transcript) else f"\n{HOW_TO_ANSWER}"
            self._tell_model(verdict.message.removesuffix(offer))

    def _halt(self, verdict: Verdict, had_last_word: bool) -> None:
        notes, stops = self.notes, verdict.level == "stop"
        path = self.session.report_path(self.id)
        if not notes.report or stops > notes.stopped:
            assert verdict.report
            notes.report, notes.stopped = str(verdict.report.without_quotes()), stops
            notes.observe_only = self.settings.observe_only
            self._record(verdict.step, verdict.level, verdict.reason, notes.report)
            write_report(path, notes.report)
            if self.id and not self.settings.observe_only:
                self.session.put("untold", self.id)
        elif not stops:
            return
        if self.settings.observe_only:
            return
        shown = f"beacon-rl: {verdict.message}\nSaved in {path}. Send any prompt to go on."
        silent = stops and not had_last_word and self._stops_silently
        self._tell_model(f"{_LAST_WORD if silent else _PAUSED}\n\n{verdict.message}")
        if stops and not silent:
            self.answer.stop = shown
        else:
            self.answer.to_user.append(shown)

    def _record(self, step: int, level: str, reason: str, report: str | None = None) -> None:
        observe_only = self.settings.observe_only
        entry = {"agent": self.id or None, "step": step, "level": level, "reason": reason}
        self.session.record(entry | {"observe_only": observe_only, "report": report})
        if observe_only and level in ("replan", "ask", "stop"):
            self.answer.to_user.append(f"beacon-rl would {level}: {reason}.")

    def _hear_from_subagents(self) -> None:
        """A stopped subagent returns nothing, so its parent gets the report from us."""
        for name in self.session.take_untold(self.id, self.payload):
            payload = self.payload | {"agent_id": name}
            subagent = GuardedAgent(self.host, self.session, payload, self._load_options)
            if subagent.notes.report:
                heading = f"[beacon-rl] The subagent {name} was halted before it finished."
                self._tell_model(f"{heading}\n{subagent._report()}")

    def _report(self) -> str:
        """With its quotations, if the controller has a stop to report."""
        return str(self.controller.report()) if self.notes.stopped else self.notes.report

    def _give_memory(self) -> None:
        self.notes.memory_due = False
        self.controller.memory.follow_todos(transcript.open_todos(self._logged))
        if memory := self.controller.compacted():
            self._tell_model(f"Working memory from before the compaction:\n{memory}")

    @cached_property
    def _logged(self) -> list[ToolEvent]:
        from beacon_rl.progress import ToolEvent

        events = []
        for step in transcript.logged_steps(self.transcript):
            events += [ToolEvent.reply(step.thought)] * bool(answer_in(step.thought)) + [step.event]
        return events

    def _history(self) -> list[ToolEvent]:
        return [*self._logged, *self._observed]  # the transcript lags behind the events

    def _start_afresh(self) -> None:
        self.controller.new_prompt()
        self.notes.forget_halt()
        self.notes.presumed_turn, self._news = [], None

    @property
    def _stops_silently(self) -> bool:
        return not self.id and self.host.stops_silently()

    def _is_way_out(self, tool: str) -> bool:
        return tool == self.host.question_tool or tool in self.host.ways_to_finish

    def _tell_model(self, text: str) -> None:
        if not self.settings.observe_only:
            self.answer.to_model.append(text)
