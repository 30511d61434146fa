"""What a compiled blob depends on, as a string, and how well such a string suits this machine."""

import functools
import hashlib
from collections.abc import Mapping, Sequence

from epkit_api import Compatibility
from epkit_openvino.devices import kind_of
from epkit_openvino.library import core, ov

_ESSENTIAL = ("format", "openvino", "device", "architecture", "isa")
_FORMAT = "1"
"""The version of what is stored around the blob."""


def describe_device(device: str, configured: Mapping[str, str]) -> str:
    """`configured` may come from a file, whose edits the compile cache would otherwise miss."""
    facts = dict(_facts(device))
    if configured:
        facts["config"] = hashlib.sha256(repr(sorted(configured.items())).encode()).hexdigest()[:16]
    return ";".join(f"{name}={value}" for name, value in facts.items())


def grade(info: str, devices: Sequence[str]) -> Compatibility:
    stated = dict(field.partition("=")[::2] for field in info.split(";"))
    if "openvino" not in stated:
        return Compatibility.EP_NOT_APPLICABLE
    stated.pop("config", None)
    alike = [_facts(device) for device in devices if kind_of(device) == stated.get("device")]
    if stated in alike:
        return Compatibility.EP_SUPPORTED_OPTIMAL
    if any(all(stated.get(name) == facts.get(name) for name in _ESSENTIAL) for facts in alike):
        return Compatibility.EP_SUPPORTED_PREFER_RECOMPILATION
    return Compatibility.EP_UNSUPPORTED


@functools.cache
def _facts(device: str) -> dict[str, str]:
    kind = kind_of(device)
    facts = {
        "format": _FORMAT,
        "openvino": ov.get_version(),
        "device": kind,
        "architecture": _property(device, "DEVICE_ARCHITECTURE"),
    }
    if kind == "CPU":
        facts["isa"] = _instruction_set()
    else:
        facts["driver"] = _property(device, f"{kind}_DRIVER_VERSION")
    facts["name"] = _property(device, "FULL_DEVICE_NAME")
    return {name: value.replace(";", ",").strip() for name, value in facts.items()}


def _property(device: str, name: str) -> str:
    is_known = name in core().get_property(device, "SUPPORTED_PROPERTIES")
    return str(core().get_property(device, name)) if is_known else ""


def _instruction_set() -> str:
    """Only a compiled model tells which one OpenVINO will insist on when it loads a blob."""
    parameter = ov.op.Parameter(ov.Type.f32, ov.Shape([1]))
    compiled = core().compile_model(ov.Model([parameter.output(0)], [parameter]), "CPU")
    if "RUNTIME_REQUIREMENTS" not in compiled.get_property("SUPPORTED_PROPERTIES"):
        return _property("CPU", "FULL_DEVICE_NAME")  # an older OpenVINO does not tell
    return str(compiled.get_property("RUNTIME_REQUIREMENTS")).rpartition("isa=")[2]
