"""Arrays and models in the forms in which people really have them."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import epkit
from tests.support.models import floats, make_model, node, tensor_info
from tests.support.oracles import assert_same
from tests.support.platforms import needs_symlinks
from tests.support.providers import session_on
from tests.support.sklearn_pipelines import NAMES, exported

X, WEIGHTS = floats(5, 64), floats(64, 32)
WANTED = [np.maximum(X @ WEIGHTS, 0)]


def layer(shape=("n", 64)):
    nodes = [node("MatMul", "x w", "p"), node("Relu", "p", "y")]
    return make_model(nodes, {"x": (np.float32, shape)}, "y", {"w": WEIGHTS})


def saved_with_external_data(path):
    onnx.save(layer(), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


FORMS = {
    "strided": lambda x: np.repeat(x, 2, 1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "read_only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "unaligned": lambda x: np.frombuffer(b"?" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "big_endian": lambda x: x.astype(">f4"),
    "subclass": lambda x: x.view(np.recarray),
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_an_array(form):
    feed = FORMS[form](X)
    assert_same(session_on(layer()).run(None, {"x": feed}), WANTED)
    np.testing.assert_array_equal(feed, X)


@pytest.mark.parametrize(
    ("dtype", "feed"),
    [
        (np.float32, 2.5),
        (np.float32, 2),
        (np.float32, np.float32(2.5)),
        (np.int32, 7),
        (np.uint64, 2**64 - 1),
        (np.bool_, True),
        (ml_dtypes.bfloat16, 0.5),
        (object, "é"),
    ],
)
def test_scalars(dtype, feed):
    model = make_model([node("Identity", "x", "y")], {"x": (dtype, [])}, "y")
    assert_same(session_on(model).run(None, {"x": feed}), [np.array(feed, dtype)], 0, 0)


def test_an_initializer_that_is_fed_only_sometimes():
    model = layer()
    model.graph.input.append(tensor_info("w", np.float32, [64, "m"]))
    session, other = session_on(model), floats(64, 3)
    assert [info.name for info in session.get_overridable_initializers()] == ["w"]
    assert [info.name for info in session.get_inputs()] == ["x"]
    for _ in range(2):
        assert_same(session.run(None, {"x": X}), WANTED)
        assert_same(session.run(None, {"x": X, "w": other}), [np.maximum(X @ other, 0)])
        other *= -2


def test_unsorted_nodes_and_unused_imports():
    model = layer()
    model.graph.node.reverse()
    model.opset_import.add(domain="org.unheard.of", version=999)
    assert_same(session_on(model).run(None, {"x": X}), WANTED)


@pytest.mark.parametrize("shape", [(-1, -1), ("?", "?"), ("n", "n"), (None, 64), None])
def test_any_spelling_of_a_dynamic_size(shape):
    session = session_on(layer(shape))
    for rows in (5, 1, 0):
        assert_same(session.run(None, {"x": X[:rows]}), [WANTED[0][:rows]])


def test_wrong_declared_shapes_are_only_hints():
    model = layer()
    model.graph.value_info.append(tensor_info("p", np.float32, [1, 2, 3]))
    model.graph.output[0].CopyFrom(tensor_info("y", np.float32, [1, "n"]))
    assert_same(session_on(model).run(None, {"x": X}), WANTED)


def test_a_path_with_spaces_and_accents(tmp_path):
    (folder := tmp_path / "mes modèles").mkdir()
    path = saved_with_external_data(folder / "réseau à 1 couche.onnx")
    for source in (path, str(path)):
        assert_same(epkit.InferenceSession(source).run(None, {"x": X}), WANTED)


@needs_symlinks
def test_links_in_a_hugging_face_cache(tmp_path):
    repository = tmp_path / "models--someone--layer"
    (snapshot := repository / "snapshots" / "0123").mkdir(parents=True)
    (repository / "blobs").mkdir()
    path = saved_with_external_data(snapshot / "model.onnx")
    for blob, file in enumerate(list(snapshot.iterdir())):
        file.rename(repository / "blobs" / str(blob))
        file.symlink_to(f"../../blobs/{blob}")
    assert_same(epkit.InferenceSession(path).run(None, {"x": X}), WANTED)


def test_external_data_in_memory(tmp_path):
    model = saved_with_external_data(tmp_path / "model.onnx").read_bytes()
    options = epkit.SessionOptions()
    data = (tmp_path / "weights.bin").read_bytes()
    options.add_external_initializers_from_files_in_memory(["weights.bin"], [data], [len(data)])
    assert_same(epkit.InferenceSession(model, options).run(None, {"x": X}), WANTED)


def test_a_weight_that_lies_past_two_gigabytes(tmp_path):
    model = onnx.load(saved_with_external_data(tmp_path / "m.onnx"), load_external_data=False)
    [offset] = [e for e in model.graph.initializer[0].external_data if e.key == "offset"]
    offset.value = str(5 * 2**30)
    with (tmp_path / "weights.bin").open("wb") as sparse:
        sparse.seek(int(offset.value))
        sparse.write(WEIGHTS.tobytes())
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert_same(epkit.InferenceSession(tmp_path / "m.onnx").run(None, {"x": X}), WANTED)


def test_results_belong_to_the_caller():
    nodes = [
        node("Neg", "x", "y"),
        node("Transpose", "y", "view"),
        node("Shape", "x", "shape"),
        node("Neg", "w", "folded"),
        node("SequenceConstruct", "x y w", "sequence"),
    ]
    names = "x y y view shape w folded sequence"
    session = session_on(make_model(nodes, {"x": (np.float32, ["n", 64])}, names, {"w": WEIGHTS}))

    def arrays(x):
        *tensors, sequence = session.run(None, {"x": x})
        return tensors + sequence

    x = X.copy()
    first = arrays(x)
    wanted = [array.copy() for array in first]
    for array in arrays(x) + arrays(x * 2):
        array.fill(0)
    assert_same([x, *arrays(x)], [X, *wanted], 0, 0)
    x.fill(0)
    assert_same(first, wanted, 0, 0)


def test_an_output_that_is_asked_for_twice_comes_as_two_arrays():
    first, second = session_on(layer()).run(["y", "y"], {"x": X})
    first.fill(0)
    assert_same([second], WANTED)


@pytest.mark.parametrize("name", NAMES)
def test_scikit_learn_pipelines(name):
    model, feeds, wanted = exported(name)
    assert_same(session_on(model).run(None, feeds), wanted)
