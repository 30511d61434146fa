import numpy as np
import onnx
import pytest

from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native, cpu_session

SPECIAL = np.float32(
    [0, -0.0, np.nan, np.inf, -np.inf, 1, -1, 0.5, -0.5, 1.5, 2.5, 1e-45, 3.4e38, -3.4e38]
)
EVERY_EXPONENT = np.arange(0, 2**32, 2**18 + 1).astype(np.uint32).view(np.float32)
WHOLE_RANGE = np.concatenate(
    [
        SPECIAL,
        EVERY_EXPONENT[~np.isnan(EVERY_EXPONENT)],
        np.linspace(-110, 110, 8001, dtype=np.float32),
    ]
)
TINY = 2e-38  # results below the normal range may be 0


@pytest.mark.parametrize(
    "op_type", "Abs Ceil Floor Neg Reciprocal Relu Round Sign Sqrt LeakyRelu".split()
)
def test_exact_functions(op_type):
    assert_native(*single_op(op_type, WHOLE_RANGE), steps=["chain"], rtol=0, atol=0)


@pytest.mark.parametrize(
    "op_type",
    """Acos Acosh Asin Asinh Atan Atanh Cos Cosh Elu Erf Exp Expm1 Log Log1p Sigmoid Sin Sinh
    Softplus Tan Tanh""".split(),
)
def test_functions_to_a_few_last_places(op_type):
    model, feeds = single_op(op_type, WHOLE_RANGE, opset=onnx.defs.onnx_opset_version())
    assert_native(model, feeds, steps=["chain"], rtol=1e-6, atol=TINY)


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Gelu", {}),
        ("Gelu", {"approximate": "tanh"}),
        ("HardSigmoid", {"alpha": 0.3}),
        ("HardSwish", {}),
        ("Mish", {}),
        ("Selu", {"gamma": 0.5}),
        ("Softsign", {}),
        ("ThresholdedRelu", {"alpha": 0.5}),
        ("Swish", {"alpha": 1.5}),
    ],
)
def test_activations(op_type, attributes):
    model, feeds = single_op(op_type, WHOLE_RANGE, opset=24, **attributes)
    assert_native(model, feeds, steps=["chain"], rtol=1e-6, atol=5e-7)


@pytest.mark.parametrize("exponent", [2, 3, 0.5, -1.5, 0])
def test_power(exponent):
    feeds = {"x": WHOLE_RANGE}
    model = make_model([node("Pow", "x e", "y")], feeds, "y", {"e": np.float32(exponent)})
    assert_native(model, feeds, steps=["chain"], rtol=1e-6, atol=TINY)


def test_powers_of_every_kind_of_pair():
    exponents = np.concatenate([SPECIAL, np.float32([2, 3, -3, 0.3, 77.7, 2**24 + 2, -1e-9])])
    bases = np.concatenate([WHOLE_RANGE[::7], SPECIAL, 1 + floats(99) / 2.0**18])
    assert_native(*single_op("Pow", bases[:, None], exponents), rtol=2e-7, atol=TINY)


def test_powers_that_a_float_holds_are_exact():
    bases, exponents = np.arange(-15, 16, dtype=np.float32), np.arange(7, dtype=np.float32)
    (powers,) = cpu_session((case := single_op("Pow", bases[:, None], exponents))[0]).run(
        None, case[1]
    )
    assert powers.tolist() == [[base**n for n in range(7)] for base in range(-15, 16)]


