"""Compiled models whose provider leaves shape arithmetic alone, or takes it."""

import itertools
import os

import numpy as np
import onnx
import pytest

import epkit
from epkit_api import Capability
from tests.support.agreement import assert_agrees
from tests.support.models import floats, make_model, node, tensor_info
from tests.support.oracles import assert_same, run_plain
from tests.support.random_graphs import RandomGraph
from tests.support.random_moves import THEMES
from tests.support.saving import Saver, SaverFactory

SAVER, CPU = "SaverExecutionProvider", "CPUExecutionProvider"
NUMBERS = {f"c{n}".replace("-", "_"): np.int64([n]) for n in range(-1, 8)}


class Shy(Saver):
    def get_capability(self, graph):
        def why_not(node):
            is_arithmetic = all(value.dtype in (np.int32, np.int64) for value in node.writes)
            return "not for it" if is_arithmetic or node.is_a("Tanh") else None

        return Capability.by_node(graph, why_not)


class Folding(Saver):
    folds_shapes = True

    def compile(self, partition):
        self.factory.partitions.append(partition)
        return super().compile(partition)


class Failing(Saver):
    def compile(self, partition):
        if any(node.is_a("Relu") for node in partition.nodes):
            raise RuntimeError("out of registers")
        return super().compile(partition)


class Factory(SaverFactory):
    def __init__(self, kind=Shy):
        super().__init__()
        self.kind, self.partitions = kind, []

    def create_provider(self, config):
        return self.kind(self, config)


def model_of(nodes, outputs="y", opset=21, **shapes):
    inputs = {name: (np.float32, shape) for name, shape in shapes.items()}
    return make_model(nodes, inputs, outputs, NUMBERS, opset=opset)


def compiled(model, factory=None, options=None):
    providers = [factory or Factory()]
    return epkit.ModelCompiler(
        options, model.SerializeToString(), providers=providers
    ).compile_to_bytes()


def session_of(model):
    return epkit.InferenceSession(compiled(model), providers=[Factory()])


def providers_of(session):
    return [part.provider for part in session.placement().partitions]


def check(session, model, *, providers=(SAVER,), **shapes):
    feeds = {name: floats(*shape) for name, shape in shapes.items()}
    assert_same(session.run(None, feeds), run_plain(model, feeds))
    assert providers_of(session) == list(providers)


def size_of(tensor, axis, name):
    return [node("Shape", tensor, f"{name}.all"), node("Gather", f"{name}.all c{axis}", name)]


def heads(opset=21):
    """Flattens a sum, and restores its axes by sizes that are read in between."""
    nodes = [node("Add", "x z", "sum"), *size_of("sum", 0, "n"), *size_of("sum", 1, "m")]
    nodes += [node("Flatten", "sum", "rows", axis=2), node("Relu", "rows", "r")]
    nodes += [node("Concat", "n m c2 c2", "split", axis=0), node("Reshape", "r split", "h")]
    nodes += [*size_of("h", 1, "again"), node("Concat", "n again c4", "joined", axis=0)]
    nodes += [node("Neg", "h", "g"), node("Reshape", "g joined", "y")]
    return model_of(nodes, opset=opset, x=["n", "m", 4], z=["n", "m", 4])


@pytest.mark.parametrize("opset", [7, 11, 21])
def test_the_shape_nodes_are_valid_in_the_opset_of_those_left_over(opset):
    model = heads(opset)
    model.graph.node.append(node("Tanh", "y", "t"))
    model.graph.output[0].name = "t"
    data = compiled(model)
    written = onnx.load_from_string(data)
    assert {entry.domain: entry.version for entry in written.opset_import}[""] == opset
    onnx.checker.check_model(written, full_check=True)
    session = epkit.InferenceSession(data, providers=[Factory()])
    check(session, model, providers=[SAVER, CPU], x=(2, 1, 4), z=(1, 3, 4))


def test_shape_arithmetic_cuts_no_partition():
    model = heads()
    session = session_of(model)
    same, stretched = (
        [(s, s) for s in [(2, 3), (1, 1), (0, 3)]],
        [((1, 3), (5, 1)), ((0, 1), (1, 2))],
    )
    for x, z in same + stretched:
        check(session, model, x=(*x, 4), z=(*z, 4))


