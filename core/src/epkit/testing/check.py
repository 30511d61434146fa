"""Choosing the cases, trying each, and keeping count."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence

from epkit.providers.selection import Options
from epkit.testing.case import Case
from epkit.testing.graph_cases import graph_cases
from epkit.testing.node_cases import node_cases
from epkit.testing.report import Coverage, Failure, Report, Rule, Violation
from epkit.testing.setting import anonymous, describe
from epkit.testing.subject import Subject
from epkit.testing.tolerance import Tolerance
from epkit.testing.trial import Trial
from epkit_api import InvalidArgument, ProviderFactory
from epkit_api.contract.options import suggestion

RTOL, ATOL = 1e-3, 1e-5


def check_provider(
    provider: str | ProviderFactory,
    options: Options | None = None,
    *,
    rtol: float = RTOL,
    atol: float = ATOL,
    only: str | Sequence[str] = (),
    skip: str | Sequence[str] = (),
    per_operator: int | None = None,
    seed: int = 0,
    on_case: Callable[[str], object] | None = None,
) -> Report:
    """Hold a provider to the contract. Raises ProviderUnavailable if it cannot run here.

    `only` and `skip` are glob patterns for operators (`Conv*`) or cases (`graph_*`).
    `per_operator` stops after that many claimed cases of each operator, for slow compilers.
    `on_case` hears each case's name beforehand, which tells where a native library crashed.
    """
    if not (rtol >= 0 and atol >= 0) or (per_operator is not None and per_operator < 1):
        raise InvalidArgument("rtol and atol must be 0 or more, and per_operator 1 or more")
    only, skip = ([text] if isinstance(text, str) else list(text) for text in (only, skip))
    graphs = graph_cases(seed)
    subject = Subject(provider, options or {}, graphs[0])
    selection = f"only={only}, skip={skip}, per_operator={per_operator}, seed={seed}"
    setting = {**describe(subject.active), "tolerance": f"{rtol=}, {atol=}", "cases": selection}
    report = Report(subject.name, setting)
    tried: Counter[frozenset[str]] = Counter()
    for case in _selected([*node_cases(), *graphs], only, skip):
        count = tried[case.operators] if len(case.operators) == 1 else 0
        if per_operator is not None and count >= per_operator:
            continue
        if on_case:
            on_case(case.name)
        trial = Trial(subject, case, Tolerance(rtol, atol))
        # Threads and saving are tried once for each operator, and on every graph.
        failure = _failure(trial, case.name, in_depth=not count)
        _count(report, case, trial.operators, failure)
        tried[case.operators] += bool(trial.operators or failure)
    if not report.cases.passed and not report.failures:
        detail = f"no node of {report.cases.declined} cases ran on it"
        report.failures.append(Failure("all cases", Rule.DECLINED_EVERYTHING, detail))
    return report


def _selected(cases: list[Case], only: Sequence[str], skip: Sequence[str]) -> list[Case]:
    for pattern in (*only, *skip):
        if not any(case.touches([pattern]) for case in cases):
            known = sorted({text for case in cases for text in (case.name, *case.operators)})
            raise InvalidArgument(f"no case matches '{pattern}'. {suggestion(pattern, known)}")
    chosen = [c for c in cases if (not only or c.is_within(only)) and not c.touches(skip)]
    if not chosen:
        raise InvalidArgument("`only` and `skip` leave no case")
    return chosen


def _failure(trial: Trial, name: str, *, in_depth: bool) -> Failure | None:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* failed to compile")  # the report says so
            if trial.is_claimed():
                session = trial.check_answers()
                if in_depth and trial.operators:
                    trial.check_threads(session)
                    trial.check_round_trip()
    except Violation as violation:
        return Failure(name, violation.rule, anonymous(str(violation)))
    except Exception as error:
        return Failure(name, Rule.ERROR, anonymous(f"{type(error).__name__}: {error}"))
    return None


def _count(report: Report, case: Case, ran: set[str], failure: Failure | None) -> None:
    if failure:
        report.failures.append(failure)
    rows = [(report.cases, bool(ran))]
    for operator in sorted(case.operators | ran):
        rows.append((report.operators.setdefault(operator, Coverage()), operator in ran))
    for coverage, has_run in rows:
        if failure and (has_run or not ran):
            coverage.failed += 1
        elif has_run:
            coverage.passed += 1
        else:
            coverage.declined += 1
