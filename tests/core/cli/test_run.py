import os
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from epkit_api import Option
from tests.support.models import floats, make_model, node
from tests.support.providers import NumpyFactory, operators

X = floats(2, 3)


def two_steps(shape=(2, 3)):
    nodes = [node("Neg", "x", "t", name="neg"), node("Relu", "t", "y", name="relu")]
    return make_model(nodes, {"x": (np.float32, shape)}, "y")


def echo(dtype, shape=None):
    return make_model([node("Identity", "x", "y")], {"x": (dtype, shape)}, "y")


def through(command, model):
    command("run m.onnx --inputs in.npz --output out.npz", model=model)
    return dict(np.load("out.npz"))


def test_it_writes_the_outputs_and_says_what_ran_where(command, install):
    install(NumpyFactory(operators("Neg")))
    np.savez("in.npz", x=X)
    text = command("run m.onnx --inputs in.npz --output out.npz -p numpy", model=two_steps())
    np.testing.assert_array_equal(np.load("out.npz")["y"], np.maximum(-X, 0))
    assert re.search(r"NumpyExecutionProvider +1 +50.0% +1", text)
    assert re.search(r"y +float32 +\[2, 3\]", text)


def test_an_option_belongs_to_the_provider_before_it(command, install):
    seen = {}

    class Noting(NumpyFactory):
        options = (Option("a", str, "", ""), Option("b", str, "", ""))

        def create_provider(self, config):
            seen[self.short_name] = dict(config.options)
            return super().create_provider(config)

    for name in ("One", "Two", "Three"):
        install(Noting(operators(), name=name))
    command(
        "run -pone -o a=x=y m.onnx --option=b=2 -p two --provider three -oa=3", model=two_steps()
    )
    assert seen == {
        "one": {"a": "x=y", "b": "2"},
        "two": {"a": "", "b": ""},
        "three": {"a": "3", "b": ""},
    }


def test_pins_and_no_fallback(command, install):
    factory = install(NumpyFactory(operators("Neg", "Relu")))
    command("run m.onnx -p numpy --pin relu=cpu", model=two_steps())
    assert factory.ran == {"neg"}
    assert "forbids" in command(
        "run m.onnx -p numpy --no-cpu-fallback",
        model=make_model([node("Abs", "x", "y")], {"x": X}, "y"),
        status=1,
    )


def test_sizes_by_name_by_denotation_and_by_shape(command):
    model = two_steps(("n", "m", "k"))
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    assert "[5, 6, 7]" in command(
        "run m.onnx --denotation data_batch=5 --dim m=6 --dim k=7", model=model
    )
    assert "[2, 1, 4]" in command("run m.onnx --shape x=2x1x4")


def test_random_inputs_follow_the_seed(command):
    first = command("run m.onnx", model=two_steps())
    assert command("run m.onnx") == first
    assert command("run m.onnx --seed 1").splitlines()[1:] != first.splitlines()[1:]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("run absent.onnx", 1, "absent.onnx"),
        ("run m.onnx -p cpi", 1, "Did you mean 'cpu'?"),
        ("run m.onnx -p cpu -o nativ=0", 1, "Did you mean 'native'?"),
        ("run m.onnx -o native=0 -p cpu", 2, "must follow the -p"),
        ("run m.onnx -p cpu -o native", 2, "expected KEY=VALUE"),
        ("run m.onnx --dim n=-1", 2, "expected NAME=SIZE"),
        ("run m.onnx --shape z=1", 1, "no input 'z'"),
        ("run m.onnx --shape x=9x9", 1, "The inputs were random"),
        ("run m.onnx --output no/out.npz", 2, "no folder"),
        ("run m.onnx --inputs m.onnx", 1, "not an .npz file"),
        ("run m.onnx -c epkit.max_rewrites=x", 1, "must be a count"),
    ],
)
def test_a_mistake_gets_one_message(command, line, status, message):
    assert message in command(line, model=two_steps(), status=status)


