"""Native plugin libraries, in epkit and in stock ONNX Runtime."""

import contextlib
import tempfile
from pathlib import Path

import epkit
from epkit.providers.registry import registry
from epkit_bridge import plugin, system
from epkit_bridge.host import tables

MODEL_PATHS = ["ctx.onnx", "größe 模型/ctx.onnx", "größe 模型/модель.onnx"]
"""No code page of Windows has all these letters."""


def narrow(path):
    """For ONNX Runtime and vendors' libraries, which on Windows take no other."""
    return str(system.narrow_path(Path(path)) or path)


def awkward_places(root, monkeypatch, model_path):
    """Where to write a model, and the temporary folder, which lies beside it as in a profile."""
    scratch = (root / model_path).with_name("temp")
    scratch.mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    return root / model_path, scratch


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
