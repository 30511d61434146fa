import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from onnx import numpy_helper

import epkit
from epkit.programs.seal import Damaged, Label, seal, unseal
from epkit_api.toolkit.compile_cache import CompileCache
from tests.support.models import floats
from tests.support.oracles import assert_same, run_plain
from tests.support.platforms import IS_WINDOWS, let_everyone_write, needs_posix
from tests.support.saving import SaverFactory


def folder():
    return Path(os.environ["EPKIT_CACHE_DIR"], "compiled")


def compiles(model, factory=None, **options):
    factory = factory or SaverFactory()
    session = epkit.InferenceSession(model.SerializeToString(), providers=[(factory, options)])
    feeds = {"x": floats(2, 24)}
    assert_same(session.run(None, feeds), run_plain(model, feeds))
    assert session.placement()["first"].provider == factory.name
    return factory.compiles


def test_a_second_session_compiles_nothing(model):
    assert [compiles(model), compiles(model)] == [2, 0]


@needs_posix("mode bits")
def test_only_its_user_can_read_it(model):
    compiles(model)
    assert folder().stat().st_mode & 0o777 == 0o700
    assert {entry.stat().st_mode & 0o777 for entry in folder().iterdir()} == {0o600}


def test_the_key_holds_weights_options_version_and_device(model):
    compiles(model)
    newer = SaverFactory()
    newer.version = "1.1"
    assert [
        compiles(model, chip=1),
        compiles(model, newer),
        compiles(model, SaverFactory(chip=3)),
    ] == [2, 2, 2]
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(floats(24, 24, seed=1), "w"))
    assert compiles(model) == 1


@pytest.mark.parametrize(
    "damage", [lambda d: d[:-1], lambda d: d[:-1] + bytes([d[-1] ^ 1]), lambda d: b""]
)
def test_a_damaged_entry_is_rebuilt(model, damage):
    compiles(model)
    for entry in folder().iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert [compiles(model), compiles(model)] == [2, 0]


def test_it_can_be_turned_off(model, monkeypatch):
    monkeypatch.setenv("EPKIT_CACHE_BYTES", "0")
    assert [compiles(model), compiles(model)] == [2, 2]
    assert not folder().exists()


def test_a_folder_that_others_can_write_is_not_used(model):
    compiles(model)
    let_everyone_write(folder())
    with pytest.warns(RuntimeWarning, match="other users can write"):
        assert compiles(model) == 2


def test_the_least_recently_used_go_first_and_so_do_a_killed_writers_remains():
    cache = CompileCache({"epkit.cache_bytes": "250"})
    assert cache.open()
    a, b, c = (letter * 64 for letter in "abc")
    for age, key in enumerate((a, b)):
        cache.put(key, bytes(100))
        os.utime(folder() / f"{key}.bin", (age, age))
    for name in (".left.partial", "notes.txt"):
        (folder() / name).touch()
        os.utime(folder() / name, (0, 0))
    assert cache.get(a)
    cache.put(c, bytes(100))
    assert {entry.name for entry in folder().iterdir()} == {f"{a}.bin", f"{c}.bin", "notes.txt"}


def test_a_reader_never_sees_half_an_entry():
    cache, key = CompileCache({}), "0" * 64
    assert cache.open()

    def write_and_read(fill):
        cache.put(key, bytes([fill]) * 300_000)
        data = cache.get(key)
        return data and (len(data), data.count(data[:1]))

    with ThreadPoolExecutor(4) as pool:
        seen = set(pool.map(write_and_read, range(60)))
    if IS_WINDOWS:
        seen.discard(None)  # a file does not open while it is being renamed, which is a miss
    assert seen == {(300_000, 300_000)}
    assert cache.open()


def test_the_stored_format_is_fixed():
    """Released bytes must open in every later release."""
    stored = bytes.fromhex(
        "8945504b49540d0a0100000040000000040000000000000007455052b4f856cf03886e15a0cc830d9982be60"
        "fc4f9414c3f5a11330795deb7b2270726f7669646572223a202250222c202270726f76696465725f76657273"
        "696f6e223a202231222c2022636f6d7061746962696c697479223a202263227d64617461"
    )
    assert unseal(stored) == (Label("P", "1", "c"), b"data")
    assert seal(Label("P", "1", "c"), b"data") == stored
    with pytest.raises(Damaged, match="format version is 2"):
        unseal(stored[:8] + b"\2" + stored[9:])
