"""What a plan takes for granted about its sizes, and the check of it when they are bound.

An *assumption* buys a simpler shape or a faster kernel. If it fails, another plan is made without
it. A *requirement* is a rule of ONNX. If it fails, the input is wrong.
"""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from epkit_api.dims.binding import Evaluator, Sizes, compile_dims, evaluate
from epkit_api.dims.expr import Dim, Expr, Symbol, bounds, symbol, symbols_of
from epkit_api.errors import InvalidArgument, InvalidModel, RunError

_LIKELY_SIZE = 128
_HUGE = 2**23
_ELEMENT = "an input's element"


class Condition(NamedTuple):
    """A comparison of an expression with zero."""

    dim: Dim
    relation: Literal["==", "!=", ">="]

    def proved(self) -> bool | None:
        """Its truth for all values of the symbols, or None if that depends on them."""
        low, high = bounds(self.dim)
        if self.relation == ">=":
            return True if low >= 0 else False if high < 0 else None
        if low <= 0 <= high and low != high:
            return None
        return self.holds_for(low)

    def holds_for(self, number: int) -> bool:
        if self.relation == ">=":
            return number >= 0
        return (number == 0) == (self.relation == "==")

    @property
    def is_limit(self) -> bool:
        """Whether only a huge size could break it."""
        zeros = dict.fromkeys(symbols_of([self.dim]), 0)
        return self.relation == ">=" and evaluate(self.dim, zeros) >= _HUGE

    def negated(self) -> "Condition":
        if self.relation == ">=":
            return Condition(-1 - self.dim, ">=")
        return Condition(self.dim, "!=" if self.relation == "==" else "==")


def equal(a: Dim, b: Dim) -> Condition:
    return Condition(0 if a == b else a - b, "==")


def differ(a: Dim, b: Dim) -> Condition:
    return Condition(a - b, "!=")


def at_least(a: Dim, b: Dim) -> Condition:
    return Condition(a - b, ">=")


class Complaint(NamedTuple):
    subject: str
    template: str
    details: tuple[object, ...]


