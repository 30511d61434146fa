"""Builds the kernels: one shared library for each instruction set, and their cffi bindings.

    python build_native.py [NAME ...]

builds in place, recompiling only what changed. A name stands for its dot-product extension too, and
`here` for the best that this machine runs. `EPKIT_KERNELS` gives the names to a wheel's build.
`native_build/toolchain.py` chooses the compiler.
"""

import ctypes
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cffi

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT.parents[1] / "native_build"))

import toolchain  # noqa: E402
from toolchain import Toolchain  # noqa: E402

SOURCES = ROOT / "native"
PACKAGE = ROOT / "src" / "epkit_cpu" / "native"

# Contraction is off so that only explicit multiply-adds fuse, whatever the compiler.
FLAGS = "-std=gnu11 -O3 -Wall -Wextra -ffp-contract=off -fno-math-errno".split()
_ALIGNING = "-falign-loops=64"  # a short loop that straddles two cache lines runs at half speed
# clang would turn scalar loads into gathers, which halves the speed of a walk through trees.
_NO_GATHERS = ["-Xclang", "-target-feature", "-Xclang", "+prefer-no-gather"]
_SYSTEM_FILES = {"linux": ["posix", "linux"], "macos": ["posix", "macos"], "windows": ["windows"]}
_PROBE = "probe"
_AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mprfchw"]  # Haswell takes PREFETCHW as a no-op
_AVX512 = [*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]


class InstructionSet(NamedTuple):
    flags: list[str]
    extends: str | None = None
    """The build to which this one adds only integer dot products. They share all other objects."""


INSTRUCTION_SETS: dict[str, dict[str, InstructionSet]] = {
    "x86_64": {
        "baseline": InstructionSet([]),
        "avx2": InstructionSet(_AVX2),
        "avx2vnni": InstructionSet([*_AVX2, "-mavxvnni"], extends="avx2"),
        "avx512": InstructionSet(_AVX512),
        "avx512vnni": InstructionSet([*_AVX512, "-mavx512vnni"], extends="avx512"),
    },
    "aarch64": {
        "baseline": InstructionSet([]),
        "dotprod": InstructionSet(["-march=armv8.2-a+dotprod"], extends="baseline"),
    },
}


def instruction_sets(tools: Toolchain) -> dict[str, InstructionSet]:
    """From the plainest to the best."""
    known = INSTRUCTION_SETS.get(tools.target.machine, {"baseline": InstructionSet([])})
    if tools.target.system == "macos" and "dotprod" in known:  # its compilers take that for granted
        return {"dotprod": InstructionSet([])}
    if tools.is_zig and "dotprod" in known:
        return {**known, "dotprod": known["dotprod"]._replace(flags=["-mcpu=generic+dotprod"])}
    return known


def build_library(
    library: Path,
    flags: Sequence[str],
    tools: Toolchain,
    extends: Path | None = None,
    pattern: str = "*/*.c",
) -> None:
    """`extends` is an up-to-date library whose objects serve, unless they use integer products."""
    command, folder = tools.command(*FLAGS, *_tuning(tools), *flags), _objects_of(library, tools)
    folder.mkdir(parents=True, exist_ok=True)

    def object_for(source: Path) -> Path:
        name = f"{source.parent.name}_{source.stem}.o"
        if extends and not _has_integer_products(_objects_of(extends, tools) / name):
            return _objects_of(extends, tools) / name
        _compile(command, source, folder / name)
        return folder / name

    sources = sorted(path for path in SOURCES.glob(pattern) if path.parent.name != "system")
    sources += [SOURCES / "system" / f"{name}.c" for name in _SYSTEM_FILES[tools.target.system]]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(object_for, sources))
    if not _is_newer(library, objects):
        sanitizers = [flag for flag in flags if flag.startswith("-fsanitize")]
        tools.link(library, objects, *sanitizers, "-lm")


