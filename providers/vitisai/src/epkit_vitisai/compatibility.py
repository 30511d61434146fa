"""What compiled bytes depend on."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from epkit_api import Compatibility, ProviderDevice

_FORMAT = {"vitisai": "1"}
_ESSENTIAL = ("vitisai", "family", "runtime")


def describe(device: ProviderDevice, files_digest: str) -> str:
    return json.dumps({**_FORMAT, **device.metadata, "files": files_digest}, sort_keys=True)


def digest_of(paths: Iterable[str]) -> str:
    """Of the compiler's input files, so that a cache does not outlive an edit to one."""
    import hashlib  # every start imports this module, and OpenSSL takes 2 ms

    return "".join(hashlib.sha256(Path(path).read_bytes()).hexdigest()[:16] for path in paths)


def grade(info: str, devices: Sequence[ProviderDevice]) -> Compatibility:
    try:
        made_for = json.loads(info)
    except ValueError:
        made_for = None
    if not isinstance(made_for, dict) or "vitisai" not in made_for:
        return Compatibility.EP_NOT_APPLICABLE
    present = [{**_FORMAT, **device.metadata} for device in devices]
    if any(here.items() <= made_for.items() for here in present):
        return Compatibility.EP_SUPPORTED_OPTIMAL
    if any(all(made_for.get(key) == here[key] for key in _ESSENTIAL) for here in present):
        return Compatibility.EP_SUPPORTED_PREFER_RECOMPILATION
    return Compatibility.EP_UNSUPPORTED
