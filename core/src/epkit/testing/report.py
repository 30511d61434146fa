"""What a check found."""

import enum
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

_FAILURES_RAISED = 30


class Rule(enum.StrEnum):
    """A way to break the contract."""

    WRONG_ANSWER = "wrong answer"
    CHANGED_INPUT = "changed input"
    CHANGED_OUTPUT = "output changed later"
    NO_REASON = "refusal with no reason"
    COMPILE_FAILED = "claimed, then failed to compile"
    UNREPEATABLE_CLAIMS = "unrepeatable claims"
    THREADS = "wrong under threads"
    ROUND_TRIP = "saved program differs"
    ERROR = "error"
    DECLINED_EVERYTHING = "declined everything"


class Violation(Exception):
    """Ends a case at the first rule that it finds broken."""

    def __init__(self, rule: Rule, detail: str) -> None:
        super().__init__(detail)
        self.rule = rule


@dataclass(frozen=True)
class Failure:
    case: str
    rule: Rule
    detail: str

    def __str__(self) -> str:
        return f"{self.case}: {self.rule}: {self.detail}"


@dataclass
class Coverage:
    """Numbers of cases. One passes only if the provider really ran the operator in it."""

    passed: int = 0
    failed: int = 0
    declined: int = 0


@dataclass
class Report:
    """It holds no path and no host name, so that it can be sent to the provider's authors."""

    provider: str
    setting: Mapping[str, str]
    """Versions, devices, options, tolerances and the selection of cases."""
    cases: Coverage = field(default_factory=Coverage)
    operators: dict[str, Coverage] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.failures

    def assert_passed(self) -> None:
        if self.failures:
            lines = [self._verdict(), *map(str, self.failures[:_FAILURES_RAISED])]
            if len(self.failures) > _FAILURES_RAISED:
                lines.append(f"and {len(self.failures) - _FAILURES_RAISED} more")
            raise AssertionError("\n  ".join(lines))

    def to_json(self) -> str:
        return json.dumps({"passed": self.passed, **asdict(self)}, indent=2)

    def __str__(self) -> str:
        sections = [
            [f"{name}: {text}" for name, text in self.setting.items()],
            self._table(),
            [str(failure) for failure in self.failures],
            [self._verdict()],
        ]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    def _table(self) -> Sequence[str]:
        tried = {name: c for name, c in sorted(self.operators.items()) if c.passed or c.failed}
        rows = [("operator", "passed", "failed", "declined")]
        rows += [(name, str(c.passed), str(c.failed), str(c.declined)) for name, c in tried.items()]
        width = max(len(row[0]) for row in rows)
        lines = [name.ljust(width) + "".join(n.rjust(10) for n in counts) for name, *counts in rows]
        return [*lines, f"{len(self.operators) - len(tried)} other operators were always declined"]

    def _verdict(self) -> str:
        verdict, cases = "conforms" if self.passed else "does not conform", self.cases
        counts = f"{cases.passed} cases passed, {cases.failed} failed, {cases.declined} declined"
        return f"{self.provider} {verdict}: {counts}"
