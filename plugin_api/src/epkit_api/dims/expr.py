"""Dimensions: integers, or integer expressions over symbols.

An expression is a polynomial in one canonical form, so `==` tells whether two are written alike.
What a polynomial cannot say (floor division, minimum, broadcasting) is an opaque atom inside it.
Each carries bounds, which settle most comparisons. This is no prover: a question that the bounds
leave open goes to `Facts`.
"""

from __future__ import annotations

import functools
import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeAlias, TypeVar

MAX_SIZE = 2**48
"""No axis is longer than this."""

_Item = TypeVar("_Item")

_serials = itertools.count()
# A model asks the same few questions of its sizes at every layer.
_remembered = functools.lru_cache(maxsize=2048)


class Atom:
    """A factor of a polynomial. Equal atoms are one object."""

    __slots__ = ("__weakref__", "depth", "high", "low", "serial", "symbols")
    symbols: frozenset[Symbol]

    def __init__(self, low: int, high: int, depth: int) -> None:
        self.low, self.high, self.depth = low, high, depth
        self.serial = next(_serials)


class Symbol(Atom):
    """An unknown integer. Its name is only a label: two symbols of one name still differ."""

    __slots__ = ("name",)

    def __init__(self, name: str, low: int, high: int) -> None:
        super().__init__(low, high, 0)
        self.name = name
        self.symbols = frozenset([self])

    def __repr__(self) -> str:
        return self.name or f"?{self.serial}"


Function: TypeAlias = Literal["floordiv", "min", "max", "broadcast"]


class Applied(Atom):
    """A function of two dimensions that could not be simplified away."""

    __slots__ = ("function", "left", "right")

    def __init__(self, function: Function, left: Dim, right: Dim, low: int, high: int) -> None:
        super().__init__(low, high, 1 + max(depth(left), depth(right)))
        self.function, self.left, self.right = function, left, right
        self.symbols = symbols_of((left, right))

    def __repr__(self) -> str:
        return f"{self.function}({self.left}, {self.right})"


Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = dict[Monomial, int]


class Expr:
    """A sum of integer multiples of products of atoms. It is never a plain number."""

    __slots__ = ("_hash", "high", "low", "symbols", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))
        self.symbols: frozenset[Symbol] = frozenset().union(
            *[atom.symbols for monomial in terms for atom in monomial]
        )
        self.low = self.high = 0
        for monomial, factor in terms.items():
            low = high = factor
            for atom in monomial:
                corners = (low * atom.low, low * atom.high, high * atom.low, high * atom.high)
                low, high = min(corners), max(corners)
            self.low += low
            self.high += high

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Expr) and self.terms == other.terms)

    def __bool__(self) -> bool:
        raise TypeError(f"whether {self} is zero is not known yet")

    def __add__(self, other: Dim) -> Dim:
        return self if other == 0 else _sum(self, other)

    def __mul__(self, other: Dim) -> Dim:
        return self if other == 1 else _multiply(self, other)

    def __radd__(self, other: int) -> Dim:
        return self + other

    def __rmul__(self, other: int) -> Dim:
        return self * other

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return 0 if self is other else self + -other

    def __rsub__(self, other: int) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: int) -> Dim:
        return _floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: int) -> Dim:
        return other - other // self * self

    def __repr__(self) -> str:
        parts = []
        for monomial in sorted(self.terms, key=_rank, reverse=True):
            factor = self.terms[monomial]
            number = [] if abs(factor) == 1 and monomial else [abs(factor)]
            parts.append(("- " if factor < 0 else "+ ") + "*".join(map(str, [*number, *monomial])))
        return " ".join(parts).removeprefix("+ ")


Dim: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Dim, ...]


def symbol(name: str = "", *, signed: bool = False) -> Expr:
    """A new unknown size. A `signed` one stands for any 64-bit integer."""
    bounds = (-(2**63), 2**63 - 1) if signed else (0, MAX_SIZE)
    return Expr({(Symbol(name, *bounds),): 1})


def as_symbol(dim: Dim) -> Symbol | None:
    """The symbol that `dim` is, if it is nothing more than one."""
    atom = _as_atom(dim)
    return atom if isinstance(atom, Symbol) else None


