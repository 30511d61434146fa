"""Random graphs give the plain path's answers when split at random among several memories."""

import os
from dataclasses import replace

import numpy as np
import pytest

import epkit
from epkit.providers.selection import parse_requests
from epkit_api import DeviceTensor, Rates
from epkit_api.contract.memory import stays_on_host
from epkit_cpu.plugin import CpuFactory
from tests.support.agreement import assert_agrees
from tests.support.providers import NumpyFactory, at_random, owners, session_on
from tests.support.random_graphs import RandomGraph
from tests.support.random_moves import THEMES
from tests.support.toys import Logged
from toy_provider import driver


def on_device(partition, run):
    def program(inputs, context):
        context.stream.synchronize()
        for value, item in zip(partition.inputs, inputs, strict=True):
            is_plain = isinstance(item, np.ndarray) and not item.dtype.hasobject
            assert not is_plain or stays_on_host(value)
        arrays = [driver.contents(i).copy() if isinstance(i, DeviceTensor) else i for i in inputs]
        return [uploaded(result, context) for result in run(arrays, context)]

    return program


def uploaded(result, context):
    if not isinstance(result, np.ndarray | np.generic) or result.dtype.hasobject:
        return result
    tensor = context.empty(result.shape, result.dtype)
    context.stream.launch(lambda target: np.copyto(target, result), tensor)
    return tensor


def device_factory(seed, name, vendor, vendor_id):
    factory = Logged(name, vendor, vendor_id)
    inner = NumpyFactory(at_random(f"{seed} {name}", 0.4), wrap=on_device)

    def create_provider(config):
        provider = inner.create_provider(config)
        provider.memory = config.devices[0].memory
        return provider

    factory.create_provider, factory.ran = create_provider, inner.ran
    return factory


@pytest.mark.parametrize("theme", THEMES)
def test_devices_change_no_answer(theme, monkeypatch):
    monkeypatch.setattr(driver, "DELAY", 0.0002)
    ran = set()
    for seed in range(int(os.environ.get("EPKIT_TEST_SEEDS", "6"))):
        graph = RandomGraph(f"devices {theme} {seed}", THEMES[theme])
        kinds = [("First", "Toy", 1), ("Second", "Toy", 1), ("Third", "Far", 2)]
        factories = [device_factory(seed, *kind) for kind in kinds]
        session = session_on(graph.model, *factories)
        for feeds in graph.feed_sets(3):
            assert_agrees(session, graph.model, feeds)
        placed = owners(session)
        ran |= {placed[name] for factory in factories for name in factory.ran if name in placed}
        assert all(stats.in_use == 0 for stats in session.get_allocator_stats().values())
    assert ran & {"First", "Second", "Third"}


@pytest.mark.parametrize("theme", THEMES)
def test_placement_by_cost_changes_no_answer(theme, monkeypatch):
    """The rates are such that the choice turns on the sizes of these small graphs."""
    monkeypatch.setattr(CpuFactory, "get_rates", lambda *_: Rates(float32=1, memory=1))
    rates, chosen = Rates(float32=100, memory=100, call=500, copy=100), set()
    for seed in range(int(os.environ.get("EPKIT_TEST_SEEDS", "4"))):
        graph = RandomGraph(f"cost {theme} {seed}", THEMES[theme])
        factory = device_factory(seed, "First", "Toy", 1)
        factory.get_rates = lambda *_: rates
        (request,) = parse_requests([factory])
        options = epkit.SessionOptions()
        options.providers = [replace(request, is_unasked=bool(seed % 2))]
        session = session_on(graph.model, options=options)
        for feeds in graph.feed_sets(3):
            factory.ran.clear()
            assert_agrees(session, graph.model, feeds)
            assert factory.ran <= {name for name, at in owners(session).items() if at == "First"}
            chosen.update(estimate.is_chosen for estimate in session.placement().estimates)
    assert chosen == {True, False}
