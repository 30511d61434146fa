import gzip
import io
import os
import pickle
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from epkit.loading import files, load_model
from epkit.loading.files import SMALL_FILE_BYTES
from epkit_api.errors import InvalidArgument, InvalidModel
from epkit_api.toolkit.files import write_whole
from tests.core.loading.builders import (
    assert_refused,
    first_constant,
    holding,
    open_descriptors,
    saved,
    sized_field,
    varied_model,
)
from tests.support.models import floats
from tests.support.platforms import IS_WINDOWS, extend

WEIGHT = floats(SMALL_FILE_BYTES // 4 + 1)


def weight_model(weight=WEIGHT):
    return holding(numpy_helper.from_array(weight, "w"))


@pytest.fixture
def path(tmp_path):
    return saved(weight_model(), tmp_path / "my modèl.onnx")


def test_weights_are_read_afresh_and_not_at_load(path):
    load_model(path)  # so that imports are not counted
    tracemalloc.start()
    loaded = load_model(str(path))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    constant = first_constant(loaded)
    first, second = constant.read(), constant.read()
    assert peak < WEIGHT.nbytes // 10
    assert (loaded.path, constant.cost, first.ctypes.data % 64) == (path, 1, 0)
    assert not np.shares_memory(first, second)
    np.testing.assert_array_equal(first, WEIGHT)


@pytest.mark.parametrize("size", [2000, WEIGHT.size])
def test_keys_are_equal_for_one_file_and_differ_after_a_rewrite(tmp_path, size):
    path = saved(weight_model(WEIGHT[:size]), tmp_path / "m.onnx")
    key, before = first_constant(load_model(path)).key, path.stat()
    assert first_constant(load_model(path)).key == key
    saved(weight_model(-WEIGHT[:size]), path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert first_constant(load_model(path)).key != key


def test_the_file_may_be_renamed_replaced_or_deleted(path):
    constant = first_constant(load_model(path))
    moved = path.rename(path.with_name("moved"))
    saved(weight_model(-WEIGHT), path)
    np.testing.assert_array_equal(constant.read(), WEIGHT)
    moved.unlink()
    np.testing.assert_array_equal(constant.read(), WEIGHT)


def test_epkit_writes_over_a_file_that_is_open(path):
    constant = first_constant(load_model(path))
    write_whole(path, weight_model(-WEIGHT).SerializeToString())
    np.testing.assert_array_equal(constant.read(), WEIGHT)
    np.testing.assert_array_equal(first_constant(load_model(path)).read(), -WEIGHT)
    del constant
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("change", [lambda f: f.write(b"new"), lambda f: f.truncate()])
def test_a_file_changed_in_place_is_an_error(path, change):
    constant = first_constant(load_model(path))
    with path.open("r+b") as file:
        file.seek(1000)
        change(file)
    with pytest.raises(InvalidModel, match="has changed since"):
        constant.read()


def test_the_descriptor_lives_as_long_as_a_constant(path):
    before = open_descriptors()
    constant = first_constant(load_model(path))
    assert open_descriptors(collect=False) == before + 1
    del constant
    assert open_descriptors(collect=False) == before


def test_a_small_file_is_read_whole(tmp_path):
    path, before = saved(weight_model(floats(2000)), tmp_path / "m.onnx"), open_descriptors()
    constant = first_constant(load_model(path))
    path.write_bytes(b"")
    assert open_descriptors() == before
    np.testing.assert_array_equal(constant.read(), floats(2000))


def test_bytes_are_not_copied():
    data = weight_model(np.arange(9000).astype(np.uint8)).SerializeToString()
    for source in (data, memoryview(data), np.frombuffer(data, np.uint8)):
        constant = first_constant(load_model(source))
        assert np.shares_memory(constant.read(), np.frombuffer(data, np.uint8))


@pytest.mark.parametrize("wrap", [lambda b: b, lambda b: memoryview(b).toreadonly()])
def test_a_mutable_buffer_is_copied(wrap):
    data = bytearray(weight_model(floats(2000)).SerializeToString())
    constant = first_constant(load_model(wrap(data)))
    data[:] = bytes(len(data))
    np.testing.assert_array_equal(constant.read(), floats(2000))


def test_a_source_of_the_wrong_type():
    with pytest.raises(InvalidArgument, match="SerializeToString"):
        load_model(varied_model())


def test_one_file_past_two_gigabytes(tmp_path):
    size = 5 << 30
    huge = TensorProto(name="huge", data_type=TensorProto.UINT8, dims=[size])
    head = huge.SerializeToString() + sized_field(9, size)
    head = sized_field(5, len(head) + size) + head
    path = tmp_path / "m.onnx"
    extend(path, path.write_bytes(sized_field(7, len(head) + size) + head) + size)
    with path.open("ab") as file:
        # protobuf merges this model's graph into the first.
        model = weight_model(floats(2000))
        model.graph.output.add(name="huge")
        file.write(model.SerializeToString())
    weight, huge = load_model(path).graph.outputs
    assert huge.shape == (size,)
    np.testing.assert_array_equal(weight.constant.read(), floats(2000))


def test_too_much_that_is_not_weights(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(sized_field(6, 3 << 30))
    extend(path, path.stat().st_size + (3 << 30))
    assert_refused(path, "limit of 2 GB")


def zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, b"data")
    return buffer.getvalue()


NOT_MODELS = {
    "empty": b"",
    "LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "web page": b"\n<!DOCTYPE html><html>Not found</html>",
    "zip archive": zipped("model.onnx"),
    "PyTorch checkpoint": zipped("archive/data.pkl"),
    "gzip": gzip.compress(b"data", mtime=0),
    "tar archive": tarfile.TarInfo("model.onnx").tobuf(),
    "pickle": pickle.dumps({"weight": [1.0]}, 2),
    "safetensors": (8).to_bytes(8, "little") + b'{"w":{}}',
    "GGUF": b"GGUF\x03\0\0\0" + bytes(16),
    r"\.ort format": b"\x14\0\0\0ORTM" + bytes(16),
    "written as text": str(varied_model(2)).encode(),
    "JSON": b'{"error": "denied"}',
    "plain text": b"Entry not found",
    "zeros": bytes(5000),
    "bytes ff d8": b"\xff\xd8\xff\xe0",
    "no graph": b"\x08\x08",
    "truncated": varied_model().SerializeToString()[:9000],
}


@pytest.mark.parametrize("words", NOT_MODELS)
def test_files_that_are_not_models(tmp_path, words):
    (tmp_path / "m.onnx").write_bytes(NOT_MODELS[words])
    assert_refused(tmp_path / "m.onnx", f"onnx' is .*{words}")
    assert_refused(NOT_MODELS[words], words)


def test_paths_that_are_not_files(tmp_path):
    device = "NUL" if IS_WINDOWS else tmp_path / "queue"
    if not IS_WINDOWS:
        os.mkfifo(device)
    before = open_descriptors()
    assert_refused(tmp_path, "is a folder")
    assert_refused(tmp_path / "nothing", "does not exist")
    assert_refused(device, "is a pipe or a device")
    assert_refused("a\0b", "cannot read")
    assert open_descriptors() == before


def test_a_read_that_the_system_cuts_short_goes_on(path, monkeypatch):
    constant, read_at = first_constant(load_model(path)), files.read_at
    monkeypatch.setattr(files, "read_at", lambda fd, into, at: read_at(fd, into[:99_999], at))
    np.testing.assert_array_equal(constant.read(), WEIGHT)
