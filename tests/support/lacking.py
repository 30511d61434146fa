"""The one way in which a test is skipped for want of a library: it runs until it meets the lack.

With the libraries that `make test` installs, nothing is lacking.
"""

import re
import sys
from importlib.metadata import version

import onnx
import pytest
from packaging.version import Version

from epkit_api import Unsupported

ORACLES = ("onnxruntime", "onnxruntime_genai")
ORACLES_LAST_PYTHON = (3, 14)


def needs_opset(opset):
    """For a test that has onnx's own checker, evaluator or tables as its oracle."""
    if opset > onnx.defs.onnx_opset_version():
        raise Unsupported(f"the installed onnx lacks opset {opset}")


def needs_release(package, least, what):
    if Version(version(package)) < Version(least):
        raise Unsupported(f"the installed {package} lacks {what}")


def _lack(error):
    while error is not None:
        if isinstance(error, Unsupported) and re.match(r"the installed \w+ lacks", str(error)):
            return str(error)
        is_oracle = isinstance(error, ModuleNotFoundError) and error.name in ORACLES
        if is_oracle and sys.version_info[:2] > ORACLES_LAST_PYTHON:
            return f"{error.name} has no wheel for this Python"
        error = error.__cause__
    return None


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed and call.excinfo and (reason := _lack(call.excinfo.value)):
        report.outcome, report.longrepr = "skipped", (str(item.path), item.location[1] + 1, reason)
