import os

import onnx
import pytest
from onnx import TensorProto

from epkit.loading import load_model
from epkit.loading.files import MAX_HELD_DATA_FILES, SMALL_FILE_BYTES
from epkit_api.errors import InvalidModel
from epkit_cpu import reference
from tests.core.loading.builders import (
    assert_refused,
    external,
    first_constant,
    holding,
    load,
    open_descriptors,
    saved,
    varied_model,
)
from tests.support.models import floats
from tests.support.oracles import assert_same, run_plain
from tests.support.platforms import IS_WINDOWS, by_symlink, extend, needs_symlinks, needs_windows

WEIGHT = floats(2000)


def model_of(location, **entries):
    return holding(external("w", location, WEIGHT.shape, **entries))


def write(path, data=None, size=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(WEIGHT.tobytes() if data is None else data)
    if size:
        extend(path, size)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))
    return path


def assert_holds_weight(loaded):
    assert_same(first_constant(loaded).read(), WEIGHT)


@pytest.mark.parametrize("one_file", [True, False])
def test_what_onnx_saves(tmp_path, one_file):
    path, feeds = tmp_path / "m.onnx", {"x": floats(1100)}
    onnx.save(varied_model(), path, save_as_external_data=True, all_tensors_to_one_file=one_file)
    assert len(list(tmp_path.iterdir())) > 1
    got = reference.interpret(load_model(path).graph, [feeds["x"]])
    assert_same(got, run_plain(varied_model(), feeds))


def test_a_subfolder_and_an_odd_offset(tmp_path, monkeypatch):
    write(tmp_path / "my data" / "é.bin", b"abc" + WEIGHT.tobytes())
    saved(model_of("./my data/é.bin", offset=3, length=8000), tmp_path / "m.onnx")
    monkeypatch.chdir(tmp_path)
    assert_holds_weight(load_model("m.onnx"))


def test_data_in_memory_or_in_another_folder(tmp_path):
    write(tmp_path / "w.bin")
    assert_holds_weight(load(model_of("w.bin"), external_folder=tmp_path))
    for data in (WEIGHT.tobytes(), bytearray(WEIGHT.tobytes()), WEIGHT):
        assert_holds_weight(load(model_of("./w.bin"), external_data={"w.bin": data}))


def test_bytes_never_read_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "w.bin").parent)
    assert_refused(model_of("w.bin"), "external_folder")


@pytest.mark.parametrize("shared", ["", "model", "data", "model data"])
@needs_symlinks
def test_a_hugging_face_cache(tmp_path, shared):
    repository = tmp_path / "models--me--mine"
    snapshot = repository / "snapshots" / "1234" / "onnx"
    contents = {"model": model_of("data").SerializeToString(), "data": WEIGHT.tobytes()}
    for name, data in contents.items():
        blob = repository / "blobs" / f"hash-of-{name}"
        if name in shared:
            link(blob, write(tmp_path / "blobs" / name[:2] / name, data))
        else:
            write(blob, data)
        link(snapshot / name, blob)
    assert_holds_weight(load_model(snapshot / "model"))
    assert_holds_weight(load_model(contents["model"], external_folder=snapshot))
    link(snapshot / "other", write(tmp_path / "private"))
    assert_refused(model_of("other"), "link that leads outside", external_folder=snapshot)


@needs_symlinks
def test_a_link_to_the_model_alone(tmp_path):
    write(tmp_path / "real" / "w.bin")
    real = saved(model_of("w.bin"), tmp_path / "real" / "m.onnx")
    assert_holds_weight(load_model(link(tmp_path / "latest.onnx", real)))


@pytest.mark.parametrize(
    "location",
    [
        "../secret/w",
        "a/../../secret/w",
        "{root}/secret/w",
        "..\\secret\\w",
        "C:w",
        "\\w",
        by_symlink("file"),
        by_symlink("dir/w"),
    ],
)
def test_data_outside_the_folder(tmp_path, location):
    secret, folder = write(tmp_path / "secret" / "w"), tmp_path / "sec"
    folder.mkdir()
    if location in ("file", "dir/w"):
        link(folder / "file", secret)
        link(folder / "dir", secret.parent)
    model = model_of(location.format(root=tmp_path))
    assert_refused(saved(model, folder / "m.onnx"), "outside the model's folder")


@needs_windows("devices and streams in every folder")
@pytest.mark.parametrize(
    "location", ["NUL", "a/com1.bin", "CON ", "w.bin:stream", "w.bin.", ".. /w"]
)
def test_a_location_that_is_no_plain_file(tmp_path, location):
    write(tmp_path / "w.bin")
    assert_refused(saved(model_of(location), tmp_path / "m.onnx"), "name a plain file")


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (model_of("absent.bin"), "'absent.bin' is missing"),
        (model_of("a\0b"), "a plain file" if IS_WINDOWS else "is missing"),
        (model_of(""), "no location"),
        (model_of("."), "is a folder"),
        (model_of("w.bin", offset=1), "ends at byte 8,001.*truncated"),
        (model_of("w.bin", offset=-1), "not a byte count"),
        (model_of("w.bin", offset="9" * 5000), "not a byte count"),
        (model_of("w.bin", length=4), "has 4 bytes, but it needs 8000"),
        (model_of("pointer"), "LFS pointer"),
    ],
)
def test_broken_references(tmp_path, model, words):
    write(tmp_path / "w.bin")
    write(tmp_path / "pointer", b"version https://git-lfs.github.com/spec/v1\n")
    assert_refused(saved(model, tmp_path / "m.onnx"), words)


def test_a_terabyte_stays_on_disk(tmp_path):
    size = 1 << 40
    with write(tmp_path / "w.bin", b"", size).open("ab") as file:
        file.write(WEIGHT.tobytes())
    tensors = external("w", "w.bin", [2000], offset=size), external("all", "w.bin", [size // 4])
    assert_holds_weight(load_model(saved(holding(*tensors), tmp_path / "m.onnx")))


@pytest.mark.parametrize("size", [8000, SMALL_FILE_BYTES, SMALL_FILE_BYTES + 1])
def test_many_files_share_few_descriptors(tmp_path, size):
    names = [f"w{index}" for index in range(4 * MAX_HELD_DATA_FILES)]
    for index, name in enumerate(names):
        write(tmp_path / name, bytes([index % 256]), size)
    model = holding(*[external(name, name, [8000], TensorProto.UINT8) for name in names])
    before = open_descriptors()
    outputs = load_model(saved(model, tmp_path / "m.onnx")).graph.outputs
    assert [value.constant.read()[0] for value in outputs] == [i % 256 for i in range(len(names))]
    assert open_descriptors() <= before + MAX_HELD_DATA_FILES
    if size > 8000:
        write(tmp_path / "new", b"x", size).replace(tmp_path / names[-1])
        with pytest.raises(InvalidModel, match="has changed since"):
            outputs[-1].constant.read()