class Facts:
    """The conditions behind one plan, in the order in which it came to rely on them.

    `symbols` are the sizes known when the plan starts. Any other symbol is bound mid-run, and
    nothing is assumed of it. With an `example`, only what holds for it is assumed.
    """

    def __init__(
        self, symbols: Iterable[Symbol] = (), example: Sizes | None = None, *, assuming: bool = True
    ) -> None:
        self.symbols = frozenset(symbols)
        self.example = example
        self.wants_example = False
        """Whether an example would have given a better plan."""
        self.is_awaited = example is not None
        """Whether a run is waiting for the plan."""
        self._assuming = assuming
        self._checks: dict[Condition, Complaint | None] = {}
        self._evaluator: Evaluator | None = None

    @property
    def has_assumptions(self) -> bool:
        return None in self._checks.values()

    @property
    def checks(self) -> Mapping[Condition, Complaint | None]:
        """Each requirement with its complaint, and each assumption with None."""
        return self._checks

    def knows(self, dims: Iterable[Dim]) -> bool:
        """Whether all of `dims` have values when the plan starts."""
        for dim in dims:  # noqa: SIM110, as a generator takes three times as long
            if isinstance(dim, Expr) and not dim.symbols <= self.symbols:
                return False
        return True

    def assume(self, condition: Condition) -> bool:
        """Whether the caller may rely on `condition`. False tells nothing: take the general way."""
        proved = condition.proved()
        if proved is not None or condition in self._checks:
            return proved is not False
        if not self._assuming or not self.knows([condition.dim]):
            return False
        if self.example is not None and not self._holds_for_example(condition, self.example):
            return False
        self._add(condition, None)
        return True

    def decide(self, condition: Condition) -> bool | None:
        """The truth of a condition that has no likely answer. None, unless an example tells."""
        proved = condition.proved()
        if proved is not None or not self.knows([condition.dim]):
            return proved
        if self.example is None:
            self.wants_example = True
            return None
        truth = self._holds_for_example(condition, self.example)
        self._add(condition if truth else condition.negated(), None)
        return truth

    def pin(self, dim: Dim) -> int | None:
        """The example's value of `dim`. Each value gets a plan of its own, so use sparingly."""
        if not isinstance(dim, Expr):
            return dim
        guess = 0
        if self.example is not None and self.knows([dim]):
            guess = evaluate(dim, self.example)
        return guess if self.decide(equal(dim, guess)) else None

    def insist(self, condition: Condition) -> bool:
        """Whether the caller may rely on what could not be assumed, and only freak inputs break.

        Only a plan that cannot be made again would rather refuse those than take the general way.
        """
        return False

    def require(self, condition: Condition, subject: str, template: str, *details: object) -> None:
        """Make `condition` an error if it fails. `details` fill the `{}` in `template`."""
        if condition.proved():
            return
        complaint = Complaint(subject, template, details)
        if not self.knows([condition.dim]):
            return
        if self.example is not None and not self._holds_for_example(condition, self.example):
            raise _error_of(condition)(self._describe(complaint, self.example))
        if not isinstance(condition.dim, Expr):
            raise InvalidModel(self._describe(complaint, {}))
        self._add(condition, complaint)

    def inherit(self, earlier: "Facts") -> bool:
        """Rely on all that `earlier` does of these symbols, unless it would be worse or unsafe."""
        if not self._assuming or self.example is not None or earlier.wants_example:
            return False
        self.is_awaited |= earlier.is_awaited
        for condition, complaint in earlier.checks.items():
            if self.knows([condition.dim]):
                self._add(condition, complaint)
        return True

    def estimate(self, dim: Dim) -> int:
        """A likely value of `dim`, for choices that affect only speed."""
        if not isinstance(dim, Expr):
            return dim
        example = self.example or {}
        return evaluate(dim, {s: max(example.get(s, _LIKELY_SIZE), 2) for s in dim.symbols})

    def check(self, sizes: Sizes) -> bool:
        """Whether the assumptions hold for `sizes`. A failed requirement is an error."""
        if not self._checks:
            return True
        if self._evaluator is None:
            self._evaluator = compile_dims([condition.dim for condition in self._checks])
        numbers = self._evaluator(sizes)
        for (condition, complaint), number in zip(self._checks.items(), numbers, strict=True):
            if not condition.holds_for(number):
                if complaint is None:
                    return False
                raise _error_of(condition)(self._describe(complaint, sizes))
        return True

    def _add(self, condition: Condition, complaint: Complaint | None) -> None:
        self._checks.setdefault(condition, complaint)
        self._evaluator = None

    @staticmethod
    def _holds_for_example(condition: Condition, example: Sizes) -> bool:
        return condition.holds_for(evaluate(condition.dim, example))

    def _describe(self, complaint: Complaint, sizes: Sizes) -> str:
        def show(detail: object) -> object:
            if isinstance(detail, tuple | list):
                return [show(item) for item in detail]
            known = isinstance(detail, Expr) and detail.symbols <= sizes.keys()
            return evaluate(detail, sizes) if known and isinstance(detail, Expr) else detail

        return f"{complaint.subject}: {complaint.template.format(*map(show, complaint.details))}"


class Cautious(Facts):
    """For what cannot be planned again. It assumes only limits, such as that a length fits in 32
    bits, and what rules insist on: that no 0 is a divisor, or makes a Reshape copy a size."""

    def assume(self, condition: Condition) -> bool:
        is_safe = condition.is_limit or condition in self.checks or bool(condition.proved())
        return is_safe and super().assume(condition)

    def inherit(self, earlier: Facts) -> bool:
        return False

    def insist(self, condition: Condition) -> bool:
        return super().assume(condition)


def element_symbol() -> Expr:
    """For a size that an input holds as data. An operator that refuses it fails as on any data."""
    return symbol(_ELEMENT, signed=True)


def _error_of(condition: Condition) -> type[Exception]:
    is_of_data = any(one.name == _ELEMENT for one in symbols_of([condition.dim]))
    return RunError if is_of_data else InvalidArgument
