import hashlib
import os
import signal

import pytest

from tests.support.lacking import pytest_runtest_makereport  # noqa: F401

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
# A shell starts a background job with Ctrl-C ignored, and some tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def private_compile_cache(tmp_path_factory, monkeypatch, request):
    """Each test starts with an empty cache, away from the user's. It is made only if used."""
    name = hashlib.sha256(request.node.nodeid.encode()).hexdigest()[:16]
    monkeypatch.setenv("EPKIT_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "caches" / name))
