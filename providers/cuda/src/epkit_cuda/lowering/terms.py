"""Elementwise terms as CUDA C: a formula, and the source that reads its operands in packs."""

from collections.abc import Sequence
from dataclasses import replace

from epkit_api.dims import Dim, exact_quotient
from epkit_api.graph import DType
from epkit_api.lowering import BFLOAT, FLOAT, HALF, Apply, Term, View, as_constant, parts_of
from epkit_api.toolkit.views import merged_axes
from epkit_cuda.lowering.elements import C_TYPES, float_bits
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, Called, Code, Typed, instance

WIDEST_LOAD = 16
"""In bytes. Every buffer starts at a multiple of it."""

_IN_MATH_LIBRARY = (
    "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Pow Sin Sinh "
    "Sqrt Tan Tanh"
)
FUNCTIONS = {
    **{name: f"{name.lower()}f" for name in _IN_MATH_LIBRARY.split()},
    **dict.fromkeys(("And", "BitwiseAnd"), "op::bits_and"),
    **dict.fromkeys(("Or", "BitwiseOr"), "op::bits_or"),
    "Abs": "op::absolute",
    "Add": "op::add",
    "BitwiseNot": "op::bits_not",
    "BitwiseXor": "op::bits_xor",
    "Cast": "op::same",
    "Div": "op::divide",
    "Equal": "op::equal",
    "Gelu": "op::gelu",
    "Less": "op::less",
    "LessOrEqual": "op::less_or_equal",
    "Max": "larger",
    "Min": "smaller",
    "Mod": "op::floored_remainder",
    "Mul": "op::multiply",
    "Neg": "op::negate",
    "Not": "op::invert",
    "NotEqual": "op::not_equal",
    "PRelu": "op::leaky_relu",
    "Relu": "op::relu",
    "Remainder": "op::truncated_remainder",
    "Round": "rintf",
    "Sigmoid": "op::sigmoid",
    "Sign": "op::sign",
    "Softplus": "op::softplus",
    "Sub": "op::subtract",
    "Where": "op::choose",
}
_FOR_16_BITS = {**FUNCTIONS, "Gelu": "op::rough_gelu", "Sigmoid": "op::rough_sigmoid"}


def computes(builder: Launches, term: Apply) -> bool:
    return term.function in FUNCTIONS and (term.function, term.dtype) != ("Mod", FLOAT)


def merged(views: Sequence[View], *, spared: int = 0) -> list[View]:
    """Views of one shape, with as few axes as walk them alike. The last `spared` stay apart."""
    cut = views[0].rank - spared
    axes = merged_axes(views[0].shape[:cut], [view.strides[:cut] for view in views], rank=1)
    shape = (*(axis.size for axis in axes), *views[0].shape[cut:])
    return [
        replace(view, shape=shape, strides=(*(a.strides[i] for a in axes), *view.strides[cut:]))
        for i, view in enumerate(views)
    ]


def lanes_of(outputs: Sequence[View], inputs: Sequence[View] = ()) -> int:
    """How many elements along their last axis all can move at once. An input may repeat one."""
    packed = [*outputs, *(view for view in inputs if view.strides[-1] != 0)]
    if any(view.strides[-1] != 1 for view in packed):
        return 1
    multiples = [
        dim for view in packed for dim in (view.offset, view.shape[-1], *_steps(view)[:-1])
    ]
    sizes = [view.dtype.itemsize for view in packed]
    lanes = min(WIDEST_LOAD // min(sizes), 2 * WIDEST_LOAD // max(sizes))
    return common_power_of_two(multiples, lanes)


def common_power_of_two(dims: Sequence[Dim], most: int) -> int:
    """The largest that is known to divide them all."""
    while any(exact_quotient(dim, most) is None for dim in dims):
        most //= 2
    return most


def trivial_fixed(dims: Sequence[Dim]) -> list[Code | Dim]:
    """Sizes or strides, of which 0 and 1 are compiled in. Others would make too many kernels."""
    return [Code(f"{dim}") if dim in (0, 1) else dim for dim in dims]


def source_of(
    builder: Launches, term: Term, views: Sequence[View], dtype: DType, lanes: int, result: DType
) -> Argument:
    """Packs of the term in `dtype`, for a kernel that gives `result`.

    `views` stand for the term's own, with the axes of the places that the kernel asks for.
    """
    operands = [
        Typed(instance("Strided", view.dtype, view.rank), [view, trivial_fixed(_steps(view))])
        for view in views
    ]
    loads = parts_of(term)[0]
    if isinstance(term, Apply) and (term.function, term.dtype) == ("Cast", dtype):
        term = term.operands[0]  # the source converts whole packs
    return Called(
        instance("source", dtype, lanes), [formula(builder, term, loads, result), *operands]
    )


def formula(
    builder: Launches, root: Term, loads: Sequence[View], result: DType = FLOAT
) -> Argument:
    """A lambda from an element of each load to the term, as exact as such a `result` needs."""
    applied = parts_of(root)[1]
    numbers = {id(term): number for number, term in enumerate(applied)}
    functions = _FOR_16_BITS if result in (HALF, BFLOAT) else FUNCTIONS

    def name_of(term: Term) -> str:
        if isinstance(term, View):
            return f"x{loads.index(term)}"
        if isinstance(term, Apply):
            return f"t{numbers[id(term)]}"
        return f"__uint_as_float({float_bits(term):#x}u)"

    lines = []
    for term in applied:
        operands = [f"wide({name_of(operand)})" for operand in term.operands]
        if _may_divide_by_zero(term):
            operands[1] = f"op::divisor({operands[1]}, fault)"
        call = f"{functions[term.function]}({', '.join(operands)})"
        lines.append(f"const auto {name_of(term)} = as<{C_TYPES[term.dtype]}>({call});")
    parameters = ", ".join(f"{C_TYPES[view.dtype]} x{i}" for i, view in enumerate(loads))
    body = "".join(f"\n            {line}" for line in [*lines, f"return {name_of(root)};"])
    rest = f"]({parameters}) {{{body}\n        }}"
    if any(map(_may_divide_by_zero, applied)):
        return Typed(Code("[fault = Fault"), builder.fault("integer division by zero"), rest)
    return Code(f"[{rest}")


def _steps(view: View) -> list[Dim]:
    return [0 if size == 1 else step for size, step in zip(view.shape, view.strides, strict=True)]


def _may_divide_by_zero(term: Apply) -> bool:
    if term.function not in ("Div", "Mod", "Remainder") or term.dtype == FLOAT:
        return False
    divisor = as_constant(term.operands[1]) if isinstance(term.operands[1], View) else None
    return divisor is None or not divisor.read().all()
