import gc

import pytest

from epkit.providers.registry import Entry, registry
from tests.cuda.stand_in import HostFactory


@pytest.fixture
def factory():
    return HostFactory()


@pytest.fixture
def only_factory():
    """For tests that find a memory by its name, which an earlier test's stand-in also has."""
    gc.collect()
    return HostFactory()


@pytest.fixture
def installed(only_factory, monkeypatch):
    """The stand-in, as the one accelerator that a session with no provider list finds."""
    entries = [registry().fallback, Entry(only_factory.name, "the stand-in", only_factory)]
    monkeypatch.setattr(registry(), "entries", entries)
    return only_factory
