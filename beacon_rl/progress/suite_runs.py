"""Milestones from the output of test runners: pytest, unittest, jest, go test and cargo."""

from dataclasses import dataclass, field
from typing import NamedTuple

from beacon_rl.progress.bounded import trim
from beacon_rl.progress.patterns import lazy

_PYTEST = lazy(
    r"\n=*+ ?((?:\d++ (?:subtests )?(?:passed|failed|skipped|deselected|xfailed|xpassed|warnings?"
    r"|errors?|rerun)(?:, )?)++) in [\d.]++ ?s"
)
_UNITTEST = lazy(r"\nRan (\d++) tests? in [\d.]++s\s++(OK|FAILED)(.*)")
_JEST = lazy(r"\n *+Tests:? ++(\d++ (?:passed|failed|skipped|todo).{0,200}(?:\d total|\(\d++\)))")
_CARGO = lazy(r"\ntest result: \w++\. (\d++) passed; (\d++) failed")
_GO_PACKAGE = lazy(
    r"\n(ok|FAIL)(?: {0,2}\t| {2,12})\S++[\t ]++(?:[\d.]++s|\(cached\)|\[\w++ failed\])(.*)"
)
_GO_FAILURE = lazy(r"\n *+--- FAIL: ")
_COUNT = lazy(r"(\d{1,9}) (passed|failed|error)")
_UNITTEST_COUNT = lazy(r"([a-z][a-z ]{0,30})=(\d{1,9})")
# A test file that did not load, or a target that did not build, is in no count of tests.
_BROKEN = lazy(
    r"\n *+(?:(?:Test Suites|Test Files|Errors):? ++[1-9]\d*+ (?:failed|error)"
    r"|error(?:\[\w++\])?: |npm (?:ERR!|error) |Jest: .{0,40}threshold)"
)
MAX_SUITES = 100


class SuiteRun(NamedTuple):
    runner: str
    passed: int
    failed: int
    failures_within: int = 0  # go counts packages; these are the failing tests inside them
    broken: bool = False  # the run ended in an error that its counts do not show

    def __str__(self) -> str:
        unit = "packages" if self.runner == "go test" else "tests"
        left = f", {self.failures_within} tests still fail" if self.failures_within else ""
        left += ", but the run ended in an error" if self.broken else ""
        return f"{self.runner}: {self.passed} of {self.passed + self.failed} {unit} pass{left}"


def read_suite_run(output: str, failed: bool = False) -> SuiteRun | None:
    """The totals of the test run that `output` shows, if any. `failed`: the command failed."""
    text = "\n" + output
    run = _totals(text)
    if run and not run.failed and (failed or _BROKEN().search(text)):
        return run._replace(broken=True)
    return run


def _totals(text: str) -> SuiteRun | None:
    if "passed" in text or "failed" in text or " error" in text:
        if totals := _CARGO().findall(text):  # one line for each test binary
            passed, failed = (sum(int(row[i][:9]) for row in totals) for i in (0, 1))
            return SuiteRun("cargo", passed, failed)
        for runner, pattern in (("pytest", _PYTEST), ("jest", _JEST)):
            if (summaries := pattern().findall(text)) and (
                counts := _COUNT().findall(summaries[-1])
            ):
                passed = sum(int(count) for count, kind in counts if kind == "passed")
                return SuiteRun(runner, passed, sum(int(count) for count, _ in counts) - passed)
    if "\nRan " in text and (summaries := _UNITTEST().findall(text)):
        ran, verdict, details = summaries[-1]
        named = {name: int(count) for name, count in _UNITTEST_COUNT().findall(details[:200])}
        idle = named.pop("skipped", 0) + named.pop("expected failures", 0)
        failed = max(sum(named.values()), verdict == "FAILED")
        return SuiteRun("unittest", max(int(ran[:9]) - idle - failed, 0), failed)
    if ("\nok" in text or "\nFAIL" in text) and (packages := _GO_PACKAGE().findall(text)):
        verdicts = [verdict for verdict, rest in packages if "no tests to run" not in rest]
        within = len(_GO_FAILURE().findall(text))
        return SuiteRun("go test", verdicts.count("ok"), verdicts.count("FAIL"), within)
    return None


@dataclass(eq=False, repr=False)
class SuiteHistory:
    """The best result so far of each suite, which is known by its runner and its size."""

    best: dict[str, list[int]] = field(default_factory=dict)
    most_passed: dict[str, int] = field(default_factory=dict)
    last: str = ""  # the latest run in words, or nothing if a file has changed since
    last_failed: bool = False

    def improves(self, run: SuiteRun) -> bool:
        """Record a run, and say whether a test newly passes.

        A first run with failures only sets the baseline. A suite of a new size must pass more tests
        than any before it, so deleting or deselecting the failing ones earns nothing.
        """
        self.last, self.last_failed = str(run), bool(run.failed or run.broken or not run.passed)
        if run.broken:
            return False
        suite = f"{run.runner} {run.passed + run.failed}"
        score = [run.passed, -run.failures_within]
        most, best = self.most_passed.get(run.runner), self.best.get(suite)
        if best is not None:
            broken_build = run.failed and not run.failures_within and run.passed == best[0]
            improved = score > best and not broken_build
        elif most is None:
            improved = run.passed > 0 and not run.failed
        else:
            improved = run.passed > most
        if best is None or improved:
            self.best[suite] = score
            trim(self.best, MAX_SUITES)
        self.most_passed[run.runner] = max(most or 0, run.passed)
        return improved