@pytest.mark.parametrize("fmod", [0, 1])
def test_remainders_are_exact(fmod):
    divisors = np.concatenate([SPECIAL, np.float32([0.1, -0.3, 7, 1e-40])])
    multiples = np.float32(0.1) * np.arange(-300, 300, dtype=np.float32)
    dividends = np.concatenate([WHOLE_RANGE[::7], SPECIAL, multiples])[:, None]
    model, feeds = single_op(
        "Mod", dividends, divisors, fmod=fmod, opset=onnx.defs.onnx_opset_version()
    )
    assert_native(model, feeds, steps=["chain"], rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
def test_an_exponent_that_float32_would_round_keeps_its_parity(dtype):
    feeds = {"x": np.float32([-1, 1])}
    model = make_model([node("Pow", "x e", "y")], feeds, "y", {"e": dtype(2**24 + 1)})
    assert cpu_session(model).run(None, feeds)[0].tolist() == [-1, 1]


@pytest.mark.parametrize("inputs", ["x low high", "x high low", "x low", "x - high", "x"])
def test_clip(inputs):
    feeds, bounds = {"x": WHOLE_RANGE}, {"low": np.float32(-1), "high": np.float32(6)}
    assert_native(
        make_model([node("Clip", inputs, "y")], feeds, "y", bounds), feeds, rtol=0, atol=0
    )


@pytest.mark.parametrize(
    "op_type", "Add Sub Mul Div Min Max PRelu Equal Less LessOrEqual Greater GreaterOrEqual".split()
)
def test_every_pair_of_special_values(op_type):
    a = np.repeat(SPECIAL[:, None], SPECIAL.size, 1)
    assert_native(*single_op(op_type, a, SPECIAL), steps=["chain"], rtol=0, atol=0)


@pytest.mark.parametrize("channels", [1, 3, 24, 100, 700])
@pytest.mark.parametrize("gate", ["c", "n1c", "nw1", "w1", "n11"])
def test_broadcasts(channels, gate):
    nodes = [node("Mul", "x g", "a"), node("Add", "a x", "y")]
    dims = [1 if letter == "1" else letter for letter in gate]
    model = make_model(nodes, {"x": (np.float32, list("nwc")), "g": (np.float32, dims)}, "y")
    feeds = []
    for n, w in [(3, 77), (1, 1), (0, 2)]:
        sizes = {"n": n, "w": w, "c": channels, "1": 1}
        feeds.append({"x": floats(n, w, channels), "g": floats(*map(sizes.get, gate), seed=1)})
    assert_native(model, *feeds, steps=["chain"], rtol=0, atol=0)


def test_more_axes_than_the_kernel_has():
    assert_native(*single_op("Sub", floats(2, 1, 2, 1, 2, 1, 3), floats(3, 1, 2, 1, 2, 1)))


def test_logic_and_casts():
    nodes = [
        node("Cast", "i", "f", to=1),
        node("Less", "x f", "a"),
        node("IsNaN", "x", "b"),
        node("Or", "a b", "c"),
        node("Not", "m", "d"),
        node("Xor", "c d", "e"),
        node("And", "e m", "g"),
        node("Where", "g x f", "h"),
        node("Cast", "h", "y", to=10),
    ]
    feeds = {"x": np.tile(SPECIAL, (5, 1)), "i": np.arange(14) - 7, "m": floats(5, 14) > 0}
    assert_native(make_model(nodes, feeds, "y e"), feeds, rtol=0, atol=0)


def test_a_long_chain_is_cut():
    nodes = [node(("Add", "Mul")[i % 2], f"t{i} k{i}", f"t{i + 1}") for i in range(30)]
    feeds, constants = {"t0": floats(5, 37)}, {f"k{i}": floats(37, seed=i) for i in range(30)}
    assert_native(make_model(nodes, feeds, "t30", constants), feeds, rtol=0, atol=0)


@pytest.mark.parametrize("op_type", ["Sin", "Cos"])
def test_sines_are_exact_near_their_zeros_and_far_away(op_type):
    near_zeros = np.arange(-6000, 6000) * np.pi / 2
    others = [0, 1e-30, 8192, 1e9, -3e38, np.inf, np.nan]
    feeds = {"x": np.concatenate([near_zeros, floats(999) * 9, others]).astype(np.float32)}
    model = make_model([node(op_type, "x", "y")], feeds, "y")
    assert_native(model, feeds, steps=["chain"], rtol=5e-7, atol=1e-14)


EDGES = np.float32([0, -0.0, 0.3, -0.3, 2, -2, 30, -30, np.inf, -np.inf, np.nan] * 3)


@pytest.mark.parametrize("bounds", [(-1, 1), (1, -1), (None, 0.5), (0.5, None), (np.nan, 1)])
def test_clip_to_bounds_that_only_the_run_gives(bounds):
    given = [None if bound is None else np.float32(bound) for bound in bounds]
    assert_native(*single_op("Clip", EDGES, *given), steps=["chain"])


@pytest.mark.parametrize(
    ("op_type", "options"),
    [
        ("Celu", {"alpha": 0.7}),
        ("IsInf", {}),
        ("IsInf", {"detect_negative": 0}),
        ("IsInf", {"detect_positive": 0}),
    ],
)
def test_formulas_of_one_argument(op_type, options):
    assert_native(*single_op(op_type, EDGES, **options), steps=["chain"])


@pytest.mark.parametrize("exponent", [4, -2])
def test_powers_that_are_products(exponent):
    model = make_model([node("Pow", "x e", "y")], {"x": EDGES}, "y", {"e": np.float32(exponent)})
    assert_native(model, {"x": EDGES}, steps=["chain"])


@pytest.mark.parametrize("width", [513, 1024, 1500, 2600])
def test_a_number_for_each_long_row(width):
    assert_native(*single_op("Sub", floats(2, 5, width), floats(5, 1)), steps=["chain"])