@pytest.mark.parametrize(
    "save",
    [
        lambda: np.savez("in.npz", X),
        lambda: np.savez_compressed("in.npz", x=X),
        lambda: np.savez("in.npz", x=X.astype(np.float64)),
        lambda: np.savez("in.npz", x=np.asfortranarray(X.astype(">f4"))),
        lambda: (np.save("in.npy", X), Path("in.npy").rename("in.npz")),
    ],
)
def test_arrays_as_people_save_them(command, save):
    save()
    np.testing.assert_array_equal(through(command, two_steps())["y"], np.maximum(-X, 0))


@pytest.mark.parametrize(
    ("dtype", "number"), [(np.int32, 2**40), (np.int64, 0.5), (np.uint8, -1), (np.float32, 1e300)]
)
def test_numbers_that_do_not_fit_are_refused(command, dtype, number):
    np.savez("in.npz", x=[number])
    assert "do not fit" in command("run m.onnx --inputs in.npz", model=echo(dtype), status=1)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_nothing_is_unpickled(command):
    np.savez("in.npz", x=np.array([Trap()]))
    assert "astype(str)" in command("run m.onnx --inputs in.npz", model=echo(object), status=1)
    assert not Path("sprung").exists()


def test_strings_and_bfloat16_need_no_pickle(command):
    np.savez("in.npz", x=np.array(["größe", ""]))
    assert through(command, echo(object))["y"].tolist() == ["größe", ""]
    np.savez("in.npz", x=np.array([1.5, -2], ml_dtypes.bfloat16))
    assert through(command, echo(ml_dtypes.bfloat16))["y"].tolist() == [1.5, -2]


def test_any_output_name_is_a_key(command):
    names = ["file", "allow_pickle", "/a/b:0", "y.npy", "名前"]
    np.savez("in.npz", x=X)
    model = make_model([node("Neg", "x", name) for name in names], {"x": X}, " ".join(names))
    assert list(through(command, model)) == names


def test_sequences_are_numbered(command):
    model = make_model([node("Identity", "x", "y")], {}, "y")
    model.graph.input.append(onnx.helper.make_tensor_sequence_value_info("x", 1, None))
    np.savez("in.npz", **{"x.0": X, "x.1": X[0]})
    outputs = through(command, model)
    assert {name: a.shape for name, a in outputs.items()} == {"y.0": (2, 3), "y.1": (3,)}


@pytest.mark.parametrize(
    ("line", "status"),
    [("run", 0), ("explain -p numpy", 0), ("explain --json", 0), ("run --shape z=1", 1)],
)
def test_control_codes_never_reach_the_terminal(command, install, line, status):
    install(NumpyFactory(operators()))
    name = "a\x1b]0;b\x07\x9b\x7f\u202e"
    model = make_model([node("Neg", name, f"{name}2", name=name)], {name: X}, f"{name}2")
    text = command(line, "m.onnx", model=model, status=status)
    assert "]0;b" in text
    assert text.replace("\n", "").isprintable()


def test_python_dash_m_fails_without_a_traceback(tmp_path):
    line = [sys.executable, "-m", "epkit", "run", str(tmp_path / "absent.onnx")]
    done = subprocess.run(line, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("Error: ")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize("line", ["run", "bench --runs 1 --profile trace.json"])
def test_an_output_that_is_not_utf_8_spells_out_what_it_lacks(line, tmp_path):
    """Python is also made to refuse any text file that is opened with no encoding."""
    model = make_model([node("Neg", "é", "输出", name="输出")], {"é": X}, "输出")
    (path := tmp_path / "größe 模型.onnx").write_bytes(model.SerializeToString())
    strict = ["-X", "warn_default_encoding", "-W", "error::EncodingWarning"]
    output = subprocess.check_output(
        [sys.executable, *strict, "-m", "epkit", *line.split(), path, "-p", "cpu"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert rb"\u8f93\u51fa" in output
