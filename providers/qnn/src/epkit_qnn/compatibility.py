"""Whether a context binary suits this machine."""

import re

from epkit_api import Compatibility
from epkit_bridge.host.grading import graded
from epkit_qnn import system
from epkit_qnn.library import native_factory

# The plugin parses the numbers without checking them, so it sees only strings of this form.
_FORM = re.compile(r"(?:v\d:)?\d{1,9}:(\d{1,4})\.(\d{1,4})\.\d{1,4}(?:[:.,]\d{1,9})+", re.ASCII)


def grade(info: str) -> Compatibility:
    parts = _FORM.fullmatch(info)
    if parts is None:
        return Compatibility.EP_NOT_APPLICABLE
    if (int(parts[1]), int(parts[2])) > system.sdk_version():
        return Compatibility.EP_UNSUPPORTED
    if system.is_simulated():  # it runs any chip's binary, and the plugin grades nothing there
        return Compatibility.EP_SUPPORTED_OPTIMAL
    native = native_factory()
    return graded(native, info, native.offers[:1])
