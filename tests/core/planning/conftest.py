import pytest

from epkit.providers.registry import Entry, registry
from epkit_cpu.plugin import CpuFactory
from tests.support.rated import SIXTEEN_CORES, CardFactory


@pytest.fixture
def install(monkeypatch):
    """Makes a card the only accelerator, beside a CPU whose rates are not this machine's."""

    def only(host=SIXTEEN_CORES, **arguments):
        factory = CardFactory(**arguments)
        entries = [registry().fallback, Entry(factory.name, "a test", factory)]
        monkeypatch.setattr(registry(), "entries", entries)
        monkeypatch.setattr(CpuFactory, "get_rates", lambda *_: host)
        return factory

    return only
