import shutil

import numpy as np
import onnx
import pytest

import epkit
from epkit.compiled import writer
from tests.support.models import floats, make_model, node
from tests.support.oracles import assert_same, run_plain
from tests.support.saving import SaverFactory

SAVER = "SaverExecutionProvider"


def options(**entries):
    return epkit.SessionOptions(
        config_entries={k.replace("_", ".", 1): v for k, v in entries.items()}
    )


def compile_to(path, target, factory=None, **settings):
    epkit.ModelCompiler(
        None, path, providers=[factory or SaverFactory()], **settings
    ).compile_to_file(target)
    return target


def assert_runs_precompiled(source, model, settings=None):
    factory = SaverFactory()
    session = epkit.InferenceSession(source, settings, [factory])
    for rows in (3, 1):
        feeds = {"x": floats(rows, 24)}
        assert_same(session.run(["y", "again"], feeds), run_plain(model, feeds))
    assert (factory.compiles, factory.loads) == (0, 2)
    assert session.placement().counts()[SAVER] == 2
    assert [p.note for p in session.placement().partitions if p.provider == SAVER] == [
        "precompiled"
    ] * 2


@pytest.mark.parametrize("embed", [False, True])
def test_a_compiled_model_runs_from_a_moved_folder(model, path, tmp_path, embed):
    (tmp_path / "out").mkdir()
    compile_to(path, tmp_path / "out/ctx.onnx", embed_compiled_data_into_model=embed)
    path.unlink()
    shutil.move(tmp_path / "out", tmp_path / "moved é")
    assert len(list((tmp_path / "moved é").iterdir())) == (1 if embed else 2)
    assert_runs_precompiled(tmp_path / "moved é/ctx.onnx", model)


def test_from_bytes_to_bytes(model):
    compiler = epkit.ModelCompiler(None, model.SerializeToString(), providers=[SaverFactory()])
    assert_runs_precompiled(compiler.compile_to_bytes(), model)


def test_bytes_find_their_file_by_the_context_path(model, path, tmp_path):
    target = compile_to(path, tmp_path / "ctx.onnx")
    assert_runs_precompiled(target.read_bytes(), model, options(ep_context_file_path=str(target)))
    with pytest.raises(epkit.InvalidModel, match="given as bytes"):
        epkit.InferenceSession(target.read_bytes(), providers=[SaverFactory()])


def test_a_session_writes_one_and_still_names_the_models_nodes(model, path):
    factory = SaverFactory()
    session = epkit.InferenceSession(
        path, options(ep_context_enable="1", ep_context_node_name_prefix="p_"), [factory]
    )
    assert factory.compiles == 2
    assert session.placement()["second"].provider == SAVER
    assert session.placement()["tanh"].refusals == {SAVER: "no tanh"}
    written = path.with_name("model_ctx.onnx")
    assert all(
        n.name.startswith("p_") for n in onnx.load(written).graph.node if n.op_type == "EPContext"
    )
    assert_runs_precompiled(written, model)


def test_nothing_is_assumed_of_sizes_that_share_a_name():
    inputs = {"a": (np.float32, ["n"]), "b": (np.float32, ["n"])}
    model = make_model([node("Shape", "b", "s"), node("Expand", "a s", "y")], inputs, "y")
    compiled = epkit.ModelCompiler(
        None, model.SerializeToString(), providers=[SaverFactory()]
    ).compile_to_bytes()
    session = epkit.InferenceSession(compiled, providers=[SaverFactory()])
    assert session.run(None, {"a": floats(1), "b": floats(5)})[0].shape == (5,)


