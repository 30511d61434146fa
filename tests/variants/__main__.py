"""Run the native kernels' tests on builds that the ordinary run does not reach.

python -m tests.variants [NAME ...]
"""

import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from epkit_cpu.native.library import instruction_sets as usable

ROOT = Path(__file__).resolve().parents[2]
BUILD = runpy.run_path(str(ROOT / "providers/cpu/build_native.py"))
FOLDER = ROOT / "providers/cpu/build"
ARM_COMPILER = "aarch64-linux-gnu-gcc"
HOST = BUILD["toolchain"].chosen()
ARM = BUILD["Toolchain"](BUILD["toolchain"].TARGETS["linux-aarch64"], [ARM_COMPILER])


def library(name, flags, tools=HOST, extends=None):
    target = FOLDER / f"libepkit_{name}.so"
    BUILD["build_library"](target, flags, tools, extends)
    return target


def sanitized(build):
    """Under AddressSanitizer and UBSan."""
    checks = ["-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    # Empty tensors have null or past-the-end addresses, to which nothing is ever copied.
    checks.append("-fno-sanitize=nonnull-attribute")
    path = library(f"sanitized_{build}", [*BUILD["instruction_sets"](HOST)[build].flags, *checks])
    runtimes = [
        subprocess.check_output([*HOST.compiler, f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    options = "detect_leaks=0:allocator_may_return_null=1"
    return path, {"LD_PRELOAD": ":".join(runtimes), "ASAN_OPTIONS": options}


def wide():
    """AVX-512's vector width and tile sizes, in instructions that any machine has."""
    return library("wide", ["-O1", "-DLANES=16", "-Wno-psabi"]), {}


def arm(name, processor):
    sets = BUILD["instruction_sets"](ARM)
    path = library("arm_baseline", sets["baseline"].flags, ARM)
    if name != "baseline":
        path = library(f"arm_{name}", sets[name].flags, ARM, path)
    server = FOLDER / "kernel_server"
    source = Path(__file__).with_name("kernel_server.c")
    include = f"-I{ROOT / 'providers/cpu/native'}"
    subprocess.run(
        [ARM_COMPILER, "-O1", "-Wall", "-Wextra", include, source, "-o", server, "-ldl"], check=True
    )
    emulator = f"qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu {processor} '{server}' '{path}'"
    return path, {"EPKIT_TEST_EMULATOR": emulator, "EPKIT_TEST_BEST_BUILD": name}


VARIANTS = {
    "arm-dotprod": lambda: arm("dotprod", "neoverse-n1"),
    "arm": lambda: arm("baseline", "cortex-a53"),
    "sanitized": lambda: sanitized(usable()[0]),
    "wide": wide,
}
if "avx2" in usable()[1:]:  # it has tiles and integer products of its own
    VARIANTS["sanitized-avx2"] = lambda: sanitized("avx2")


def test(name, path, variables):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "tests.variants.plugin",
        "--capture=sys",
        "tests/cpu/native",
    ]
    environment = {**os.environ, **variables, "EPKIT_CPU_KERNELS": str(path)}
    result = subprocess.run(
        command,
        cwd=ROOT,
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    print(f"--- {name}\n{result.stdout}", flush=True)
    return result.returncode == 0


def main():
    built = [(name, *VARIANTS[name]()) for name in sys.argv[1:] or VARIANTS]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(lambda variant: test(*variant), built))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
