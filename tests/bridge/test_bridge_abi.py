"""Our declarations against ONNX Runtime's own header.

`EPKIT_ORT_HEADER` names `onnxruntime_c_api.h`. Without it, micromamba fetches conda-forge's once.
"""

import os
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import cffi
import pytest

from epkit_bridge import abi

BUILD = runpy.run_path(str(Path(__file__).parents[2] / "providers/bridge/build_native.py"))
STRUCTS = BUILD["read_structs"]()
PACKAGE = "onnxruntime-cpp=1.24.2=*cpu*"
ENUMS = {
    abi.ErrorCode: ("OrtErrorCode", "ORT_{}"),
    abi.LoggingLevel: ("OrtLoggingLevel", "ORT_LOGGING_LEVEL_{}"),
    abi.OnnxType: ("ONNXType", "ONNX_TYPE_{}"),
    abi.AttributeType: ("OrtOpAttrType", "ORT_OP_ATTR_{}"),
    abi.HardwareType: ("OrtHardwareDeviceType", "OrtHardwareDeviceType_{}"),
    abi.MemoryDeviceType: ("OrtMemoryInfoDeviceType", "OrtMemoryInfoDeviceType_{}"),
    abi.DeviceMemoryType: ("OrtDeviceMemoryType", "OrtDeviceMemoryType_{}"),
    abi.MemoryType: ("OrtMemType", "OrtMemType{}"),
    abi.AllocatorType: ("OrtAllocatorType", "Ort{}Allocator"),
    abi.DataLayout: ("OrtEpDataLayout", "OrtEpDataLayout_{}"),
    abi.Compatibility: ("OrtCompiledModelCompatibility", "OrtCompiledModelCompatibility_EP_{}"),
}


def header_path():
    if given := os.environ.get("EPKIT_ORT_HEADER"):
        return Path(given)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    prefix = cache / "epkit-tests" / "onnxruntime-cpp"
    header = prefix / "include/onnxruntime/core/session/onnxruntime_c_api.h"
    if not header.exists():
        assert shutil.which("micromamba"), "Install micromamba, or set EPKIT_ORT_HEADER."
        create = ["micromamba", "create", "-yq", "-c", "conda-forge", "--no-deps"]
        subprocess.run([*create, "-p", prefix, PACKAGE], check=True)
    return header


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    # cffi knows the standard types, and cannot parse the system's headers.
    system = tmp_path_factory.mktemp("system")
    for name in ("stdbool", "stdint", "stdlib", "string"):
        (system / f"{name}.h").touch()
    command = ["cc", "-E", "-P", "-nostdinc", f"-I{system}", "-D__attribute__(x)=", header_path()]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    ffi = cffi.FFI()
    ffi.cdef(re.sub(r";\s*;", ";", text))
    return ffi


def spelled(ctype):
    """A type without what the calling convention ignores: typedefs and the names of enums."""
    match ctype.kind:
        case "enum":
            return "int"
        case "pointer":
            return spelled(ctype.item) + "*"
        case "function":
            return f"{spelled(ctype.result)}({', '.join(map(spelled, ctype.args))})"
    return ctype.cname.removeprefix("struct ")


@pytest.mark.parametrize("struct", STRUCTS)
def test_slots_have_the_places_and_types_of_the_header(theirs, struct):
    assert abi.ffi.sizeof(struct) > 0
    ours, real = abi.ffi.typeof(struct).fields, theirs.typeof(f"struct {struct}").fields
    assert len(real) >= len(ours) == len(STRUCTS[struct])
    for slot, (name, field), (real_name, real_field) in zip(
        STRUCTS[struct], ours, real, strict=False
    ):
        assert (name, field.offset) == (real_name, real_field.offset)
        if slot.is_function and slot.parameters is None:
            assert spelled(field.type.result) == spelled(real_field.type.result), name
        else:
            assert spelled(field.type) == spelled(real_field.type), name


def test_no_slot_of_the_declared_version_is_missing(theirs):
    version = int(re.search(r"#define ORT_API_VERSION (\d+)", header_path().read_text())[1])
    assert version >= abi.API_VERSION
    short = [s for s in STRUCTS if abi.ffi.sizeof(s) != theirs.sizeof(f"struct {s}")]
    assert not short or version > abi.API_VERSION


@pytest.mark.parametrize("ours", ENUMS)
def test_enumerations_have_the_values_of_the_header(theirs, ours):
    def plain(name):
        return name.replace("_", "").lower()

    name, pattern = ENUMS[ours]
    real = {plain(member): value for member, value in theirs.typeof(name).relements.items()}
    assert {m.name: real[plain(pattern.format(m.name))] for m in ours} == ours.__members__
