"""Native plugin libraries, in epkit and in stock ONNX Runtime."""

import contextlib

import epkit
from epkit.providers.registry import registry
from epkit_bridge import plugin
from epkit_bridge.host import tables


@contextlib.contextmanager
def registered(name, path):
    """The library, loaded by this tree's bridge whether or not that is installed."""
    hosts = registry().library_hosts
    hosts.insert(0, plugin.epkit_load_provider_library)
    try:
        epkit.register_execution_provider_library(name, path)
    finally:
        del hosts[0]
    try:
        yield
    finally:
        epkit.unregister_execution_provider_library(name)


@contextlib.contextmanager
def no_missing_entries():
    """Plugins carry on after an entry that the bridge lacks, so only this would show one."""
    tables.missed.clear()
    yield
    assert tables.missed == []


def operators_on(session, provider):
    """In the model's order."""
    return [node.op_type for node in session.placement().nodes if node.provider == provider]
