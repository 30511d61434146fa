"""More ways for a random graph to grow: what Qualcomm's plugin fuses, or reads attributes of."""

import math

import numpy as np

from tests.support import random_moves as common
from tests.support.random_graphs import Misfit

FLOAT = common.FLOAT
UNARY = """Abs Atan Celu Cos Elu Erf Exp Gelu HardSigmoid HardSwish LeakyRelu Log Mish Neg
    Reciprocal Relu Selu Sigmoid Sin Softplus Softsign Sqrt Tanh ThresholdedRelu""".split()
REDUCTIONS = "L1 L2 LogSumExp Max Mean Min Prod Sum SumSquare".split()


def _fresh(g, *ranks):
    sizes = 1, 1, 2, 3, 4, 4, 6, 8, 5, 7
    return g.input([g.one_of(*sizes) for _ in range(g.one_of(*ranks))])


def _floats(g, numbers):
    return g.constant(numbers, np.float32)


def _weights(g, *shape):
    return _floats(g, np.random.default_rng(g.rng.getrandbits(32)).integers(-6, 7, shape) / 4)


def _near(g, right, *wrong):
    return g.one_of(*wrong) if g.chance(0.2) else right


# Each of these applies one operator to `x`. `side` prepares any other tensor that it reads.


def pointwise(g, x, side):
    name = g.one_of(*UNARY)
    if name in ("Log", "Reciprocal", "Sqrt"):
        x = side(g.op("Add", x, _floats(g, 3)))
    attributes = {"approximate": g.one_of("none", "tanh")} if name == "Gelu" else {}
    if name in ("Celu", "Elu", "HardSigmoid", "LeakyRelu", "Selu", "ThresholdedRelu"):
        attributes["alpha"] = g.one_of(1.1, 0.2, 1 / 6, 0.6, 2.1)
    if name in ("HardSigmoid", "Selu") and g.chance(0.5):
        attributes["beta" if name == "HardSigmoid" else "gamma"] = g.one_of(0.5, 0.25)
    return g.op(name, x, **attributes)


def bounded(g, x, side):
    low, high = (g.one_of(None, _floats(g, g.one_of(-1, 0, 0.5, 1, 6))) for _ in range(2))
    return g.op("Clip", x, low, high)


def pairwise(g, x, side):
    name = g.one_of("Add", "Div", "Max", "Mean", "Min", "Mul", "Pow", "PRelu", "Sub", "Sum")
    if name in ("Div", "Pow"):
        number = np.full([1] * g.one_of(0, 0, 1, x.rank + 1), g.one_of(2, 3, 1, 4))
        return g.op(name, x, side(_floats(g, number)) if name == "Div" else _floats(g, number))
    count = g.one_of(0, 1, 2) if name in ("Max", "Mean", "Min", "Sum") else 1
    operands = [x, *[side(g.broadcasting(x)) for _ in range(count)]]
    return g.op(name, *(operands if name == "PRelu" or g.chance(0.5) else operands[::-1]))


def reduction(g, x, side):
    axes = list({axis % x.rank: axis for axis in (g.axis(x), g.axis(x))}.values())
    flags = {"keepdims": g.one_of(0, 1), "noop_with_empty_axes": int(g.chance(0.2))}
    return g.op("Reduce" + g.one_of(*REDUCTIONS), x, _near(g, axes, None, []), **flags)


def along_axis(g, x, side):
    name, axis = g.one_of("CumSum", "LogSoftmax", "LpNormalization", "Softmax"), g.axis(x)
    if name == "CumSum":
        return g.op(name, x, axis, exclusive=g.one_of(0, 1), reverse=g.one_of(0, 1))
    return g.op(name, x, axis=axis, **{"p": g.one_of(1, 2)} if name == "LpNormalization" else {})


def normalization(g, x, side):
    if x.rank < 2:
        raise Misfit
    kind, channels = g.one_of("Batch", "Group", "Instance", "Layer", "LRN"), x.shape[1]
    attributes, shape = {"epsilon": g.one_of(0.1, 0.5)}, [channels]
    if kind == "LRN":
        return g.op(kind, x, size=g.one_of(1, 2, 3, 5), alpha=0.5, beta=g.one_of(0.75, 0.5))
    if kind == "Group":
        attributes["num_groups"] = g.one_of(1, channels, math.gcd(channels, 2))
    if kind == "Layer":
        attributes["axis"] = axis = g.one_of(-1, g.axis(x))
        shape = x.shape[axis:]
    weights = [side(_weights(g, *shape)) for _ in range(2)]
    if kind == "Batch":
        weights += [_weights(g, channels), _floats(g, [0.5] * channels)]
    return g.op(kind + "Normalization", x, *weights, **attributes)


