"""Elementwise terms. Each becomes one generated kernel."""

from collections.abc import Sequence

from epkit_api.dims import Dim, exact_quotient
from epkit_api.lowering import FLOAT, Apply, Term, View, as_constant, parts_of
from epkit_api.toolkit.views import Axis, merged_axes
from epkit_cuda.lowering.elements import C_TYPES, float_bits
from epkit_cuda.lowering.grids import thread_for_each
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, Code, Typed, instance

_LANES = 4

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
    "Sign": "op::sign",
    "Softplus": "op::softplus",
    "Sub": "op::subtract",
    "Where": "op::choose",
}


def computes(builder: Launches, term: Apply) -> bool:
    return term.function in FUNCTIONS and (term.function, term.dtype) != ("Mod", FLOAT)


def compute(builder: Launches, term: Term, output: View, when: Dim = 1) -> None:
    """Fill the output with the term, whose views broadcast to it."""
    loads, order = parts_of(term)[0], builder.order(output)
    views = [view.broadcast_to(output.shape).transposed(order) for view in (output, *loads)]
    axes = merged_axes(views[0].shape, [view.strides for view in views], rank=1)
    lanes = _LANES if _moves_in_packs(views, axes) else 1
    packs = output.size // lanes
    builder.launch(
        "map",
        instance("map", lanes, len(axes)),
        thread_for_each(packs).only_if(when),
        packs,
        [[axis.size for axis in axes]],
        formula(builder, term, loads),
        *(
            Typed(instance("Strided", view.dtype, len(axes)), [view, [a.strides[i] for a in axes]])
            for i, view in enumerate(views)
        ),
    )


def _moves_in_packs(views: Sequence[View], axes: Sequence[Axis]) -> bool:
    """Whether the output's rows are whole, aligned packs, and each input's too or else repeats."""
    *outer, inner = axes
    multiples = [inner.size]
    for index, (view, stride) in enumerate(zip(views, inner.strides, strict=True)):
        if stride == 1:
            multiples += [view.offset, *(axis.strides[index] for axis in outer)]
        elif stride != 0 or index == 0:
            return False
    return all(exact_quotient(dim, _LANES) is not None for dim in multiples)


def formula(builder: Launches, root: Term, loads: Sequence[View]) -> Argument:
    """A lambda from an element of each load to the result."""
    applied = parts_of(root)[1]
    numbers = {id(term): number for number, term in enumerate(applied)}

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
        call = f"{FUNCTIONS[term.function]}({', '.join(operands)})"
        lines.append(f"const auto {name_of(term)} = as<{C_TYPES[term.dtype]}>({call});")
    parameters = ", ".join(f"{C_TYPES[view.dtype]} x{i}" for i, view in enumerate(loads))
    body = "".join(f"\n            {line}" for line in [*lines, f"return {name_of(root)};"])
    rest = f"]({parameters}) {{{body}\n        }}"
    if any(map(_may_divide_by_zero, applied)):
        return Typed(Code("[fault = Fault"), builder.fault("integer division by zero"), rest)
    return Code(f"[{rest}")


def _may_divide_by_zero(term: Apply) -> bool:
    if term.function not in ("Div", "Mod", "Remainder") or term.dtype == FLOAT:
        return False
    divisor = as_constant(term.operands[1]) if isinstance(term.operands[1], View) else None
    return divisor is None or not divisor.read().all()