def symbols_of(dims: Iterable[Dim]) -> frozenset[Symbol]:
    return frozenset().union(*[dim.symbols for dim in dims if isinstance(dim, Expr)])


def static(dims: Iterable[Dim]) -> tuple[int, ...] | None:
    """The same dimensions as plain integers, or None if one is symbolic."""
    given = tuple(dims)
    numbers = tuple([dim for dim in given if not isinstance(dim, Expr)])
    return numbers if len(numbers) == len(given) else None


def bounds(dim: Dim) -> tuple[int, int]:
    return (dim.low, dim.high) if isinstance(dim, Expr) else (dim, dim)


def depth(dim: Dim) -> int:
    """How deeply functions nest in `dim`."""
    return max([atom.depth for monomial in _terms(dim) for atom in monomial], default=0)


@_remembered
def is_tangled(dim: Expr) -> bool:
    """Whether it is cheaper to look at this size mid-run than to carry it through a graph."""
    if max(map(abs, dim.terms.values())) > 2**64:
        return True
    return len(dim.terms) > 48 or depth(dim) > 24 or max(map(len, dim.terms)) > 32


def product(dims: Iterable[Dim]) -> Dim:
    number = 1
    result: Dim = 1
    for dim in dims:
        if isinstance(dim, Expr):
            result = dim * result
        else:
            number *= dim
    return result * number


def total(dims: Iterable[Dim]) -> Dim:
    """The sum, in linear time. Python's `sum` would copy the terms at every step."""
    terms: Terms = {}
    for dim in dims:
        for monomial, factor in _terms(dim).items():
            terms[monomial] = terms.get(monomial, 0) + factor
    return _from_terms(terms)


def ceil_divide(dividend: Dim, divisor: Dim) -> Dim:
    """The quotient rounded up, for a positive divisor."""
    return (dividend + divisor - 1) // divisor


def minimum(a: Dim, b: Dim) -> Dim:
    low, high = bounds(a - b)
    if high <= 0 or low >= 0:
        return a if high <= 0 else b
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return _symmetric("min", a, b, min(a_low, b_low), min(a_high, b_high))


def maximum(a: Dim, b: Dim) -> Dim:
    low, high = bounds(a - b)
    if high <= 0 or low >= 0:
        return b if high <= 0 else a
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return _symmetric("max", a, b, max(a_low, b_low), max(a_high, b_high))


def is_positive(dim: Dim) -> Dim:
    """1 if it is, and else 0. It lets a plan choose when its sizes are bound."""
    return minimum(maximum(dim, 0), 1)


def broadcast(a: Dim, b: Dim) -> Dim:
    """The size that two compatible sizes broadcast to: whichever is not 1."""
    if a == b or b == 1:
        return a
    if a == 1 or isinstance(b, int):
        return b
    if isinstance(a, int):
        return a
    # One form for each set of sizes, or every layer of a network would nest it deeper.
    return paired(
        _broadcast_call, sorted({*broadcast_operands(a), *broadcast_operands(b)}, key=_order)
    )


def broadcast_operands(dim: Dim) -> list[Dim]:
    """The sizes that were broadcast to give `dim`, or else itself."""
    atom = _as_atom(dim)
    if isinstance(atom, Applied) and atom.function == "broadcast":
        return broadcast_operands(atom.left) + broadcast_operands(atom.right)
    return [dim]


def paired(function: Callable[[_Item, _Item], _Item], items: Sequence[_Item]) -> _Item:
    """As `functools.reduce`, but nested only to the logarithm of the items' number."""
    half = len(items) // 2
    if not half:
        return items[0]
    return function(paired(function, items[:half]), paired(function, items[half:]))


def exact_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """The q for which `q * divisor` is written exactly as `dividend`, if there is one."""
    if divisor == 0:
        return None
    lead = max(_terms(divisor), key=_rank)
    lead_factor = _terms(divisor)[lead]
    quotient: Dim = 0
    while dividend != 0:
        top = max(_terms(dividend), key=_rank)
        factor, remainder = divmod(_terms(dividend)[top], lead_factor)
        rest = list(top)
        for atom in lead:
            if atom not in rest:
                return None
            rest.remove(atom)
        if remainder:
            return None
        term = _from_terms({tuple(rest): factor})
        quotient, dividend = quotient + term, dividend - term * divisor
    return quotient


