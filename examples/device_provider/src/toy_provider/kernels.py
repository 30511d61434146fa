"""The made-up device's kernels. A real provider launches its own in their place."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from epkit_api import Array, RunError
from epkit_api.lowering.plan import Strided
from toy_provider.driver import elements

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name.lower()) for name in "Abs Add Cos Exp Log Sin Sqrt Tanh".split()},
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Neg": np.negative,
    "Max": np.maximum,
    "Min": np.minimum,
    "Pow": np.power,
    "Erf": np.frompyfunc(math.erf, 1, 1),
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Not": np.logical_not,
    "Where": np.where,
    "Cast": np.asarray,
}
REDUCTIONS: dict[str, Callable[[Array], Any]] = {
    "sum": lambda x: x.sum(1),
    "mean": lambda x: x.sum(1) / x.shape[1],
    "max": lambda x: x.max(1, initial=-np.inf if x.dtype.kind == "f" else _lowest(x)),
}


def run(name: str, arguments: Sequence[Strided | int], details: dict[str, Any]) -> None:
    operands = [elements(*item) if isinstance(item, Strided) else item for item in arguments]
    with np.errstate(all="ignore"):
        _KERNELS[name](*operands, **details)


def _compute(output: Array, *inputs: Array, program: list[Any]) -> None:
    """An operand is the number of an input or of an earlier result, or else a float."""
    values = list(inputs)
    for function, dtype, operands in program:
        given = [values[o] if isinstance(o, int) else np.float32(o) for o in operands]
        values.append(np.asarray(FUNCTIONS[function](*given)).astype(dtype))
    output[...] = values[-1]


def _reduce(x: Array, output: Array, outer: int, length: int, inner: int, kind: str) -> None:
    output.ravel("K")[:] = REDUCTIONS[kind](x.ravel("K").reshape(outer, length, inner)).ravel()


def _gather(table: Array, indices: Array, points: Array, node: str) -> None:
    outer, inner = np.arange(len(points))[:, None, None], np.arange(points.shape[2])
    try:
        points[...] = table[(outer, *np.moveaxis(indices, -1, 0), inner)]
    except IndexError:
        raise RunError(f"{node}: an index is out of range") from None


def _sequence(output: Array, start: int, step: int) -> None:
    output[...] = start + step * np.arange(len(output))


def _lowest(x: Array) -> int:
    return 0 if x.dtype.kind == "b" else int(np.iinfo(x.dtype).min)


_KERNELS: dict[str, Callable[..., object]] = {
    "compute": _compute,
    "gather": _gather,
    "matmul": np.matmul,
    "reduce": _reduce,
    "sequence": _sequence,
}