def write_bindings(target: Path) -> None:
    """Generate the bindings now, which saves parsing C at each import."""
    headers = sorted((SOURCES / "abi").glob("*.h"), key=lambda path: (path.stem != "common", path))
    ffi = cffi.FFI()
    ffi.cdef(re.sub(r"(?m)^#.*", "", "".join(header.read_text() for header in headers)))
    ffi.set_source("_ffi", None)
    ffi.emit_python_code(str(target))


def build(names: Sequence[str] = (), *, only_for_this_machine: bool = False) -> dict[Path, str]:
    """Gives each file made, with its name in a wheel. Those for this machine lie in the package."""
    tools, names = toolchain.chosen(), names or os.environ.get("EPKIT_KERNELS", "").split()
    known, probe = instruction_sets(tools), _library(_PROBE, tools)
    made = [PACKAGE / "_ffi.py", probe]
    write_bindings(made[0])
    build_library(probe, [], tools, pattern="runtime/processor.c")
    if "here" in names or (only_for_this_machine and not names):
        best = [name for name in _runnable(probe, known) if not known[name].extends][-1]
        names = [best, *(name for name in names if name != "here")]
    if unknown := set(names) - set(known):
        raise SystemExit(f"No build is named {sorted(unknown)}. There are {list(known)}.")
    wanted = {*(names or known), *(known[name].extends for name in names)}
    for name, (flags, extends) in known.items():
        # An older compiler may not know an extension, and the build that it extends then serves.
        is_wanted = name in wanted or extends in names
        if is_wanted and (extends is None or tools.accepts(flags)):
            made.append(_library(name, tools))
            build_library(made[-1], flags, tools, _library(extends, tools) if extends else None)
        elif not _is_newer(_library(name, tools), list(SOURCES.glob("*/*.[ch]"))):
            _library(name, tools).unlink(missing_ok=True)  # it may not fit the new bindings
    return {path: f"epkit_cpu/native/{path.name}" for path in made}


def _tuning(tools: Toolchain) -> list[str]:
    if tools.target[:2] == ("windows", "aarch64"):
        return []  # LLVM crashes on aligned loops when it writes that system's unwind tables
    return [_ALIGNING, *_NO_GATHERS * (tools.is_zig and tools.target.machine == "x86_64")]


def _runnable(probe: Path, names: Iterable[str]) -> list[str]:
    supports = ctypes.CDLL(str(probe)).epkit_supports
    return [name for name in names if supports(name.encode())]


def _library(name: str, tools: Toolchain) -> Path:
    folder = ROOT / "build" / tools.cross_name if tools.cross_name else PACKAGE
    return folder / f"libepkit_{name}{tools.target.library_suffix}"


def _objects_of(library: Path, tools: Toolchain) -> Path:
    return ROOT / "build" / (tools.cross_name or "") / library.stem


def _files_read(compiled: Path) -> list[Path]:
    names = compiled.with_suffix(".d").read_text().rpartition(": ")[2].split()
    return [SOURCES / name for name in names if name != "\\"]


def _has_integer_products(compiled: Path) -> bool:
    return any(path.parts[-2:] == ("simd", "integers.h") for path in _files_read(compiled))


def _is_newer(target: Path, others: Sequence[Path]) -> bool:
    return target.exists() and all(
        path.exists() and path.stat().st_mtime < target.stat().st_mtime for path in others
    )


def _compile(command: list[str], source: Path, target: Path) -> None:
    """Compile unless the command and every file that it read are unchanged."""
    needs, stamp = target.with_suffix(".d"), target.with_suffix(".command")
    relative = source.relative_to(SOURCES)
    full = [*command, "-I.", "-MMD", "-MF", str(needs), "-c", str(relative), "-o", str(target)]
    is_same = stamp.exists() and stamp.read_text() == shlex.join(full)
    if not (is_same and _is_newer(target, _files_read(target))):
        stamp.unlink(missing_ok=True)
        subprocess.run(full, check=True, cwd=SOURCES)
        stamp.write_text(shlex.join(full))


if __name__ == "__main__":
    build(sys.argv[1:])