@_remembered
def _sum(a: Dim, b: Dim) -> Dim:
    return total((a, b))


@_remembered
def _multiply(a: Dim, b: Dim) -> Dim:
    terms: Terms = {}
    for (left, x), (right, y) in itertools.product(_terms(a).items(), _terms(b).items()):
        monomial = tuple(sorted(left + right, key=_serial)) if right else left
        terms[monomial] = terms.get(monomial, 0) + x * y
    return _from_terms(terms)


@_remembered
def _floor_divide(dividend: Dim, divisor: Dim) -> Dim:
    """Python's `//`, except that dividing by zero gives zero: every expression has a value."""
    if isinstance(divisor, Expr):
        if dividend == 0:
            return 0
        low, high = bounds(dividend)
        if low >= 0 and divisor.low >= 0:
            return _call("floordiv", dividend, divisor, 0, high)
        reach = max(abs(low), abs(high))
        return _call("floordiv", dividend, divisor, -reach, reach)
    if divisor <= 0:
        return _floor_divide(-dividend, -divisor) if divisor else 0
    terms = dict(_terms(dividend))
    carried, kept = divmod(terms.pop((), 0), divisor)
    whole = {m: factor // divisor for m, factor in terms.items() if factor % divisor == 0}
    rest = {m: factor for m, factor in terms.items() if m not in whole}
    return _from_terms({**whole, (): carried}) + _divide_remainder(rest, kept, divisor)


def _divide_remainder(terms: Terms, offset: int, divisor: int) -> Dim:
    """(terms + offset) // divisor, where no term is a multiple of the divisor."""
    common = math.gcd(divisor, *terms.values())
    variable = _from_terms({monomial: factor // common for monomial, factor in terms.items()})
    offset, divisor = offset // common, divisor // common
    low, high = ((bound + offset) // divisor for bound in bounds(variable))
    if low == high:
        return low
    inner = _as_atom(variable)
    if isinstance(inner, Applied) and inner.function == "floordiv" and isinstance(inner.right, int):
        return _floor_divide(inner.left + offset * inner.right, inner.right * divisor)
    return _call("floordiv", variable + offset, divisor, low, high)


_calls: weakref.WeakValueDictionary[tuple[Function, Dim, Dim], Applied] = (
    weakref.WeakValueDictionary()
)


def _call(function: Function, left: Dim, right: Dim, low: int, high: int) -> Expr:
    atom = _calls.setdefault((function, left, right), Applied(function, left, right, low, high))
    return Expr({(atom,): 1})


def _symmetric(function: Function, a: Dim, b: Dim, low: int, high: int) -> Dim:
    """Apply a function for which f(a, b) = f(b, a) and f(f(a, b), b) = f(a, b)."""
    for outer, other in ((a, b), (b, a)):
        atom = _as_atom(outer)
        if (
            isinstance(atom, Applied)
            and atom.function == function
            and other in (atom.left, atom.right)
        ):
            return outer
    left, right = sorted((a, b), key=_order)
    return _call(function, left, right, low, high)


def _broadcast_call(a: Dim, b: Dim) -> Dim:
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return _call("broadcast", a, b, min(a_low, b_low), max(a_high, b_high))


def _order(dim: Dim) -> list[tuple[tuple[int, list[int]], int]]:
    return sorted((_rank(monomial), factor) for monomial, factor in _terms(dim).items())


def _as_atom(dim: Dim) -> Atom | None:
    if not isinstance(dim, Expr) or len(dim.terms) != 1:
        return None
    [(monomial, factor)] = dim.terms.items()
    return monomial[0] if factor == 1 and len(monomial) == 1 else None


def _terms(dim: Dim) -> Terms:
    return dim.terms if isinstance(dim, Expr) else {(): int(dim)}


def _from_terms(terms: Terms) -> Dim:
    terms = {monomial: factor for monomial, factor in terms.items() if factor}
    return Expr(terms) if any(terms) else terms.get((), 0)


def _serial(atom: Atom) -> int:
    return atom.serial


def _rank(monomial: Monomial) -> tuple[int, list[int]]:
    """An order on monomials that multiplication preserves, as long division needs."""
    return len(monomial), [atom.serial for atom in reversed(monomial)]
