"""Arithmetic, comparisons and logic, applied to each element after broadcasting."""

from epkit_api.dims import Shape
from epkit_api.ops.checks.expectations import expect_choice, expect_scalar
from epkit_api.ops.definition import Moved, Trait, define
from epkit_api.ops.site import Site


@define(
    *"Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Erf Exp Expm1 Floor IsInf "
    "IsNaN Log Log1p Neg Not Reciprocal Round Sign Sin Sinh Sqrt Tan Tanh".split(),
    traits=Trait.ELEMENTWISE,
)
def unary(site: Site) -> Shape:
    return site.shape(0)


@define(
    *"Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual "
    "Max Mean Min Mul Or Pow Sub Sum Where Xor".split(),
    traits=Trait.ELEMENTWISE,
)
def broadcasting(site: Site) -> Shape:
    if not site.node.inputs:
        site.fail("it needs at least one input")
    return site.broadcast(*map(site.shape, range(len(site.node.inputs))))


@define("Mod", traits=Trait.ELEMENTWISE)
def mod(site: Site) -> Shape:
    expect_choice(site, "fmod", 0, 1)
    return broadcasting(site)


@define("BitShift", traits=Trait.ELEMENTWISE)
def bit_shift(site: Site) -> Shape:
    expect_choice(site, "direction", "LEFT", "RIGHT")
    return broadcasting(site)


@define(
    "Clip",
    moved=[Moved("min", 1, 11, "float32"), Moved("max", 2, 11, "float32")],
    traits=Trait.ELEMENTWISE,
)
def clip(site: Site) -> Shape:
    """Before opset 11 the bounds are float32, whatever the type of the data."""
    for index in (1, 2):
        expect_scalar(site, index)
    return site.shape(0)