def _window(g, x):
    def each(*choices):
        return [g.one_of(*choices) for _ in x.shape[2:]]

    if x.rank < 3:
        raise Misfit
    window = {"kernel_shape": each(1, 2, 3, 3, 4), "strides": each(1, 1, 2, 2, 3)}
    if g.chance(0.3):
        return {**window, "auto_pad": g.one_of("SAME_UPPER", "SAME_LOWER", "VALID")}
    sizes = window["kernel_shape"] * 2
    pads = g.one_of([0] * len(sizes), [k // 2 for k in sizes], list(map(g.rng.randrange, sizes)))
    return {**window, "pads": pads, **({"dilations": each(1, 2)} if g.chance(0.2) else {})}


def pooling(g, x, side):
    name = g.one_of("AveragePool", "LpPool", "MaxPool", "MaxPool")
    if g.chance(0.15):
        return g.op("Global" + name, x)
    window = {**_window(g, x), "ceil_mode": int(g.chance(0.3))}
    extra = {"AveragePool": {"count_include_pad": g.one_of(0, 1)}, "LpPool": {"p": g.one_of(1, 2)}}
    return g.op(name, x, **window, **extra.get(name, {}))


def convolution(g, x, side):
    window, channels = _window(g, x), x.shape[1]
    group = g.one_of(1, 1, channels, math.gcd(channels, 2))
    maps, name = group * g.one_of(1, 1, 2, 3), g.one_of("Conv", "Conv", "ConvTranspose")
    shape = (maps, channels // group) if name == "Conv" else (channels, maps // group)
    if name == "ConvTranspose" and g.chance(0.3):
        window["output_padding"] = list(map(g.rng.randrange, window["strides"]))
    weights = side(_weights(g, *shape, *window["kernel_shape"]))
    return g.op(name, x, weights, g.one_of(None, _weights(g, maps)), group=group, **window)


def product(g, x, side):
    columns = g.one_of(1, 3, 8)
    if x.rank != 2 or g.chance(0.3):
        batch = g.one_of((), x.shape[:-2], (2, *[1] * (x.rank - 2)))
        shape = _near(g, (*batch, x.shape[-1], columns), x.shape[-1:])
        return g.op("MatMul", x, side(g.operand(shape)))
    flip, other = int(g.chance(0.3)), g.one_of(0, 1)
    weights = side(g.operand((x.shape[1 - flip], columns)[:: -1 if other else 1]))
    shape = g.one_of([columns], [1, columns], [1], [], [x.shape[flip], columns], [x.shape[flip], 1])
    scales = {"alpha": _near(g, 1.0, 0.5), "beta": _near(g, 1.0, 2.0, 0.0)}
    bias = g.one_of(None, g.operand(shape))
    return g.op("Gemm", x, weights, bias, transA=flip, transB=other, **scales)


def resize(g, x, side):
    mappings = "align_corners asymmetric half_pixel half_pixel_symmetric pytorch_half_pixel"
    attributes = {
        "mode": g.one_of("nearest", "nearest", "linear", "linear", "cubic"),
        "coordinate_transformation_mode": g.one_of(*mappings.split()),
        "nearest_mode": g.one_of("floor", "floor", "round_prefer_floor", "round_prefer_ceil"),
    }
    if attributes["mode"] != "nearest" and g.chance(0.2):
        attributes["antialias"] = 1
    fixed = _near(g, 2, 1)
    if g.chance(0.5):
        scales = [1 if axis < fixed else g.one_of(1, 2, 3, 0.5) for axis in range(x.rank)]
        return g.op("Resize", x, None, _floats(g, scales), **attributes)
    sizes = [g.one_of(1, 2, 3, 4, 9) for _ in x.shape[fixed:]]
    return g.op("Resize", x, None, None, [*x.shape[:fixed], *sizes], **attributes)


def padding(g, x, side):
    amounts = [g.one_of(0, 0, 1, 2, _near(g, 0, -1)) for _ in range(2 * x.rank)]
    value = g.one_of(None, _floats(g, g.one_of(0, 1, -0.5)))
    return g.op("Pad", x, amounts, value, mode=g.one_of("constant", "constant", "edge", "reflect"))


def moving(g, x, side):
    axis = g.axis(x)
    step, size = g.one_of(1, 2, -1, -2), x.shape[axis]
    start, end = (g.rng.randint(-size - 2, size + 2) for _ in range(2))
    return g.one_of(
        lambda: g.op("Transpose", x, perm=g.rng.sample(range(x.rank), x.rank)),
        lambda: g.op("Reshape", x, g.one_of([-1], [0, -1], [1, -1, 1])),
        lambda: g.op("Flatten", x, axis=axis),
        lambda: g.op("Unsqueeze", x, [axis]),
        lambda: g.op("Squeeze", x, g.one_of(None, [], [axis])),
        lambda: g.op("Identity", x),
        lambda: g.op("Slice", x, [start], [end], [axis], [step]),
        lambda: g.op("Gather", x, g.one_of(0, -1, [-1, 0], [[0], [-1]]), axis=axis),
        lambda: g.op("GatherElements", x, np.full(x.shape, -1).tolist(), axis=axis),
        lambda: g.op("GatherND", x, g.one_of([[0], [-1]], [[0, -1]], [0])),
        lambda: g.op("Tile", x, [g.one_of(1, 2) for _ in x.shape]),
        lambda: g.op("Expand", x, [g.one_of(1, 3) if n == 1 else 1 for n in (1, *x.shape)]),
        lambda: g.op("Concat", x, side(g.operand(x.shape, x.dtype)), axis=axis),
        lambda: g.op("Split", x, outputs=2, num_outputs=2, axis=axis)[g.one_of(0, 1)],
        lambda: g.op("Where", g.broadcasting(x, np.bool_), x, side(g.broadcasting(x))),
        lambda: g.op("DepthToSpace", x, blocksize=2, mode=g.one_of("CRD", "DCR")),
        lambda: g.op("SpaceToDepth", x, blocksize=2),
        lambda: g.op("TopK", x, [1], outputs=2, axis=axis, largest=g.one_of(0, 1))[0],
    )()


_IMAGE_OPERATORS = (pooling, convolution, resize)
_OPERATORS = (
    *(pointwise, pointwise, bounded, pairwise, pairwise, reduction, along_axis, normalization),
    *(product, padding, moving, moving, moving, *_IMAGE_OPERATORS),
)


def _drawn(g):
    operator = g.one_of(*_OPERATORS)
    ranks = (3, 4, 4, 4, 5) if operator in _IMAGE_OPERATORS else (1, 2, 2, 3, 4, 4, 5)
    return operator, _fresh(g, *ranks)


def float_operator(g):
    operator, x = _drawn(g)
    operator(g, x, lambda tensor: tensor)


def _rounded(g, x, dtype):
    """To a grid that covers the example, and is fine enough for one step to be a small error."""
    limits = np.iinfo(dtype)
    largest = max(float(np.abs(x.example).max(initial=0)), 0.5) * g.one_of(1.13, 1.27)
    scale = _floats(g, 2 * largest / (limits.max - limits.min))
    middle = (limits.min + limits.max + 1) // 2
    zero = g.constant(middle + g.one_of(0, 0, 5, -9), dtype)
    return _through(g, x, scale, zero), scale, zero


def _through(g, x, scale, zero):
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale, zero), scale, zero)


def quantized_group(g):
    (operator, x), dtype = _drawn(g), g.one_of(np.uint8, np.uint8, np.int8, np.uint16, np.int16)

    def side(tensor):
        return _rounded(g, tensor, _near(g, dtype, np.uint8, np.int8))[0]

    # The inputs' quarters lie on this grid, so no tie is rounded before the operator.
    scale = _floats(g, 2.0 ** g.one_of(-5, -6) / 256 ** (np.dtype(dtype).itemsize - 1))
    zero = g.constant(np.iinfo(dtype).max // 2 + 1 if np.iinfo(dtype).min == 0 else 0, dtype)
    y = operator(g, _through(g, x, scale, zero), side)
    if g.chance(0.2):
        y = g.one_of(lambda: g.op("Relu", y), lambda: bounded(g, y, side))()
    if g.chance(0.25):
        _through(g, y, scale, zero)
    else:
        _rounded(g, y, _near(g, dtype, np.uint8, np.uint16))


def indices(g):
    x = _fresh(g, 1, 2, 3, 4)
    axis, flag = g.axis(x), g.one_of(0, 1)
    if g.chance(0.5):
        name, last = g.one_of("ArgMax", "ArgMin"), int(g.chance(0.3))
        g.op(name, x, axis=axis, keepdims=flag, select_last_index=last)
    else:
        g.op("TopK", x, [g.one_of(1, 2)], outputs=2, axis=axis, largest=flag)


def integers(g):
    dtype = g.one_of(np.int32, np.int32, np.int32, np.int8, np.uint8)
    x = g.input([g.one_of(1, 3, 5, 8) for _ in range(g.one_of(1, 2, 4))], dtype)
    if g.chance(0.3):
        x = g.op("Mul", x, g.constant(g.one_of(3, 50021) if dtype == np.int32 else 3, dtype))
    other = g.one_of(g.broadcasting(x), g.constant(g.one_of(2, 3), dtype))
    of_any_type = [
        lambda: g.op(g.one_of("Add", "Max", "Min", "Mul", "Sub"), x, other),
        lambda: g.op(g.one_of("Equal", "GreaterOrEqual", "Less"), x, other),
        lambda: g.op("Div", x, g.constant(g.one_of(2, 3), dtype)),
        lambda: g.op(g.one_of("Abs", "Sign"), x),
        lambda: g.op("Clip", x, g.constant(1, dtype), g.constant(4, dtype)),
        lambda: g.op(g.one_of("ReduceMax", "ReduceMin"), x, [g.axis(x)]),
        lambda: g.op(g.one_of("ArgMax", "ArgMin"), x, axis=g.axis(x)),
        lambda: g.op("Pad", x, [1, 1], g.constant(5, dtype), [g.axis(x)]),
        lambda: g.op("Cast", x, to=g.one_of(6, 7, 9)),
        lambda: g.op("Where", g.broadcasting(x, np.bool_), x, other),
        lambda: moving(g, x, lambda tensor: tensor),
    ]
    of_words = [
        lambda: g.op("Pow", x, g.constant(2, dtype)),
        lambda: g.op(g.one_of("Neg", "Relu"), x),
        lambda: g.op(g.one_of("ReduceMean", "ReduceProd"), x, [g.axis(x)]),
        lambda: g.op("CumSum", x, g.axis(x)),
        lambda: g.op("MatMul", x, g.operand([x.shape[-1], 2], dtype)),
    ]
    g.one_of(*of_any_type, *of_words * (dtype == np.int32))()


def _also_read(g, *tensors):
    """A fusion must keep what is read outside it."""
    if g.chance(0.2):
        g.op("Neg", g.one_of(*tensors))


def scaled_softmax(g):
    x = _fresh(g, 2, 3, 4)
    factor = g.one_of(g.scalar(g.one_of(0.5, 2, -2, 0)), g.broadcasting(x))
    scaled = g.op("Mul", *g.one_of((x, factor), (factor, x)))
    g.op("Softmax", scaled, axis=g.one_of(-1, g.axis(x)))
    _also_read(g, scaled)


def layer_norm(g):
    x = _fresh(g, 2, 3, 4)
    axes = g.one_of([-1], [-1], [-2, -1], [g.axis(x)])
    centred = g.op("Sub", x, g.op("ReduceMean", _near(g, x, g.operand(x.shape)), axes))
    square = g.op("Pow", centred, g.scalar(_near(g, 2, 4)))
    variance = g.op("ReduceMean", square, _near(g, axes, [0]))
    y = g.op("Div", _near(g, centred, x), g.op("Sqrt", g.op("Add", variance, g.scalar(0.1))))
    for name in ("Mul", "Add")[: g.one_of(0, 1, 2, 2)]:
        y = g.op(name, y, g.one_of(_weights(g, x.shape[-1]), g.broadcasting(x)))
    _also_read(g, centred, variance)


def unit_length(g):
    x = _fresh(g, 2, 3, 4)
    length = g.op("ReduceL2", x, g.one_of([-1], [g.axis(x)], [-2, -1]))
    floor = _floats(g, g.one_of(0.01, 1.5))
    length = g.op("Clip", length, floor) if g.chance(0.5) else g.op("Add", length, floor)
    if g.chance(0.4):
        length = g.op("Expand", length, list(x.shape))
    g.op("Div", _near(g, x, g.operand(x.shape)), length)


def gelu(g):
    x = _fresh(g, 1, 2, 4)

    def number(right):
        return g.scalar(_near(g, right, right * 1.3, -right))

    def same():
        return x if g.chance(0.85) else g.operand(x.shape)

    if g.chance(0.6):
        inner = g.one_of(
            lambda: g.op("Div", same(), number(math.sqrt(2))),
            lambda: g.op("Mul", same(), number(math.sqrt(0.5))),
        )()
        bend = g.op("Erf", inner)
    else:
        cube = g.one_of(
            lambda: g.op("Pow", x, g.scalar(_near(g, 3, 2))),
            lambda: g.op("Mul", g.op("Mul", x, x), same()),
        )()
        inner = g.op("Add", same(), g.op("Mul", cube, number(0.044715)))
        bend = g.op("Tanh", g.op("Mul", inner, number(math.sqrt(2 / math.pi))))
    factors = g.rng.sample([same(), number(0.5), g.op("Add", bend, number(1))], 3)
    g.op("Mul", g.op("Mul", *factors[:2]), factors[2])
    _also_read(g, inner, bend)


def gate(g):
    x = _fresh(g, 1, 2, 4)
    slope, offset = _near(g, 1 / 6, 0.2), _near(g, 0.5, 0.25)
    opening = g.op("HardSigmoid", x, alpha=slope, beta=offset)
    g.op("Mul", *g.rng.sample([_near(g, x, g.operand(x.shape)), opening], 2))
    _also_read(g, opening)


def _factors(g, count, rank):
    shape = []
    for _ in range(rank - 1):
        shape.append(g.one_of(*[n for n in (1, 2, 2, 3, 4) if count % n == 0]))
        count //= shape[-1]
    return g.rng.sample([*shape, count], rank)


def rearranging(g):
    n, c, h, w = g.one_of(1, 2), g.one_of(4, 6), g.one_of(2, 4), g.one_of(2, 4)
    x = g.input([n, c, h, w])
    shape, order, result = g.one_of(
        ([n, 2, c // 2, h, w], [0, 2, 1, 3, 4], [n, c, h, w]),
        ([n, c, h // 2, 2, w // 2, 2], [0, 3, 5, 1, 2, 4], [n, c * 4, h // 2, w // 2]),
        ([n, c, h // 2, 2, w // 2, 2], [0, 1, 3, 5, 2, 4], [n, c * 4, h // 2, w // 2]),
        ([n, c // 2, 2, h // 2, 2, w], [0, 1, 3, 2, 4, 5], [-1, 2, 2, w]),
    )
    if g.chance(0.3):
        x = g.op("Conv", x, _weights(g, c, c, 1, 1))
    shape = _near(g, shape, _factors(g, x.example.size, g.rng.randint(2, 6)))
    if len(shape) != len(order) or g.chance(0.2):
        order = g.rng.sample(range(len(shape)), len(shape))
    moved = g.op("Transpose", g.op("Reshape", x, shape), perm=order)
    y = g.op("Reshape", moved, _near(g, result, _factors(g, x.example.size, g.rng.randint(1, 5))))
    if y.rank == 4 and g.chance(0.3):
        g.op("Conv", y, _weights(g, 2, y.shape[1], 1, 1))
    elif g.chance(0.3):
        g.op("Transpose", y, perm=g.rng.sample(range(y.rank), y.rank))
    _also_read(g, moved)


def reshaped_product(g):
    x = g.input([g.one_of(1, 2, 4) for _ in range(g.one_of(2, 3, 4))])
    y = g.op("Reshape", x, g.one_of([-1, x.shape[-1]], [0, -1], [-1, 2]))
    flip, other = int(g.chance(0.2)), int(g.chance(0.3))
    weights = _weights(g, *(y.shape[1 - flip], 4)[:: -1 if other else 1])
    scales = {"alpha": _near(g, 1.0, 0.5), "beta": _near(g, 1.0, 2.0)}
    bias = g.one_of(None, _weights(g, 4), _weights(g, 1))
    y = g.op("Gemm", y, weights, bias, transA=flip, transB=other, **scales)
    if g.chance(0.5):
        g.op("Reshape", y, g.one_of([*x.shape[:-1], -1], [1, -1, 2]))


PATTERNS = (scaled_softmax, layer_norm, unit_length, gelu, gate, rearranging, reshaped_product)
THEMES = {
    "attributes": (*[float_operator] * 8, indices, integers),
    "groups": (quantized_group,),
    "patterns": PATTERNS,
}
