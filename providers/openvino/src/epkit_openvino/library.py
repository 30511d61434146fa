"""The openvino package, imported with its telemetry off unless the user has chosen."""

import functools
import os
import re

from epkit_api import ProviderUnavailable

os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")

try:
    import openvino as ov
except ImportError as error:
    raise ProviderUnavailable(
        f"openvino failed to import: {error}", "pip install --force-reinstall openvino"
    ) from error

__all__ = ["core", "gist", "ov"]

_SOURCE_LOCATION = re.compile(r"(Exception from|Check '.*?' failed at) \S+:\d+:?")


@functools.cache
def core() -> ov.Core:
    return ov.Core()


def gist(error: Exception) -> str:
    """OpenVINO's message on one line, without the places in its source that passed it on."""
    return " ".join(_SOURCE_LOCATION.sub("", str(error)).split())[:400]
