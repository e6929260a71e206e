"""ToolChain: work through a generated queue of jobs with a small, unreliable API.

A job needs a record's id (from a `find_*` call on the job's reference) and a session with the
right scope, in either order, and then its operation. That returns the next job's reference.
"""

import hashlib
import itertools
from typing import Any

import numpy as np

from beacon_envs.base import RulesEnv
from beacon_envs.rules import Array, Outcome, Rules, best_scores, new_bests, one_hot, scramble
from beacon_rl.errors import InputError
from beacon_rl.progress import ToolEvent

RECORDS = ("customer", "order", "invoice")
SCOPES = ("billing", "support", "admin")
OPERATIONS = ("refund", "ship", "notify")
VALUES = (*RECORDS, "reference")  # each job keeps them in variables $0..$3, in its own order
REFERENCE = 3
FEED_WORDS = ("amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heron")

FIND, LOGIN, COMMIT, ARCHIVE, DOCS, FEED, ROLLBACK, CLEAR, NOTHING = range(9)
CALLS = [  # (kind, which record, scope or operation, variable, tool)
    *((FIND, i, v, f"find_{name}") for i, name in enumerate(RECORDS) for v in range(4)),
    *((ARCHIVE, 0, v, "search_archive") for v in range(4)),
    *((LOGIN, i, -1, "login") for i in range(3)),
    *((COMMIT, i, v, name) for i, name in enumerate(OPERATIONS) for v in range(4)),
    (DOCS, 0, -1, "read_docs"),
    (FEED, 0, -1, "read_feed"),
    (ROLLBACK, 0, -1, "rollback"),
    (CLEAR, 0, -1, "clear_session"),
]
KIND, WHICH, VARIABLE = np.array([call[:3] for call in CALLS] + [(NOTHING, 0, -1)]).T

OK, TRANSIENT, GONE, EMPTY, BAD_ARGUMENT, NOT_ARCHIVED, NOT_PENDING, NO_SESSION, NO_JOB = range(9)
ERRORS = {
    TRANSIENT: "503 Service Unavailable: try again",
    GONE: "410 Gone: this record was moved to the archive",
    EMPTY: "400 Bad Request: the variable is empty",
    BAD_ARGUMENT: "422 Unprocessable: wrong kind of id for this call",
    NOT_ARCHIVED: "404 Not Found: nothing is archived under this reference",
    NOT_PENDING: "409 Conflict: this is not the pending operation",
    NO_SESSION: "412 Precondition Failed: log in with the job's scope first",
    NO_JOB: "409 Conflict: no job is finished yet",
}
STATUS = one_hot(2)[[-1, 0, *[1] * 7]]  # result -> (worth retrying, refused)
LAYOUTS = np.array(list(itertools.permutations(range(4))))  # layout, variable -> value
HOLDING = np.array(list(itertools.product((0, 1), repeat=4)))[:, ::-1].astype(bool)  # bits -> flags
ONE_OF_THREE = one_hot(3)
# By layout and by the bits of the values held:
FILLED = HOLDING[:, LAYOUTS].transpose(1, 0, 2)
CONTENTS = (one_hot(4)[LAYOUTS][:, None] * FILLED[..., None]).reshape(24, 16, 16)
CALLABLE = FILLED[..., VARIABLE[:-1]] | (VARIABLE[:-1] < 0)


def _call_text(kind: int, which: int, variable: int, tool: str) -> str:
    if kind == LOGIN:
        return f"{tool} {SCOPES[which]}"
    return tool if variable < 0 else f"{tool} ${variable}"