def test_the_session_that_writes_the_model_runs_one_partition(tmp_path):
    model, path = heads(), str(tmp_path / "ctx.onnx")
    entries = {"ep.context_enable": "1", "ep.context_file_path": path}
    options = epkit.SessionOptions(config_entries=entries)
    session = epkit.InferenceSession(model.SerializeToString(), options, [Factory()])
    check(session, model, x=(2, 1, 4), z=(1, 3, 4))


def unoptimized():
    options = epkit.SessionOptions()
    options.graph_optimization_level = epkit.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def test_the_shape_nodes_can_also_be_run():
    model = heads()
    session = epkit.InferenceSession(compiled(model), unoptimized(), [Factory()])
    check(session, model, providers=[CPU, SAVER], x=(1, 3, 4), z=(5, 1, 4))


@pytest.mark.parametrize(
    ("op_type", "attributes"), [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})]
)
@pytest.mark.parametrize("divisor", ["c3", "m"])
def test_negative_numbers_are_divided_as_the_model_says(op_type, attributes, divisor):
    nodes = [node("Relu", "x", "r"), *size_of("r", 0, "n"), *size_of("r", 1, "m")]
    nodes += [node("Sub", "n c5", "d"), node(op_type, f"d {divisor}", "q", **attributes)]
    nodes += [node("Cast", "q", "f", to=onnx.TensorProto.FLOAT), node("Add", "r f", "y")]
    model = model_of(nodes, "y q", x=["n", "m"])
    session = session_of(model)
    for shape in itertools.product([0, 1, 2, 4, 5, 9], [1, 2]):
        check(session, model, x=shape)


def test_a_divisor_of_zero_is_still_an_error():
    nodes = [node("Relu", "x", "y"), node("Size", "y", "n"), node("Div", "c6 n", "q")]
    model = model_of(nodes, "y q", x=["n", "m"])
    session = session_of(model)
    check(session, model, x=(2, 2))
    with pytest.raises(epkit.InvalidArgument, match="a size is 0"):
        session.run(None, {"x": floats(0, 2)})


def test_shape_tensors_keep_their_types():
    nodes = [node("Relu", "x", "y"), node("Size", "y", "count"), node("Shape", "y", "shape")]
    nodes += [node("Cast", "shape", "narrow", to=onnx.TensorProto.INT32)]
    nodes += [node("Unsqueeze", "shape c0", "matrix")]
    model = model_of(nodes, "y count narrow matrix", x=["n", 3])
    check(session_of(model), model, x=(7, 3))


def reshaped_like(tail):
    nodes = [node("Shape", "z", "like"), node("Reshape", "x like", "r"), *tail]
    return model_of(nodes, x=["a", "b"], z=["c", "d"])


@pytest.mark.parametrize("options", [None, unoptimized()])
def test_a_zero_that_would_change_a_folded_size_is_an_error(options):
    model = reshaped_like([node("Shape", "r", "seen"), node("ConstantOfShape", "seen", "y")])
    check(session_of(model), model, x=(2, 6), z=(3, 4))
    check(session_of(model), model, x=(0, 6), z=(0, 4))
    feeds = {"x": floats(2, 6), "z": floats(0, 6)}
    assert run_plain(model, feeds)[0].shape == (2, 6)
    with pytest.raises(epkit.EpkitError, match=r"a size is 0 .* Run the original model"):
        epkit.InferenceSession(compiled(model), options, [Factory()]).run(None, feeds)


def test_the_check_stays_when_loading_cannot_fold_it():
    tail = [node("Shape", "r", "seen"), node("ConstantOfShape", "seen", "y")]
    model = reshaped_like(tail)
    model.graph.input.append(tensor_info("unranked", np.float32, None))
    session = session_of(model)
    check(session, model, providers=[CPU, SAVER], x=(2, 6), z=(3, 4), unranked=(1,))
    with pytest.raises(epkit.EpkitError, match="a size is 0"):
        session.run(None, {"x": floats(2, 6), "z": floats(0, 6), "unranked": floats(1)})


def test_a_node_that_was_folded_away_still_refuses_wrong_sizes():
    nodes = [node("Add", "x z", "sum", name="add"), node("Shape", "sum", "shape")]
    model = model_of([*nodes, node("ConstantOfShape", "shape", "y")], x=["n"], z=["m"])
    session = session_of(model)
    check(session, model, x=(1,), z=(3,))
    with pytest.raises(epkit.InvalidArgument, match=r"do not suit node .*add"):
        session.run(None, {"x": floats(2), "z": floats(3)})


