"""Qualcomm's plugin on its simulator, in epkit and in stock ONNX Runtime."""

import functools

import numpy as np
import onnxruntime
import onnxruntime_qnn

import epkit
from epkit_qnn.plugin import QnnFactory
from tests.support.hosting import narrow

NAME = QnnFactory.name
CHIP = {"soc_model": "60"}


def source_of(model):
    return model.SerializeToString() if hasattr(model, "graph") else model


def providers(**options):
    return [(QnnFactory(), {**CHIP, **options}), "cpu"]


def open_session(model, session_options=None, **options):
    return epkit.InferenceSession(source_of(model), session_options, providers(**options))


def on_cpu(session):
    """The operators that the plugin does not run, sorted."""
    nodes = session.placement().nodes
    return sorted(n.op_type for n in nodes if n.provider and n.provider != NAME)


@functools.cache
def _stock_devices():
    onnxruntime.register_execution_provider_library(
        NAME, narrow(onnxruntime_qnn.get_library_path())
    )
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]


def stock_session(model, entries=()):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    for key, value in {"session.record_ep_graph_assignment_info": "1", **dict(entries)}.items():
        options.add_session_config_entry(key, value)
    backend = {"backend_path": narrow(onnxruntime_qnn.get_qnn_htp_path())}
    options.add_provider_for_devices(_stock_devices()[:1], CHIP | backend)
    session = onnxruntime.InferenceSession(source_of(model), options)
    session.disable_fallback()
    return session


def stock_on_cpu(session):
    parts = [part for part in session.get_provider_graph_assignment_info() if part.ep_name != NAME]
    return sorted(node.op_type for part in parts for node in part.get_nodes())


def assert_near(results, expected, share):
    """Within this share of each output's largest value."""
    for result, wanted in zip(results, expected, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(result, wanted, 0, share * float(np.abs(wanted).max(initial=0)))