def test_weights_past_the_limit_go_to_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_EMBEDDED_BYTES", 2000)
    model = make_model(
        [node("MatMul", "x w", "y")], {"x": floats(2, 40)}, "y", {"w": floats(40, 40)}
    )
    source = model.SerializeToString()
    epkit.ModelCompiler(None, source, providers=["cpu"]).compile_to_file(tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx.data").stat().st_size == 6400
    feeds = {"x": floats(2, 40)}
    assert_same(
        epkit.InferenceSession(tmp_path / "m.onnx").run(None, feeds), run_plain(model, feeds)
    )
    with pytest.raises(epkit.InvalidArgument, match="too many to embed"):
        epkit.ModelCompiler(None, source, providers=[SaverFactory()]).compile_to_bytes()


@pytest.mark.parametrize("damage", ["flip", "cut", "swap", "remove"])
def test_damage_is_refused(model, path, tmp_path, damage):
    target = compile_to(path, tmp_path / "ctx.onnx")
    beside = tmp_path / "ctx.onnx.bin"
    data = bytearray(beside.read_bytes())
    data[500] ^= 1
    if damage == "swap":
        compile_to(path, tmp_path / "other.onnx", SaverFactory(chip=1))
        data = (tmp_path / "other.onnx.bin").read_bytes()
    beside.write_bytes(data[:300] if damage == "cut" else data)
    if damage == "remove":
        beside.unlink()
    words = {"flip": "checksum", "cut": "truncated", "swap": "another model", "remove": "missing"}
    with pytest.raises(epkit.InvalidModel, match=words[damage]):
        epkit.InferenceSession(target, providers=[SaverFactory()])


def test_its_file_must_lie_in_the_models_folder(path, tmp_path):
    proto = onnx.load(compile_to(path, tmp_path / "ctx.onnx"))
    for attribute in (
        a for n in proto.graph.node for a in n.attribute if a.name == "ep_cache_context"
    ):
        attribute.s = b"../ctx.onnx.bin"
    (tmp_path / "inner").mkdir()
    onnx.save(proto, tmp_path / "inner/ctx.onnx")
    with pytest.raises(epkit.InvalidModel, match="outside"):
        epkit.InferenceSession(tmp_path / "inner/ctx.onnx", providers=[SaverFactory()])


def test_the_grade_is_enforced(path, tmp_path):
    target = compile_to(path, tmp_path / "ctx.onnx")
    with pytest.raises(epkit.Unsupported, match=r"chip=2.*cannot run here"):
        epkit.InferenceSession(target, providers=[SaverFactory(chip=1)])
    with pytest.warns(RuntimeWarning, match="again would be better"):
        epkit.InferenceSession(target, providers=[SaverFactory(chip=3)])
    with pytest.raises(epkit.Unsupported, match="fail_on_suboptimal"):
        epkit.InferenceSession(
            target, options(session_fail_on_suboptimal_compiled_model="1"), [SaverFactory(chip=3)]
        )
    with pytest.raises(epkit.Unsupported, match=f"compiled by '{SAVER}'"):
        epkit.InferenceSession(target)


def test_a_string_alone_is_graded(path, tmp_path):
    info = epkit.get_compatibility_info_from_model(compile_to(path, tmp_path / "ctx.onnx"), "saver")
    assert epkit.get_compatibility_info_from_model(path, "saver") is None
    epkit.register_execution_provider(SaverFactory())
    try:
        grades = [
            epkit.get_model_compatibility("saver", s).value for s in ("?", info, "chip=1", "chip=9")
        ]
    finally:
        epkit.unregister_execution_provider("saver")
    assert grades == [0, 1, 2, 3]


def test_a_target_stands_in_for_the_device(model, path, tmp_path):
    with pytest.raises(epkit.ProviderUnavailable, match="no chip"):
        compile_to(path, tmp_path / "ctx.onnx", SaverFactory(chip=0))
    assert_runs_precompiled(
        compile_to(path, tmp_path / "ctx.onnx", (SaverFactory(chip=0), {"chip": 2})), model
    )


def test_static_shapes_need_overrides(path):
    factory, settings = SaverFactory(static_shapes=True), epkit.SessionOptions()
    with pytest.raises(epkit.InvalidArgument, match="free-dimension overrides"):
        epkit.ModelCompiler(settings, path, providers=[factory]).compile_to_bytes()
    settings.add_free_dimension_override_by_name("n", 4)
    compiled = epkit.ModelCompiler(settings, path, providers=[factory]).compile_to_bytes()
    session = epkit.InferenceSession(compiled, providers=[factory])
    assert session.get_inputs()[0].shape == [4, 24]
    assert session.run(None, {"x": floats(4, 24)})[0].shape == (4, 24)
    assert factory.compiles == 2


def test_sessions_share_one_file_and_one_loaded_program(path, tmp_path):
    for name, last in (("a", "0"), ("b", "1")):
        settings = options(ep_share_ep_contexts="1", ep_stop_share_ep_contexts=last)
        epkit.ModelCompiler(settings, path, providers=[SaverFactory()]).compile_to_file(
            tmp_path / f"{name}.onnx"
        )
    alone = compile_to(path, tmp_path / "c.onnx").with_suffix(".onnx.bin")
    assert not (tmp_path / "b.onnx.bin").exists()
    assert (tmp_path / "a.onnx.bin").stat().st_size == alone.stat().st_size
    factory = SaverFactory()
    a, b = (
        epkit.InferenceSession(tmp_path / f"{n}.onnx", options(ep_share_ep_contexts="1"), [factory])
        for n in "ab"
    )
    assert factory.loads == 2
    assert_same(a.run(None, {"x": floats(2, 24)}), b.run(None, {"x": floats(2, 24)}))


def test_refusals(path, tmp_path):
    flags = epkit.OrtCompileApiFlags
    with pytest.raises(epkit.InvalidArgument, match="overwrite the original"):
        compile_to(path, path)
    target = compile_to(path, tmp_path / "ctx.onnx")
    with pytest.raises(epkit.InvalidArgument, match="exists already"):
        compile_to(path, target, flags=flags.ERROR_IF_OUTPUT_FILE_EXISTS)
    with pytest.raises(epkit.InvalidArgument, match="compiled already"):
        compile_to(target, tmp_path / "twice.onnx")
    with pytest.raises(epkit.Unsupported, match="no node went"):
        compile_to(path, target, "cpu", flags=flags.ERROR_IF_NO_NODES_COMPILED)


def test_a_sessions_keys_embed_the_contexts_and_name_the_weights_file(tmp_path):
    nodes = [node("MatMul", "x w", "a"), node("Tanh", "a", "y"), node("Tanh", "v", "z")]
    feeds, weights = {"x": floats(2, 40)}, {"w": floats(40, 40), "v": floats(40, 40, seed=1)}
    model = make_model(nodes, feeds, "y z", weights)
    settings = options(
        ep_context_enable="1",
        ep_context_embed_mode="1",
        ep_context_file_path=str(tmp_path / "ctx.onnx"),
        ep_context_model_external_initializers_file_name="rest.bin",
    )
    epkit.InferenceSession(model.SerializeToString(), settings, [SaverFactory()])
    assert {path.name for path in tmp_path.iterdir()} == {"ctx.onnx", "rest.bin"}
    factory = SaverFactory()
    session = epkit.InferenceSession(tmp_path / "ctx.onnx", providers=[factory])
    assert_same(session.run(None, feeds), run_plain(model, feeds))
    assert (factory.compiles, factory.loads) == (0, 1)
