"""Builds the bridge's cffi bindings from the declarations in `abi/`, and the shims.

    python build_native.py

builds in place.
"""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cffi

ROOT = Path(__file__).resolve().parent
PACKAGE = ROOT / "src" / "epkit_bridge"

_SHIMS = {
    "export_shim.c": "export/libepkit_export.so",
    "local_loading.c": "host/libepkit_local_loading.so",
}
_STATUS = "OrtStatus*"
_OUTSIDE_TABLES = """
typedef void (*OrtParallelTask)(void*, size_t);
OrtStatus* CreateEpFactories(char*, OrtApiBase*, OrtLogger*, OrtEpFactory**, size_t, size_t*);
OrtStatus* ReleaseEpFactory(OrtEpFactory*);
"""


class Slot(NamedTuple):
    name: str
    result: str
    """A function's return type, or a data field's type."""
    parameters: str | None = None
    """None for a data field, and for a function that only holds its place."""
    is_function: bool = True

    def in_c(self) -> str:
        if not self.is_function:
            return f"{self.result} {self.name};"
        return f"{self.result} (*{self.name})({self.parameters or 'void'});"


def read_structs() -> dict[str, list[Slot]]:
    structs: dict[str, list[Slot]] = {}
    for path in sorted((ROOT / "abi").glob("*.slots")):
        for line in path.read_text().splitlines():
            if line[:1].isalpha():
                slots = structs[line] = []
            elif line.startswith(" "):
                slots.extend(_slots_on(line.strip()))
    return structs


def _slots_on(line: str) -> Iterator[Slot]:
    if field := re.fullmatch(r"(\w+): (.+)", line):
        yield Slot(field[1], field[2], is_function=False)
        return
    head, _, result = line.partition(" -> ")
    if function := re.fullmatch(r"(\w+)\((.*)\)", head):
        yield Slot(function[1], result or _STATUS, function[2])
    else:
        yield from (Slot(name, result or _STATUS) for name in head.split())


def declarations() -> str:
    """The whole ABI in C."""
    bodies = "".join(
        f"struct {name} {{ {' '.join(slot.in_c() for slot in slots)} }};\n"
        for name, slots in read_structs().items()
    )
    names = {*re.findall(r"\b(Ort\w+)\*", bodies + _OUTSIDE_TABLES), *read_structs()}
    typedefs = "".join(f"typedef struct {name} {name};\n" for name in sorted(names))
    return typedefs + _OUTSIDE_TABLES + bodies


def write_bindings() -> Path:
    """Generate the bindings now, which saves parsing C at each import."""
    target = PACKAGE / "abi" / "_ffi.py"
    ffi = cffi.FFI()
    ffi.cdef(declarations())
    ffi.set_source("_ffi", None)
    ffi.emit_python_code(str(target))
    return target


def build_shim(source: Path, target: Path) -> Path:
    """`CC` names the compiler."""
    # Renamed into place, since a running process may have the old file mapped.
    fresh = target.with_suffix(f".{os.getpid()}.so")
    flags = "-std=gnu11 -O2 -Wall -Wextra -fPIC -shared".split()
    compiler = shlex.split(os.environ.get("CC", "cc"))
    subprocess.run([*compiler, *flags, "-o", str(fresh), str(source), "-ldl"], check=True)
    return fresh.replace(target)


def build() -> list[Path]:
    """Build into the package, and return the files made."""
    shims = [build_shim(ROOT / "shim" / source, PACKAGE / made) for source, made in _SHIMS.items()]
    return [write_bindings(), *shims]


if __name__ == "__main__":
    build()
