"""No output, of a command or of the API, takes the place of an input or of another output."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import epkit
from epkit.compiled import writer
from epkit_api.contract.foreign import ForeignForm
from tests.support.models import floats, make_model, node
from tests.support.platforms import HAS_SYMLINKS, IS_WINDOWS, by_symlink, needs_windows
from tests.support.saving import Saver, SaverFactory

X, WEIGHT = floats(1, 24), floats(24, 24)
COMPILING = "-p saver -c ep.context_enable=1 -c ep.context_file_path"
NAMES = ["m.onnx", "m.data", "sub/../m.onnx", "hard"]
LINKED = ["here/m.data", "soft"]


def save(data):
    """The saver compiles the product, and leaves the weight of the Tanh over."""
    nodes = [node("MatMul", "x w", "p"), node("Tanh", "p", "y"), node("Tanh", "w", "z")]
    model = make_model(nodes, {"x": X}, "y z", {"w": WEIGHT})
    onnx.save(model, "m.onnx", save_as_external_data=True, location=data)


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.fixture(autouse=True)
def saver(command, install):
    save("m.data")
    np.savez("in.npz", x=X)
    Path("sub").mkdir()
    if HAS_SYMLINKS:
        Path("here").symlink_to(".")
        Path("soft").symlink_to("m.onnx")
    os.link("m.data", "hard")
    return install(SaverFactory())


@pytest.fixture
def refused(saver):
    """Checks that a call is refused, with nothing written and nothing compiled."""

    def check(call, *arguments, compiles=0):
        before, saver.compiles = contents(), 0
        with pytest.raises(epkit.InvalidArgument, match="would overwrite"):
            call(*arguments)
        assert (contents(), saver.compiles) == (before, compiles)

    return check


def session(optimized="", model="m.onnx", **entries):
    options = epkit.SessionOptions(optimized_model_filepath=optimized, config_entries=entries)
    return epkit.InferenceSession(model, options, ["saver"])


def compiling(path, weights="", **more):
    entries = {
        "ep.context_enable": "1",
        "ep.context_file_path": path,
        "ep.context_model_external_initializers_file_name": weights,
    }
    return session(**more, **entries)


def compile_to(path, weights=None, options=None):
    epkit.ModelCompiler(options, "m.onnx", False, weights, providers=["saver"]).compile_to_file(
        path
    )


@pytest.mark.parametrize(
    "line",
    [
        *(f"run m.onnx -p saver --output {name}" for name in NAMES),
        *(by_symlink(f"run m.onnx -p saver --output {name}") for name in LINKED),
        by_symlink("run soft -p saver --output m.onnx"),
        "explain m.onnx -p saver --html m.data",
        by_symlink("bench m.onnx -p saver --profile soft"),
        "compile m.onnx -p saver --output hard",
        "compile m.onnx -p saver --output c.onnx --weights m.data",
        "compile m.onnx -p saver --output c.onnx --weights c.onnx",
        "compile m.onnx -p saver --output c.onnx --weights c.onnx.bin",
        by_symlink("run m.onnx -p saver --inputs in.npz --output here/in.npz"),
        f"run m.onnx --inputs in.npz {COMPILING}=in.npz",
        by_symlink(f"run m.onnx --output here/c.onnx.bin {COMPILING}=c.onnx"),
    ],
)
def test_commands(command, saver, line):
    before = contents()
    assert "would overwrite" in command(line, status=1)
    assert (contents(), saver.compiles) == (before, 0)


@pytest.mark.parametrize("name", [*NAMES, *map(by_symlink, LINKED)])
def test_the_api(refused, name):
    weights = {"session.optimized_model_external_initializers_file_name": name}
    refused(session, name)
    refused(lambda: session("o.onnx", **weights))
    for write in (compiling, compile_to):
        refused(write, name)
        refused(write, "c.onnx", name)


@needs_windows("names that ignore case")
def test_two_outputs_that_differ_in_case(refused):
    refused(compile_to, "c.onnx", "C.ONNX")


def test_two_outputs_of_one_session(refused):
    for name in ("here/c.onnx" if HAS_SYMLINKS else "sub/../c.onnx", "c.onnx.bin", "w.data"):
        refused(lambda name=name: compiling("c.onnx", "w.data", optimized=name))


def test_data_that_was_not_read_from_its_file(refused):
    replaced = epkit.SessionOptions(initializers={"w": WEIGHT})
    handed_over = epkit.SessionOptions(external_data={"m.data": WEIGHT})
    for options in (replaced, handed_over):
        refused(compile_to, "m.data", None, options)


def test_a_compiled_model_as_the_source(refused, command):
    compile_to("c.onnx")
    refused(session, "c.onnx.bin", "c.onnx")
    assert "would overwrite" in command("run c.onnx -p saver --output c.onnx.bin", status=1)


def test_the_compiled_bytes_beside_the_output(refused):
    save("c.onnx.bin")
    refused(compile_to, "c.onnx")


def test_weights_that_go_beside_only_if_they_are_many(refused, monkeypatch):
    save("c.onnx.data")
    compile_to("c.onnx")
    monkeypatch.setattr(writer, "MAX_EMBEDDED_BYTES", 100)
    refused(compile_to, "c.onnx", compiles=1)


def test_a_file_that_a_vendor_names(refused, monkeypatch):
    def foreign(self, partition, name, file):
        return ForeignForm(nodes=partition.nodes, files={f"{file}.blob": b"code"})

    monkeypatch.setattr(Saver, "compile_foreign", foreign)
    save("c.onnx.0.blob")
    refused(compile_to, "c.onnx")


def test_an_earlier_output_may_be_replaced(command):
    for _ in range(2):
        command(f"run m.onnx --inputs in.npz --output out.npz {COMPILING}=c.onnx")
    assert {"out.npz", "c.onnx", "c.onnx.bin"} <= {path.name for path in contents()}


def test_only_a_regular_file_is_replaced():
    device = "NUL" if IS_WINDOWS else "queue"
    if not IS_WINDOWS:
        os.mkfifo(device)
    for arguments in ([device], ["c.onnx", device], ["c.onnx", "sub"]):
        words = "must lie in" if arguments == ["c.onnx", "NUL"] else "must name a file"
        with pytest.raises(epkit.InvalidArgument, match=words):
            compile_to(*arguments)
