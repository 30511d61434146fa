"""Turning dimensions into numbers, once their symbols have values."""

import functools
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any, TypeAlias, cast

from epkit_api.dims.expr import Applied, Atom, Dim, Expr, Symbol

Sizes: TypeAlias = Mapping[Symbol, int]
Evaluator: TypeAlias = Callable[[Sizes], list[int]]

_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "floordiv": lambda a, b: a // b if b else 0,
    "min": min,
    "max": max,
    "broadcast": lambda a, b: b if a == 1 else a,
}


def evaluate(dim: Dim, sizes: Sizes) -> int:
    """The value of one dimension. For many, or for many bindings, use `compile_dims`."""
    return _evaluate(dim, sizes, {})


def _evaluate(dim: Dim, sizes: Sizes, seen: dict[Atom, int]) -> int:
    if not isinstance(dim, Expr):
        return dim
    total = 0
    for monomial, term in dim.terms.items():
        for atom in monomial:
            if isinstance(atom, Symbol):
                seen[atom] = sizes[atom]
            elif isinstance(atom, Applied) and atom not in seen:
                left, right = _evaluate(atom.left, sizes, seen), _evaluate(atom.right, sizes, seen)
                seen[atom] = _FUNCTIONS[atom.function](left, right)
            term *= seen[atom]
        total += term
    return total


def compile_dims(dims: Sequence[Dim]) -> Evaluator:
    """A function that evaluates all of `dims`, at some tens of nanoseconds each.

    It is generated Python. Its text holds integers and names made up here, and nothing from a
    model or a stored plan.
    """
    scope: dict[str, Any] = {}
    names: dict[Atom, str] = {}
    lines = ["def evaluate(sizes):"]

    def name_of(atom: Atom) -> str:
        if atom not in names:
            if (
                isinstance(atom, Applied)
                and atom.function == "floordiv"
                and _is_divisor(atom.right)
            ):
                source = f"{spell(atom.left)} // {int(cast(int, atom.right))}"
            elif isinstance(atom, Applied):
                operands, function = f"{spell(atom.left)}, {spell(atom.right)}", f"f{len(names)}"
                scope[function], source = _FUNCTIONS[atom.function], f"{function}({operands})"
            else:
                scope[f"symbol{len(names)}"] = atom
                source = f"sizes[symbol{len(names)}]"
            names[atom] = f"atom{len(names)}"
            lines.append(f"    {names[atom]} = {source}")
        return names[atom]

    def spell(dim: Dim) -> str:
        if not isinstance(dim, Expr):
            return str(int(dim))
        terms = ["*".join([str(int(f)), *map(name_of, m)]) for m, f in dim.terms.items()]
        # Python's compiler recurses once for each plus sign.
        return f"({' + '.join(terms)})" if len(terms) <= 8 else f"sum(({', '.join(terms)}))"

    results = ", ".join([spell(dim) for dim in dims])
    exec(_compiled("\n".join([*lines, f"    return [{results}]"])), scope)
    evaluator: Evaluator = scope.pop("evaluate")
    evaluator.dims = dims  # type: ignore[attr-defined]  # a stored plan holds these in its place
    return evaluator


def _is_divisor(dim: Dim) -> bool:
    return isinstance(dim, int) and dim != 0


@functools.lru_cache(64)
def _compiled(source: str) -> CodeType:
    """A model's small partitions and bodies often need the same text."""
    return compile(source, "<dimensions>", "exec")


class DimTable:
    """Collects the dimensions that a plan needs, each once, to evaluate them all together."""

    def __init__(self) -> None:
        self._indices: dict[Dim, int] = {}

    def index(self, dim: Dim) -> int:
        """Where the value of `dim` will be in the evaluator's result."""
        return self._indices.setdefault(dim, len(self._indices))

    def indices(self, dims: Sequence[Dim]) -> list[int]:
        return [self.index(dim) for dim in dims]

    def compile(self) -> Evaluator:
        return compile_dims(list(self._indices))
