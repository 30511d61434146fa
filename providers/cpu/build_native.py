"""Builds the kernels: one shared library for each instruction set, and their cffi bindings.

    python build_native.py [NAME ...]

builds in place, recompiling only what changed. A name stands for its dot-product extension too.
`CC` names the compiler; `CFLAGS` adds to its flags.
"""

import os
import platform
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cffi

ROOT = Path(__file__).resolve().parent
SOURCES = ROOT / "native"
PACKAGE = ROOT / "src" / "epkit_cpu" / "native"

# Contraction is off so that only explicit multiply-adds fuse, whatever the compiler.
FLAGS = "-std=gnu11 -O3 -Wall -Wextra -fPIC -pthread -ffp-contract=off -fno-math-errno".split()
FLAGS.append("-falign-loops=64")  # a short loop that straddles two cache lines runs at half speed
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
_INTEGER_HEADER = SOURCES / "simd" / "integers.h"


def instruction_sets(machine: str = platform.machine()) -> dict[str, InstructionSet]:
    return INSTRUCTION_SETS.get(machine, {"baseline": InstructionSet([])})


def build_library(
    target: Path, flags: Sequence[str], compiler: str | None = None, extends: Path | None = None
) -> None:
    """`extends` is an up-to-date library whose objects serve, unless they use integer products."""
    command = _command(flags, compiler)
    _objects_of(target).mkdir(parents=True, exist_ok=True)

    def object_for(source: Path) -> Path:
        name = f"{source.parent.name}_{source.stem}.o"
        if extends and _INTEGER_HEADER not in _files_read(_objects_of(extends) / name):
            return _objects_of(extends) / name
        _compile(command, source, _objects_of(target) / name)
        return _objects_of(target) / name

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(object_for, sorted(SOURCES.glob("*/*.c"))))
    if not _is_newer(target, objects):
        # Renamed into place, since a running process may have the old file mapped.
        fresh = target.with_suffix(f".{os.getpid()}.so")
        link = ["-shared", "-Wl,--no-undefined", "-Wl,-Bsymbolic", "-o", str(fresh)]
        subprocess.run([*command, *link, *map(str, objects), "-lm"], check=True)
        fresh.replace(target)


def write_bindings(target: Path) -> None:
    """Generate the bindings now, which saves parsing C at each import."""
    headers = sorted((SOURCES / "abi").glob("*.h"), key=lambda path: (path.stem != "common", path))
    ffi = cffi.FFI()
    ffi.cdef(re.sub(r"(?m)^#.*", "", "".join(header.read_text() for header in headers)))
    ffi.set_source("_ffi", None)
    ffi.emit_python_code(str(target))


def build(names: Sequence[str] = ()) -> list[Path]:
    """Build into the package, and return the files made."""
    made = [PACKAGE / "_ffi.py"]
    write_bindings(made[0])
    known = instruction_sets()
    if unknown := set(names) - set(known):
        raise SystemExit(f"No build is named {sorted(unknown)}. There are {list(known)}.")
    wanted = {*(names or known), *(known[name].extends for name in names)}
    for name, (flags, extends) in known.items():
        # An older compiler may not know an extension, and the build that it extends then serves.
        is_wanted = name in wanted or extends in names
        if is_wanted and (extends is None or _accepts(flags)):
            made.append(_library(name))
            build_library(made[-1], flags, extends=_library(extends) if extends else None)
    return made


def _library(name: str) -> Path:
    return PACKAGE / f"libepkit_{name}.so"


def _objects_of(library: Path) -> Path:
    return ROOT / "build" / library.stem


def _command(flags: Sequence[str], compiler: str | None = None) -> list[str]:
    cc = shlex.split(compiler or os.environ.get("CC", "cc"))
    return [*cc, *FLAGS, *flags, *shlex.split(os.environ.get("CFLAGS", ""))]


def _accepts(flags: Sequence[str]) -> bool:
    probe = [*_command(flags), "-fsyntax-only", "-x", "c", os.devnull]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


def _files_read(compiled: Path) -> list[Path]:
    names = compiled.with_suffix(".d").read_text().rpartition(": ")[2].split()
    return [SOURCES / name for name in names if name != "\\"]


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
