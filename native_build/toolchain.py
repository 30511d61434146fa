"""Which platform the C is built for, and by which compiler. Every package's build shares it.

`EPKIT_TARGET` names one of `TARGETS`, for which zig then builds. Otherwise the build is for this
machine: by `CC`, or else by its own compiler, or else by zig. `CFLAGS` adds to the flags.
"""

import functools
import os
import platform
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

ZIG = "ziglang>=0.17,<0.18"
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
_PROBE = "#include <stdatomic.h>\n#include <string.h>\nint f(void) { return 0; }\n"


class Target(NamedTuple):
    system: str
    """linux, macos or windows."""
    machine: str
    """x86_64, aarch64, or another, which gets only plain C."""
    abi: str
    """What follows the system's name for zig."""
    tag: str
    """A wheel's."""

    @property
    def library_suffix(self) -> str:
        return {"windows": ".dll", "macos": ".dylib"}.get(self.system, ".so")


TARGETS = {
    "linux-x86_64": Target("linux", "x86_64", "-gnu.2.28", "manylinux_2_28_x86_64"),
    "linux-aarch64": Target("linux", "aarch64", "-gnu.2.28", "manylinux_2_28_aarch64"),
    "macos-arm64": Target("macos", "aarch64", ".11.0", "macosx_11_0_arm64"),
    "windows-x86_64": Target("windows", "x86_64", "-gnu", "win_amd64"),
    "windows-arm64": Target("windows", "aarch64", "-gnu", "win_arm64"),
}


class Toolchain(NamedTuple):
    target: Target
    compiler: Sequence[str]
    is_zig: bool = False
    cross_name: str | None = None
    """The target's name, unless the build is for this machine."""

    def command(self, *flags: str) -> list[str]:
        placing = [] if self.target.system == "windows" else ["-fPIC", "-pthread"]
        plain = ["-g0"] if self.is_zig else []
        return [
            *self.compiler,
            *placing,
            *plain,
            *flags,
            *shlex.split(os.environ.get("CFLAGS", "")),
        ]

    def accepts(self, flags: Sequence[str]) -> bool:
        return _compiles(self.command(*flags))

    def link(self, library: Path, inputs: Sequence[Path], *flags: str) -> None:
        """Give no flag that names an instruction set: zig would build its C runtime again."""
        own = ["-Wl,--no-undefined", "-Wl,-Bsymbolic"] if self.target.system == "linux" else []
        library.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, since a running process may have the old file mapped.
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            fresh = Path(folder, library.name)
            command = self.command("-shared", "-O2", *own, "-o", str(fresh), *map(str, inputs))
            subprocess.run([*command, *flags], check=True)
            fresh.replace(library)


def this_machine() -> Target:
    """As this Python sees it, which may be emulated."""
    tag = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    system = {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")
    name = tag.removeprefix("win_") if system == "windows" else platform.machine().lower()
    machine = _MACHINES.get(name, name)
    if system == "macos":  # Python may be built for two machines, and the kernels are not
        return Target(system, machine, ".11.0", f"macosx_11_0_{name}")
    if system == "windows":
        return Target(system, machine, "-gnu", tag)
    return Target(
        system, machine, "-gnu.2.28" if platform.libc_ver()[0] == "glibc" else "-musl", tag
    )


@functools.cache
def chosen() -> Toolchain:
    if name := os.environ.get("EPKIT_TARGET"):
        if name not in TARGETS:
            raise SystemExit(f"EPKIT_TARGET must be one of {', '.join(TARGETS)}, not '{name}'.")
        return _zig(TARGETS[name])._replace(cross_name=name)
    target = this_machine()
    if given := os.environ.get("CC"):
        return Toolchain(target, shlex.split(given))
    # On Windows, gcc misaligns wide vectors on the stack, and Microsoft's compiler has none.
    for compiler in () if target.system == "windows" else ("cc", "gcc", "clang"):
        if _compiles([compiler]):
            oldest = ["-mmacosx-version-min=11.0"] if target.system == "macos" else []
            return Toolchain(target, [compiler, *oldest])
    return _zig(target)


def _zig(target: Target) -> Toolchain:
    """Without a target, zig would use every instruction that this processor has."""
    triple = f"{target.machine}-{target.system}{target.abi}"
    return Toolchain(target, [sys.executable, "-m", "ziglang", "cc", "-target", triple], True)


def _compiles(command: Sequence[str]) -> bool:
    """A compiler may be there and yet not work, for want of headers or of Apple's tools."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.c").write_text(_PROBE)
        try:
            done = subprocess.run([*command, "-c", "probe.c"], cwd=folder, capture_output=True)
        except OSError:
            return False
        return done.returncode == 0
