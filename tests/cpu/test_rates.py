from dataclasses import replace

from epkit_api import ProviderConfig
from epkit_api.contract.options import parse_options
from epkit_cpu.plugin import CpuFactory
from epkit_cpu.rates import rates_of


def stated(threads=0, **options):
    factory = CpuFactory()
    config = ProviderConfig(options=parse_options(factory.options, options, "cpu"))
    return factory.get_rates(None, replace(config, threads=threads))


def test_rates_follow_the_threads_that_a_session_may_use(monkeypatch):
    monkeypatch.setattr("epkit_cpu.provider.usable_cores", lambda: 8)
    assert stated(1).float32 < stated(4).float32 < stated().float32 == stated(32).float32
    assert stated(native=False).float32 < stated().float32


def test_rates_follow_the_build():
    narrow = rates_of(lanes=8, threads=1, has_dot_product=False)
    wide = rates_of(lanes=16, threads=1, has_dot_product=True)
    assert (wide.float32, wide.int8) == (2 * narrow.float32, 4 * narrow.int8)