class ToolChain(Rules):
    """`endless_feed`, `unique_states` and `dead_end` are stress tests for estimators."""

    presets = {"short": 3, "medium": 6, "long": 9}  # noqa: RUF012
    action_texts = [_call_text(*call) for call in CALLS]  # noqa: RUF012
    observation_size = 34
    task_text = (
        "Finish every job. For each: find its record from the reference, log in with its scope, "
        "then call its operation on the record's id. Retry a 503. After a 410, search the archive."
    )

    def __init__(
        self,
        num_envs: int,
        transient_rate: float = 0.1,  # chance that a needed call fails before it works
        transient_repeats: int = 1,  # how often it then fails
        archived_rate: float = 0.2,
        endless_feed: bool = False,  # read_feed always returns something new
        unique_states: bool = False,  # the observation carries a hash of all calls so far
        dead_end: int = 0,  # this many jobs can be forced with no session, which blocks the last
        **horizon: Any,
    ) -> None:
        if not (0 <= transient_rate <= 1 and 0 <= archived_rate <= 1 and transient_repeats >= 0):
            raise InputError("rates must be in [0, 1], and transient_repeats at least 0")
        self.transient_rate, self.transient_repeats = transient_rate, transient_repeats
        self.archived_rate = archived_rate
        self.endless_feed, self.unique_states, self.dead_end = endless_feed, unique_states, dead_end
        super().__init__(num_envs, **horizon)

    def expert_calls(self) -> float:
        retries = 3 * self.transient_rate * self.transient_repeats
        return self.milestones * (3 + retries + self.archived_rate)

    def start(self) -> None:
        size, jobs = self.num_envs, self.milestones + 1  # one spare, for a finished queue
        self.plan = np.concatenate(  # record, scope, operation, layout, archived
            [
                self.choose(0, 3, jobs, 3),
                self.choose(1, len(LAYOUTS), jobs, 1),
                self.draw(2, jobs, 1) < self.archived_rate,
            ],
            axis=2,
        )
        self.outages = (self.draw(3, jobs, 3) < self.transient_rate) * self.transient_repeats
        self.job, self.result, self.feed_page = np.zeros((3, size), dtype=np.int64)
        self.best = best_scores(self.job)
        self.held = np.full(size, 1 << REFERENCE)
        self.session = np.full(size, -1)
        self.known_gone, self.forced = np.zeros((2, size), dtype=bool)
        self.history = np.zeros(size, dtype=np.uint64)

    def apply(self, action: Array) -> Outcome:
        kind, which, variable = KIND[action], WHICH[action], VARIABLE[action]
        record, scope, operation, layout, archived = self.plan[self.rows, self.job].T
        argument = LAYOUTS[layout, variable]
        find, login, commit, archive = kind == FIND, kind == LOGIN, kind == COMMIT, kind == ARCHIVE
        finds_record = find & (which == record)
        in_session = self.session == scope

        result = np.zeros(len(action), dtype=np.int64)  # later lines take precedence
        result[(kind == ROLLBACK) & (self.job == 0)] = NO_JOB
        result[finds_record & (archived == 1)] = GONE
        result[archive & (archived == 0)] = NOT_ARCHIVED
        result[commit & ~in_session & (self.job >= self.dead_end)] = NO_SESSION
        if self.dead_end:
            result[commit & self.forced & (self.job == self.milestones - 1)] = NO_SESSION
        result[(variable >= 0) & (argument != np.where(commit, record, REFERENCE))] = BAD_ARGUMENT
        result[commit & (which != operation)] = NOT_PENDING
        result[(variable >= 0) & ~HOLDING[self.held, argument]] = EMPTY
        needed = np.flatnonzero((result == OK) & (finds_record | commit | login & (which == scope)))
        down = needed[self.outages[needed, self.job[needed], kind[needed]] > 0]
        self.outages[down, self.job[down], kind[down]] -= 1
        result[down] = TRANSIENT

        detail = self.job
        if self.endless_feed:
            self.feed_page += kind == FEED
            detail = np.where(kind == FEED, self.feed_page, detail)
        event = (detail * 16 + result) * 64 + action  # as digits, which `tool_event` takes apart
        if self.unique_states:
            self.history = scramble(self.history + action.astype(np.uint64))

        ok = result == OK
        self.result = np.where(kind == NOTHING, self.result, result)
        self.known_gone |= result == GONE
        self.held |= (ok & (find | archive)) << np.where(find, which, record)
        self.session = np.where(ok & login, which, self.session)
        finished, undone = ok & commit, ok & (kind == ROLLBACK)
        self.forced |= finished & ~in_session
        self.job = self.job + finished - undone
        moved = finished | undone
        self.known_gone &= ~moved
        cleared = moved | (kind == CLEAR)
        self.held[cleared], self.session[cleared] = 1 << REFERENCE, -1
        milestone = new_bests(self.best, self.job, finished)
        success = finished & (self.job == self.milestones)
        return Outcome(milestone, success, success, event)

    def observe(self) -> Array:
        plan = self.plan[self.rows, self.job]
        seen = np.zeros((self.num_envs, self.observation_size), dtype=np.float32)
        seen[:, :9] = ONE_OF_THREE.take(plan[:, :3], axis=0).reshape(-1, 9)
        seen[:, 9:25] = CONTENTS[plan[:, 3], self.held]
        seen[:, 25:28] = ONE_OF_THREE.take(self.session, axis=0)
        seen[:, 28:30] = STATUS.take(self.result, axis=0)
        seen[:, 30] = self.known_gone
        seen[:, 31] = self.job / self.milestones
        seen[:, 32] = self.forced
        if self.unique_states:
            seen[:, 33] = self.history / 2.0**64
        elif self.endless_feed:
            seen[:, 33] = self.feed_page / self.max_steps
        return seen

    def action_mask(self) -> Array:
        return np.asarray(CALLABLE[self.plan[self.rows, self.job, 3], self.held])

    def correct_actions(self) -> Array:
        record, scope, operation, layout, _ = self.plan[self.rows, self.job].T[..., None]
        kind, which = KIND[:-1], WHICH[:-1]
        argument = LAYOUTS[layout, VARIABLE[:-1]]
        has_record = HOLDING[self.held[:, None], record]
        in_session = self.session[:, None] == scope
        gone = self.known_gone[:, None]
        look_up = np.where(gone, kind == ARCHIVE, (kind == FIND) & (which == record))
        commit = (kind == COMMIT) & (which == operation) & (argument == record)
        return np.asarray(
            (~has_record & look_up & (argument == REFERENCE))
            | (~in_session & (kind == LOGIN) & (which == scope))
            | (has_record & in_session & commit)
        )

    def work_left(self) -> Array:
        calls = (3 + self.plan[..., 4] + self.outages.sum(axis=2))[:, :-1]
        ahead = (calls * (np.arange(self.milestones) >= self.job[:, None])).sum(axis=1)
        record, scope, _, _, archived = self.plan[self.rows, self.job].T
        found = np.where(HOLDING[self.held, record], 1 + archived, self.known_gone)
        return np.asarray(ahead - found - (self.session == scope))

    def observation_text(self, row: int) -> str:
        job = self.job[row]
        if job == self.milestones:
            return "all jobs are finished"
        record, scope, operation, layout, _ = self.plan[row, job]
        variables = [
            f"${variable} {VALUES[value]}"
            for variable, value in enumerate(LAYOUTS[layout])
            if HOLDING[self.held[row], value]
        ]
        session = SCOPES[self.session[row]] if self.session[row] >= 0 else "none"
        return (
            f"job {job + 1} of {self.milestones}: {OPERATIONS[operation]} the "
            f"{'archived ' * int(self.known_gone[row])}{RECORDS[record]} as {SCOPES[scope]}\n"
            f"variables: {', '.join(variables)}\nsession: {session}\n"
            f"last call: {ERRORS.get(self.result[row], 'ok').partition(':')[0]}"
        )

    def tool_event(self, row: int, event: int) -> ToolEvent:
        job, result = divmod(event // 64, 16)
        kind, which, variable, tool = CALLS[event % 64]
        if kind == FEED:
            page = job if self.endless_feed else 0
            words = (FEED_WORDS[byte % 8] for byte in self._digest(row, page, "feed"))
            return ToolEvent(tool, {}, f"latest post: {' '.join(words)}", is_error=False)
        record, _, _, layout, _ = self.plan[row, job].tolist()

        def value(name: str, of_job: int = job) -> str:
            return f"{name[:3].upper()}-{self._digest(row, of_job, name)[0] % 90 + 10}{of_job}"

        arguments: dict[str, str | None] = {}
        if kind == LOGIN:
            arguments["scope"] = SCOPES[which]
        elif variable >= 0:
            arguments["id"] = None if result == EMPTY else value(VALUES[LAYOUTS[layout, variable]])
        if result != OK:
            return ToolEvent(tool, arguments, f"Error {ERRORS[result]}", is_error=True)
        if kind in (FIND, ARCHIVE):
            name = RECORDS[which if kind == FIND else record]
            text = f"found {name} {value(name)}"
        elif kind == LOGIN:
            text = f"logged in as {SCOPES[which]} for {value('reference')}"
        elif kind == COMMIT:
            text = f"{tool} done for {arguments['id']}; next is {value('reference', job + 1)}"
        elif kind == ROLLBACK:
            text = f"rolled back {value('reference', job - 1)}"
        else:
            text = self.task_text if kind == DOCS else "session and variables cleared"
        return ToolEvent(tool, arguments, text, is_error=False)

    def result_keys(self, events: Array) -> Array | None:
        if self.endless_feed:
            return None
        job, result = np.divmod(events // 64, 16)
        kind, which = KIND[events % 64], WHICH[events % 64]
        names_job = (kind <= ARCHIVE) | (kind == ROLLBACK)
        return np.where(result == OK, 16 + job * names_job * 32 + kind * 3 + which, result)

    def _digest(self, row: int, job: int, name: str) -> bytes:
        return hashlib.blake2s(f"{self.seeds[row]} {job} {name}".encode(), digest_size=8).digest()


class ToolChainEnv(RulesEnv):
    rules_type = ToolChain
