import pytest

from toy_provider import driver


@pytest.fixture(autouse=True)
def _no_delay_and_no_cache(monkeypatch):
    monkeypatch.setattr(driver, "DELAY", 0)
    monkeypatch.setenv("EPKIT_CACHE_BYTES", "0")
