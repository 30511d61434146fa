"""One step of gradient descent.

After the rate and the step count come all the tensors, then all their gradients, then each kind of
running state. The outputs are in the same order, without the gradients.
"""

from epkit_api.graph import DType, Node
from epkit_api.ops.checks.expectations import expect_choice, expect_scalar
from epkit_api.ops.definition import Inferred, define
from epkit_api.ops.schema import TRAINING
from epkit_api.ops.site import Site


def _dtypes(node: Node) -> list[DType | None]:
    """Each output has the dtype of the input that it replaces."""
    operands = node.reads[2:]
    count = len(operands) // (4 if node.op_type == "Adam" else 3)
    return [value.dtype for value in operands[:count] + operands[2 * count :]]


@define("Adagrad", domain=TRAINING, dtypes=_dtypes)
def adagrad(site: Site) -> list[Inferred]:
    return _step(site, states=1)


@define("Adam", domain=TRAINING, dtypes=_dtypes)
def adam(site: Site) -> list[Inferred]:
    return _step(site, states=2)


@define("Momentum", domain=TRAINING, dtypes=_dtypes)
def momentum(site: Site) -> list[Inferred]:
    expect_choice(site, "mode", "standard", "nesterov")
    return _step(site, states=1)


def _step(site: Site, states: int) -> list[Inferred]:
    expect_scalar(site, 0)
    expect_scalar(site, 1)
    inputs, outputs = len(site.node.inputs), len(site.node.outputs)
    count, extra = divmod(inputs - 2, 2 + states)
    if extra or outputs > count * (1 + states):
        message = "each tensor needs {} inputs and gives {} outputs, but there are {} and {}"
        site.fail(message, 2 + states, 1 + states, inputs - 2, outputs)
    shapes = [site.shape(index) for index in range(2, inputs)]
    tensors: list[Inferred] = [site.broadcast(*shapes[at::count]) for at in range(count)]
    return tensors + [
        site.broadcast(shapes[at % count], shapes[count + at % count], shapes[at])
        for at in range(2 * count, len(shapes))
    ]
