"""Sessions in pickles and in other processes, and the threads of a process."""

import copy
import multiprocessing
import os
import pickle
import queue
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import epkit
from epkit_cpu.native.system import usable_cores
from epkit_cpu.plugin import CpuFactory
from tests.support.models import floats
from tests.support.platforms import needs_fork, needs_linux

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


class Labelled(epkit.InferenceSession):
    def __init__(self, label, model):
        super().__init__(model)
        self.label = label


@pytest.mark.parametrize(
    "form", [lambda p: p.name, Path.read_bytes, lambda p: bytearray(p.read_bytes())]
)
def test_a_pickle_has_the_model_the_options_and_the_providers(path, check, form):
    options = epkit.SessionOptions(intra_op_num_threads=1, optimized_model_filepath="out.onnx")
    options.add_free_dimension_override_by_name("n", 3)
    options.add_provider_for_devices(epkit.get_ep_devices()[:1], {"native": "0"})
    pickled = pickle.dumps(epkit.InferenceSession(form(path), options))
    Path("out.onnx").unlink()
    os.chdir("/")
    session = pickle.loads(pickled)
    check(session)
    assert session.get_inputs()[0].shape == [3, 256]
    assert session.get_session_options().intra_op_num_threads == 1
    assert session.get_provider_options() == {"CPUExecutionProvider": {"native": "0"}}
    assert not path.with_name("out.onnx").exists()


def test_a_pickle_has_data_that_was_handed_over_and_a_factory(model, tmp_path, check):
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    options = epkit.SessionOptions()
    options.add_external_initializers_from_files_in_memory(
        ["w.bin"], [(tmp_path / "w.bin").read_bytes()]
    )
    session = epkit.InferenceSession((tmp_path / "m.onnx").read_bytes(), options, [CpuFactory()])
    check(pickle.loads(pickle.dumps(session)))


def test_a_subclass_keeps_its_attributes_and_a_copy_lives_by_itself(path, check):
    with Labelled("mine", path) as session:
        twin = copy.deepcopy(session)
    assert (type(twin), twin.label) == (Labelled, "mine")
    check(twin)


def test_a_pickle_never_loads_another_model_in_silence(path, model):
    pickled = pickle.dumps(epkit.InferenceSession(path))
    model.graph.node[1].op_type = "Neg"
    onnx.save(model, path)
    with pytest.raises(epkit.InvalidModel, match="not the file"):
        pickle.loads(pickled)


def test_a_copy_of_run_options_stops_by_itself(path):
    session, options = epkit.InferenceSession(path), epkit.RunOptions()
    twin = copy.deepcopy(options)
    options.terminate = True
    assert session.run(None, {"x": floats(3, 256)}, twin)[0].shape == (3, 256)
    assert copy.deepcopy(options).terminate


@pytest.mark.parametrize("method", [pytest.param("fork", marks=needs_fork), "spawn"])
def test_a_session_goes_to_a_worker(path, method):
    session, feeds = epkit.InferenceSession(path), {"x": floats(300, 256)}
    expected = session.run(None, feeds)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        np.testing.assert_array_equal(pool.submit(session.run, None, feeds).result(100), expected)


@needs_fork
def test_a_forked_child_runs_in_the_background_and_drops_the_session(path):
    sessions = [epkit.InferenceSession(path)]

    def run_in_background():
        errors = queue.Queue()
        sessions[0].run_async(None, {"x": floats(300, 256)}, lambda _, q, e: q.put(e), errors)
        assert errors.get(timeout=30) == ""

    def child():
        run_in_background()
        sessions.clear()

    run_in_background()
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    process.kill()
    assert process.exitcode == 0


COUNT_THREADS = """
    import psutil, sys
    process = psutil.Process()
    if sys.argv[1:]:
        process.cpu_affinity([min(process.cpu_affinity())])
    import numpy as np, epkit
    before = process.num_threads()
    sessions = [epkit.InferenceSession("model.onnx") for _ in range(8)]
    for session in sessions:
        session.run(None, {"x": np.ones((2048, 256), np.float32)})
    print(process.num_threads() - before)
"""


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no affinity")
def test_sessions_share_one_pool_that_follows_the_affinity(python):
    cores = usable_cores()
    assert min(1, cores - 1) <= int(python(COUNT_THREADS).stdout) < cores
    assert int(python(COUNT_THREADS, "pinned").stdout) == 0


@pytest.mark.parametrize(
    ("group", "files", "cores"),
    [
        ("0::/pod/box", {"pod/box/cpu.max": "max 100000"}, 8),
        ("0::/pod/box", {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("4:cpu:/box", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
    ],
)
@needs_linux("cgroups")
def test_the_pool_follows_the_cgroups_quota(tmp_path, group, files, cores):
    from epkit_cpu.native.system.linux import count_cores

    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**tree, "proc/self/cgroup": group}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert count_cores(frozenset(range(8)), tmp_path) == cores
