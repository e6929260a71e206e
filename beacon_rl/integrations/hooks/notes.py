"""What the hook remembers about an agent, besides the controller's own state."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from beacon_rl.integrations.hooks.host import Json

# A turn is named by its offset in the transcript, or by one of these.
UNKNOWN = -1
BATCH = -2  # the turn whose batch comes next
END = 2**62  # past the end of any transcript


class Notes:
    """None of this is text from a call or a result."""

    def __init__(self, stored: Json | None = None) -> None:
        self.report = ""  # without quotations; it stands until a person speaks
        self.stopped = False
        self.observe_only = False  # the halt was not enforced
        self.halted_turn = UNKNOWN
        self.prompted = False  # a person has spoken since the controller last ran
        self.denials = 0  # turns in which a call was denied
        self.denied_turn = UNKNOWN
        self.memory_due = False
        self.batched = False  # the host sends whole turns, so single results can wait for them
        self.failed: list[str] = []  # calls that failed, and whose batch is still to come
        self.counted: list[str] = []  # calls that the host may report again
        self.turn = UNKNOWN  # where the transcript's latest turn starts
        self.turn_tokens = 0  # the part of that turn's tokens that is counted
        self.judged_turn = UNKNOWN  # the turn of the last call that was judged
        self.tokens_due = 0
        self.rounds_without_usage = 0
        vars(self).update(stored or {})

    @property
    def blocked(self) -> bool:
        return bool(self.report) and not self.observe_only

    def forget_halt(self) -> None:
        self.report, self.stopped, self.denials, self.denied_turn = "", False, 0, UNKNOWN
