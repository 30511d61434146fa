"""The one way in which a test is skipped for want of a library: it runs until it meets the lack.

With the libraries that `make test` installs, nothing is lacking.
"""

import re
import sys

import onnx
import pytest

from epkit_api import Unsupported

ORACLES = ("onnxruntime", "onnxruntime_genai")
ORACLES_LAST_PYTHON = (3, 14)


def needs_opset(version):
    """For a test that has onnx's own checker, evaluator or tables as its oracle."""
    if version > onnx.defs.onnx_opset_version():
        raise Unsupported(f"the installed onnx lacks opset {version}")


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