def test_a_zero_may_copy_a_size_that_nothing_reads():
    model = reshaped_like([node("Relu", "r", "y")])
    check(session_of(model), model, x=(2, 6), z=(0, 6))


def test_many_inputs_broadcast_in_any_order():
    names = [f"x{index}" for index in range(40)]
    nodes, last = [], names[0]
    for index, name in enumerate(names[1:] + names[::-3]):
        nodes.append(node("Add", f"{last} {name}", last := f"sum{index}"))
    nodes += [node("Shape", last, "shape"), node("Expand", "x0 shape", "y")]
    model = model_of(nodes, f"y {last}", **{name: ["n"] for name in names})
    session = session_of(model)
    for size in (3, 0):
        check(session, model, **{name: (size if name == "x7" else 1,) for name in names})


def test_a_provider_that_folds_shapes_gets_one_node_with_nothing_beside_it():
    model = heads()
    data = compiled(model, Factory(Folding))
    assert [n.op_type for n in onnx.load_from_string(data).graph.node] == ["EPContext"]
    session = epkit.InferenceSession(data, providers=[Factory(Folding)])
    check(session, model, x=(1, 3, 4), z=(2, 1, 4))


def test_a_shape_tensor_keeps_its_contents_between_partitions():
    nodes = [node("Relu", "x", "r"), node("Shape", "r", "wide"), node("Flatten", "r", "f", axis=0)]
    nodes += [node("Cast", "wide", "narrow", to=onnx.TensorProto.INT32)]
    nodes += [node("Cast", "narrow", "shape", to=onnx.TensorProto.INT64)]
    nodes += [node("Tanh", "f", "t"), node("Reshape", "t shape", "y")]
    model, factory = model_of(nodes, x=["n", 3]), Factory(Folding)
    session = epkit.InferenceSession(compiled(model, factory), providers=[factory])
    first, second = factory.partitions
    assert first.inputs[0].shape in [value.contents for value in second.inputs]
    check(session, model, providers=[SAVER, CPU, SAVER], x=(4, 3))


def test_a_partition_that_fails_to_compile_goes_to_the_next_provider():
    nodes = [node("Relu", "x", "r"), node("Tanh", "r", "t"), node("Neg", "t", "y")]
    model = model_of(nodes, x=["n"])
    with pytest.warns(RuntimeWarning, match="1 nodes go to the next provider.*out of registers"):
        data = compiled(model, Factory(Failing))
    session = epkit.InferenceSession(data, providers=[Factory(Shy)])
    written = [n.op_type for n in onnx.load_from_string(data).graph.node]
    assert written == ["Relu", "Tanh", "EPContext"]
    check(session, model, providers=[SAVER, CPU, SAVER], x=(3,))
    alone = epkit.SessionOptions(config_entries={"session.disable_cpu_ep_fallback": "1"})
    with pytest.raises(epkit.ProviderError, match="out of registers"):
        compiled(model_of([node("Relu", "x", "y")], x=["n"]), Factory(Failing), alone)


def is_valid(model, feeds):
    try:
        run_plain(model, feeds)
    except epkit.RunError:
        return False
    return True


def valid_case(theme, seed):
    """A random graph, with those of its inputs that it does not refuse."""
    for attempt in range(10):
        graph = RandomGraph(f"compiled {theme} {seed} {attempt}", THEMES[theme])
        if valid := [feeds for feeds in graph.feed_sets(6) if is_valid(graph.model, feeds)]:
            return graph.model, valid
    raise AssertionError("no graph takes any of its inputs")


@pytest.mark.parametrize("seed", range(int(os.environ.get("EPKIT_TEST_SEEDS", "3"))))
@pytest.mark.parametrize("theme", THEMES)
def test_random_graphs_keep_their_answers_once_compiled(theme, seed):
    model, feed_sets = valid_case(theme, seed)
    factory = Factory(Folding if seed % 3 == 2 else Shy)
    session = epkit.InferenceSession(compiled(model, factory), providers=[factory])
    assert factory.loads >= factory.compiles
    assert all(assert_agrees(session, model, feeds) for feeds in feed_sets)
