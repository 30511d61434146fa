"""Running a model on the native kernels, and seeing which of them ran."""

import os
from dataclasses import replace
from unittest import mock

import epkit
from epkit_api.contract.profiling import Profiler
from epkit_cpu.native.library import instruction_sets
from epkit_cpu.native.system import usable_cores
from tests.support.oracles import assert_same, run_plain


def builds():
    """Every build that this machine runs, or only the one that the environment names."""
    chosen = os.environ.get("EPKIT_CPU_KERNELS")
    return [chosen] if chosen else instruction_sets()


def cpu_session(model, threads=0, **options):
    """It gets the threads that it asks for, even on a machine with fewer cores."""
    settings = epkit.SessionOptions(intra_op_num_threads=threads)
    with mock.patch("epkit_cpu.provider.usable_cores", return_value=threads or usable_cores()):
        return epkit.InferenceSession(model.SerializeToString(), settings, [("cpu", options)])


def run_with_steps(session, feeds):
    """The outputs, and the names of the steps that made them. The plain ones start with `numpy`."""
    options = epkit.RunOptions()
    options.context = replace(options.context, profiler=Profiler())
    outputs = session.run(None, feeds, options)
    events = options.context.profiler.events
    return outputs, [event.name for event in events if event.category == "step"]


def assert_native(model, *feed_sets, steps=None, rtol=1e-4, atol=1e-5):
    """On every build, the answers are the plain path's and no node runs in numpy.

    `steps` lists the kernels that must have run, in order, leaving out copies.
    """
    wanted = [run_plain(model, feeds) for feeds in feed_sets]
    for build in builds():
        session = cpu_session(model, kernels=build)
        for feeds, expected in zip(feed_sets, wanted, strict=True):
            outputs, ran = run_with_steps(session, feeds)
            assert not [name for name in ran if name.startswith("numpy")], ran
            assert steps is None or [name for name in ran if name != "copy"] == steps, ran
            assert_same(outputs, expected, rtol, atol)
            if any(name.startswith("python") for name in ran):  # a small run converts another way
                assert_same(session.run(None, feeds), expected, rtol, atol)
