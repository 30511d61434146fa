"""Which kernels are built, by what, and which of them a machine gets."""

import runpy
import sysconfig
from pathlib import Path

import pytest
from numpy._core import _multiarray_umath

from epkit_cpu.native import library
from epkit_cpu.native.library import instruction_sets

ROOT = Path(__file__).parents[2]

# numpy asks the processor by itself, and so is an oracle for our own asking.
FEATURES = _multiarray_umath.__cpu_features__
NEEDS = {
    "avx512vnni": ["AVX512_SKX", "AVX512VNNI"],
    "avx512": ["AVX512_SKX"],
    "avx2": ["AVX2", "FMA3", "F16C"],
    "dotprod": ["ASIMDDP"],
}


@pytest.fixture
def toolchain(monkeypatch):
    for name in ("CC", "EPKIT_TARGET"):
        monkeypatch.delenv(name, raising=False)
    return runpy.run_path(str(ROOT / "native_build/toolchain.py"))


def test_a_machine_is_offered_just_the_builds_that_it_can_run():
    probe = library._dlopen(library._path("probe"))
    for name, features in NEEDS.items():
        runs = all(FEATURES.get(feature) for feature in features)
        assert bool(probe.epkit_supports(name.encode())) == runs, name
        assert (name in instruction_sets()) == (runs and library._path(name).exists())


def test_the_default_is_the_best_of_them():
    best = [name for name in NEEDS if name in instruction_sets()] or ["baseline"]
    assert library.load_library().name.replace("avx2vnni", "avx2") == best[0]


def test_zig_builds_where_there_is_no_compiler(toolchain, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    tools = toolchain["chosen"]()
    # With no target it would build for this very processor.
    assert tools.is_zig and tools.compiler[-2] == "-target" and tools.cross_name is None


@pytest.mark.parametrize(
    ("system", "platform", "machine", "wanted"),
    [
        ("win32", "win-amd64", "AMD64", ("windows", "x86_64", "win_amd64")),
        ("win32", "win-amd64", "ARM64", ("windows", "x86_64", "win_amd64")),  # emulated
        ("win32", "win-arm64", "ARM64", ("windows", "aarch64", "win_arm64")),
        ("darwin", "macosx-10.9-universal2", "arm64", ("macos", "aarch64", "macosx_11_0_arm64")),
        ("linux", "linux-aarch64", "aarch64", ("linux", "aarch64", "linux_aarch64")),
    ],
)
def test_each_name_of_a_machine(toolchain, monkeypatch, system, platform, machine, wanted):
    with monkeypatch.context() as patch:
        patch.setattr(sysconfig, "get_platform", lambda: platform)
        patch.setattr("platform.machine", lambda: machine)
        patch.setattr("sys.platform", system)
        target = toolchain["this_machine"]()
    assert (target.system, target.machine, target.tag) == wanted


def test_an_unknown_target_is_refused_with_the_known_ones(toolchain, monkeypatch):
    monkeypatch.setenv("EPKIT_TARGET", "windows")
    with pytest.raises(SystemExit, match="windows-x86_64"):
        toolchain["chosen"]()
