"""Builds the kernels: one shared library for each instruction set, and their cffi bindings.

    python build_native.py [NAME ...]

builds in place, recompiling only what changed. `CC` names the compiler; `CFLAGS` adds to its flags.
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

import cffi

ROOT = Path(__file__).resolve().parent
SOURCES = ROOT / "native"
PACKAGE = ROOT / "src" / "epkit_cpu" / "native"

# Contraction is off so that only explicit multiply-adds fuse, whatever the compiler.
FLAGS = "-std=gnu11 -O3 -Wall -Wextra -fPIC -pthread -ffp-contract=off -fno-math-errno".split()
_AVX2 = ["-mavx2", "-mfma", "-mf16c"]
INSTRUCTION_SETS: dict[str, dict[str, list[str]]] = {
    "x86_64": {
        "baseline": [],
        "avx2": _AVX2,
        "avx512": [*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"],
    },
}


def instruction_sets(machine: str = platform.machine()) -> dict[str, list[str]]:
    return INSTRUCTION_SETS.get(machine, {"baseline": []})


def build_library(target: Path, flags: Sequence[str], compiler: str | None = None) -> None:
    cc = shlex.split(compiler or os.environ.get("CC", "cc"))
    command = [*cc, *FLAGS, *flags, *shlex.split(os.environ.get("CFLAGS", ""))]
    folder = ROOT / "build" / target.stem
    folder.mkdir(parents=True, exist_ok=True)
    sources = sorted(SOURCES.glob("*/*.c"))
    objects = [folder / f"{source.parent.name}_{source.stem}.o" for source in sources]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        changed = list(pool.map(_compile, [command] * len(sources), sources, objects))
    if any(changed) or not target.exists():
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
    for name in names or instruction_sets():
        made.append(PACKAGE / f"libepkit_{name}.so")
        build_library(made[-1], instruction_sets()[name])
    return made


def _compile(command: list[str], source: Path, target: Path) -> bool:
    """Compile unless the command and every file that it read are unchanged. Tell if it did."""
    needs, stamp = target.with_suffix(".d"), target.with_suffix(".command")
    relative = source.relative_to(SOURCES)
    full = [*command, "-I.", "-MMD", "-MF", str(needs), "-c", str(relative), "-o", str(target)]
    if stamp.exists() and target.exists() and stamp.read_text() == shlex.join(full):
        read = [
            SOURCES / name for name in needs.read_text().rpartition(": ")[2].split() if name != "\\"
        ]
        if all(path.exists() and path.stat().st_mtime < target.stat().st_mtime for path in read):
            return False
    stamp.unlink(missing_ok=True)
    subprocess.run(full, check=True, cwd=SOURCES)
    stamp.write_text(shlex.join(full))
    return True


if __name__ == "__main__":
    build(sys.argv[1:])
