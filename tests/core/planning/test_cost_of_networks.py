"""Networks of the sizes of some that were timed on an H100, and on its host's 16 cores.

A voice detector took 0.67 ms there and 0.09 on the host, and a text detector 4.9 and 20. An 8-bit
encoder was 9 times slower than on the host, while its integer products were left to the CPU.
"""

import itertools

import numpy as np
import onnx
from onnx import helper

import epkit
from tests.support.models import make_model, node
from tests.support.providers import CPU
from tests.support.rated import CARD


def convolutions(channels, kernel, strides):
    """From x to y, each with a Relu."""
    nodes, weights = [], {}
    names = ["x", *(f"h{at}" for at in range(len(strides) - 1)), "y"]
    for at, (before, after) in enumerate(itertools.pairwise(channels)):
        weights[f"w{at}"] = np.zeros((after, before, *kernel), np.float32)
        window = {"strides": [strides[at]] * len(kernel), "auto_pad": "SAME_UPPER"}
        nodes.append(node("Conv", f"{names[at]} w{at}", f"c{at}", **window))
        nodes.append(node("Relu", f"c{at}", names[at + 1]))
    return nodes, weights


def placed(model, **feeds):
    session = epkit.InferenceSession(model.SerializeToString())
    session._engine.foresee(feeds)
    return session.placement()


def test_a_voice_detector_stays_on_the_cpu_unless_its_batch_is_large(install):
    card = install()
    nodes, weights = convolutions([129, 258, 128, 64, 128, 512], [3], [1, 1, 2, 2, 1])
    branch = helper.make_graph(nodes, "branch", [], [onnx.ValueInfoProto(name="y")])
    nodes = [
        node("Equal", "rate usual", "c"),
        node("If", "c", "z", then_branch=branch, else_branch=branch),
    ]
    inputs = {"x": (np.float32, ["n", 129, 4]), "rate": (np.int64, [])}
    model = make_model(nodes, inputs, "z", {**weights, "usual": 16000})
    placement = placed(model, x=np.zeros((1, 129, 4), np.float32), rate=np.array(16000))
    assert set(placement.counts()) == {CPU} and not card.compiled
    on_card = sum(estimate.seconds for estimate in placement.estimates)
    assert 0.67e-3 / 1.5 < on_card < 0.67e-3 * 1.5
    assert sum(estimate.fallback_seconds for estimate in placement.estimates) < 0.09e-3
    large = placed(model, x=np.zeros((4096, 129, 4), np.float32), rate=np.array(16000))
    assert large.estimates[1].is_chosen


def test_a_text_detector_goes_to_the_card_unless_its_image_is_tiny(install):
    install()
    channels = [3, 16, *[32] * 6, *[64] * 10, *[96] * 10, 1]
    nodes, weights = convolutions(channels, [3, 3], [2, 2, *[1] * 5, 2, *[1] * 9, 2, *[1] * 10])
    model = make_model(nodes, {"x": (np.float32, [1, 3, "h", "w"])}, "y", weights)
    placement = placed(model, x=np.zeros((1, 3, 320, 640), np.float32))
    (estimate,) = placement.estimates
    assert set(placement.counts()) == {CARD}
    assert estimate.seconds < 4.9e-3 and estimate.fallback_seconds < 20e-3
    assert set(placed(model, x=np.zeros((1, 3, 32, 32), np.float32)).counts()) == {CPU}


def test_an_encoder_is_not_split_around_its_integer_products(install):
    nodes, names = [], ["x", *(f"h{at}" for at in range(35)), "y"]
    for at, (before, after) in enumerate(itertools.pairwise(names)):
        nodes += [
            node("DynamicQuantizeLinear", before, f"q{at} s{at} z{at}"),
            node("MatMulInteger", f"q{at} w z{at}", f"p{at}"),
            node("Cast", f"p{at}", f"f{at}", to=onnx.TensorProto.FLOAT),
            node("Mul", f"f{at} s{at}", f"m{at}"),
            node("Softmax", f"m{at}", after),
        ]
    weights = {"w": np.zeros((384, 384), np.int8)}
    model = make_model(nodes, {"x": (np.float32, ["n", 128, 384])}, "y", weights)
    card = install(refused=("DynamicQuantizeLinear", "MatMulInteger"))
    for batch in (1, 64):
        placement = placed(model, x=np.zeros((batch, 128, 384), np.float32))
        assert [part.provider for part in placement.partitions] == [CPU] and not card.compiled
    install()
    assert set(placed(model, x=np.zeros((64, 128, 384), np.float32)).counts()) == {CARD}
