"""Activation functions, plain and gated."""

from epkit_api.dims import Shape
from epkit_api.ops.checks.expectations import expect_choice
from epkit_api.ops.definition import Trait, define
from epkit_api.ops.site import Site


@define(
    *"Celu Elu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Shrink Sigmoid Softplus Softsign "
    "Swish ThresholdedRelu".split(),
    traits=Trait.ELEMENTWISE,
)
def activation(site: Site) -> Shape:
    return site.shape(0)


@define("PRelu", traits=Trait.ELEMENTWISE)
def prelu(site: Site) -> Shape:
    site.broadcast_to(site.shape(1), site.shape(0), "the slope")
    return site.shape(0)


@define("Gelu", traits=Trait.ELEMENTWISE)
def gelu(site: Site) -> Shape:
    expect_choice(site, "approximate", "none", "tanh")
    return site.shape(0)


@define("GeGLU", traits=Trait.ELEMENTWISE)
def geglu(site: Site) -> Shape:
    expect_choice(site, "approximate", "none", "tanh")
    return gated(site)


@define("SwiGLU", traits=Trait.ELEMENTWISE)
def gated(site: Site) -> Shape:
    gate = site.shape(0)
    pairs = zip(gate, site.shape(1, len(gate)), strict=True)
    return tuple(site.same(a, b, "the sizes of the gate and the value") for a, b in pairs)


@define("Hardmax", "LogSoftmax", "Softmax")
def softmax(site: Site) -> Shape:
    site.axis(site.attributes["axis"], len(site.shape(0)))
    return site.shape(0)
