"""`toolkit.files`, and what it needs of each system."""

import os
import sys
import time
from pathlib import Path

import pytest

from epkit_api import system
from epkit_api.toolkit import files
from epkit_api.toolkit.compile_cache import CompileCache
from tests.support.platforms import IS_WINDOWS, let_everyone_write

NOT_TEXT = b"a\nb\r\n\x1a\0c"


def test_bytes_are_written_and_read_as_they_are(tmp_path):
    files.write_whole(path := tmp_path / "größe 模型", NOT_TEXT)
    descriptor, room = system.open_to_read(path), memoryview(bytearray(20))
    counts = [system.read_at(descriptor, room, offset) for offset in (5 << 30, 3, 0)]
    os.close(descriptor)
    assert counts == [0, len(NOT_TEXT) - 3, len(NOT_TEXT)]
    assert room[: len(NOT_TEXT)] == path.read_bytes() == NOT_TEXT


def test_a_write_shows_even_if_its_times_are_restored(tmp_path):
    (path := tmp_path / "file").write_bytes(b"old")
    status = path.stat()
    before = files.changed_ns(path, status)
    time.sleep(2 * system.CLOCK_TICK_NS / 1e9)
    path.write_bytes(b"new")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert before < files.changed_ns(path, path.stat()) <= time.time_ns() + system.CLOCK_TICK_NS


def test_a_folder_is_private_until_others_may_write(tmp_path):
    files.make_private(folder := tmp_path / "größe" / "模型")
    let_everyone_write(folder)
    with pytest.raises(PermissionError, match="other users can write"):
        files.make_private(folder)


def test_an_entry_that_another_has_open_does_not_turn_the_cache_off():
    cache, keys = CompileCache({"epkit.cache_bytes": "150"}), [digit * 64 for digit in "012"]
    assert cache.open()
    cache.put(keys[0], bytes(100))
    (entry,) = Path(os.environ["EPKIT_CACHE_DIR"]).rglob("*.bin")
    os.utime(entry, (0, 0))
    with entry.open("rb"):
        cache.put_all(dict.fromkeys(keys[:2], bytes(100)))
        cache.put(keys[2], b"kept")
    assert cache.open() and cache.get(keys[2]) == b"kept"
    assert not list(entry.parent.glob(f"*{files.PARTIAL}"))


def test_the_default_cache_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    places = {
        "darwin": "Library/Caches/epkit",
        "linux": ".cache/epkit",
        "win32": "AppData/Local/epkit/Cache",
    }
    assert files.default_cache_folder() == Path.home() / places[sys.platform]
    if sys.platform == "linux":
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        assert files.default_cache_folder() == tmp_path / "epkit"


@pytest.mark.parametrize(
    "location", ["/w", "\\w", "C:w", "C:\\w", "\\\\?\\C:\\w", "\\\\.\\NUL", "../w", "a\\..\\..\\w"]
)
def test_locations_that_leave_a_folder(location):
    assert not files.stays_inside(location)


@pytest.mark.parametrize(
    "location",
    ["nul", "a/AUX.bin", "COM¹", "CONIN$", "prn .x", "onnx::w", "w.", "w ", ".. /w", "*"],
)
def test_locations_that_are_special_on_windows_alone(location):
    assert files.stays_inside(location) != IS_WINDOWS


@pytest.mark.parametrize("location", ["w", "./a/.w", "a\\w", "console", "com10", "é ü.nul", "..w"])
def test_plain_locations(location):
    assert files.stays_inside(location)
