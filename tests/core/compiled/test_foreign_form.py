"""EPContext nodes in a vendor's own form."""

import numpy as np
import onnx
import pytest

import epkit
from epkit.loading import load_model
from epkit_api import Node
from epkit_api.contract.foreign import ForeignForm
from epkit_api.toolkit.export import to_onnx
from tests.support.models import floats, make_model, node
from tests.support.platforms import by_symlink
from tests.support.saving import Program, Saver, SaverFactory

X = floats(2, 3)
EXPECTED = -np.tanh(np.abs(X))
MODEL = make_model(
    [
        node("Abs", "x", "a"),
        node("Tanh", "a", "t"),
        node("Neg", "t", "n"),
        node("Identity", "n", "y"),
    ],
    {"x": X},
    "y",
).SerializeToString()


class Vendor(Saver):
    """Its binaries know their tensors by name, as those of real vendors do."""

    def compile_foreign(self, partition, name, file):
        data = to_onnx(partition).model.SerializeToString()
        file = file and self.factory.file_name.format(file)
        attributes = {"embed_mode": int(not file), "ep_cache_context": file or data}
        context = Node(
            "EPContext", partition.inputs, partition.outputs, attributes, "com.microsoft", 1, name
        )
        return ForeignForm([context], {file: data} if file else {}, self.compatibility_info())

    def load_foreign(self, nodes, files):
        self.factory.batches.append(len(nodes))
        programs = []
        for context in nodes:
            content = context.attributes["ep_cache_context"]
            if not context.attributes["embed_mode"]:
                content = files.read_whole(content)
            graph = load_model(content if isinstance(content, bytes) else content.encode()).graph
            ends = [value.name for value in graph.inputs + graph.outputs]
            assert ends == [value.name for value in context.reads + context.writes]
            programs.append(Program(graph))
        return programs


class VendorFactory(SaverFactory):
    def __init__(self, chip=2, file_name="{}.acme"):
        super().__init__(chip)
        self.file_name, self.batches = file_name, []

    def create_provider(self, config):
        return Vendor(self, config)


def compiled(folder, embed=False, **factory):
    path = folder / "ctx.onnx"
    compiler = epkit.ModelCompiler(None, MODEL, embed, providers=[VendorFactory(**factory)])
    compiler.compile_to_file(path)
    return path


def assert_runs(source, options=None):
    factory = VendorFactory()
    session = epkit.InferenceSession(source, options, providers=[factory])
    np.testing.assert_allclose(session.run(None, {"x": X})[0], EXPECTED, rtol=1e-5)
    notes = [part.note for part in session.placement().partitions]
    assert (notes.count("precompiled"), factory.batches) == (2, [2])


@pytest.mark.parametrize(
    ("embed", "beside"), [(True, []), (False, ["ctx.onnx.0.acme", "ctx.onnx.2.acme"])]
)
def test_a_vendors_form_is_written_and_loaded(tmp_path, embed, beside):
    assert_runs(compiled(tmp_path, embed))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ctx.onnx", *beside]


def test_a_session_runs_what_it_wrote_to_another_folder(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "model.onnx").write_bytes(MODEL)
    options = epkit.SessionOptions()
    options.add_session_config_entry("ep.context_enable", "1")
    options.add_session_config_entry("ep.context_file_path", str(tmp_path / "out/ctx.onnx"))
    assert_runs(tmp_path / "model.onnx", options)


def test_an_input_keeps_its_name_when_its_producer_is_simplified_away(tmp_path):
    model = onnx.load(compiled(tmp_path, embed=True))
    model.graph.node[1].output[0] = "before"
    model.graph.node.insert(2, node("Identity", "before", "t"))
    assert_runs(model.SerializeToString())


@pytest.mark.parametrize("location", ["../outside", "{}/outside", by_symlink("link")])
def test_a_file_outside_the_models_folder_is_not_read(tmp_path, location):
    folder = tmp_path / "model"
    folder.mkdir()
    model = onnx.load(path := compiled(folder))
    (folder / "ctx.onnx.0.acme").rename(tmp_path / "outside")
    if location == "link":
        (folder / "link").symlink_to(tmp_path / "outside")
    (named,) = [a for a in model.graph.node[0].attribute if a.name == "ep_cache_context"]
    named.s = location.format(tmp_path).encode()
    onnx.save(model, path)
    with pytest.raises(epkit.InvalidModel, match="outside the model's folder"):
        epkit.InferenceSession(path, providers=[VendorFactory()])


@pytest.mark.parametrize("name", ["{}/../../escaped", "ctx.onnx"])
def test_a_provider_writes_only_the_files_that_it_was_asked_for(tmp_path, name):
    with pytest.raises(epkit.ProviderError, match="not asked for"):
        compiled(tmp_path, file_name=name)
    assert not list(tmp_path.iterdir())


def test_the_models_compatibility_string_is_enforced(tmp_path):
    with pytest.raises(epkit.Unsupported, match="'chip=3', which cannot run here"):
        epkit.InferenceSession(compiled(tmp_path, chip=3), providers=[VendorFactory()])
