"""The predictor on a real local Ray. Only `make test-ray` runs this."""

import os
import signal
import socket
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from epkit import SessionOptions, register_execution_provider
from epkit.ray import Predictor
from epkit_api import (
    DeviceType,
    HardwareDevice,
    ProviderDevice,
    ProviderFactory,
    ProviderUnavailable,
)
from tests.support.manual import examples_of
from tests.support.models import make_model, node

ROOT = Path(__file__).parents[2]
ROWS = 400


@pytest.fixture(scope="module")
def ray():
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        pytest.fail(f"Ray must not start beside the interfaces {interfaces}. Use `make test-ray`")
    import ray

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
        patch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)  # for the workers
        ray.init(
            address="local",
            _node_ip_address="127.0.0.1",
            include_dashboard=False,
            num_cpus=2,
            num_gpus=1,  # Ray only counts them, so none has to exist
        )
        yield ray
        ray.shutdown()


@pytest.fixture
def negation():
    return make_model([node("Neg", "x", "y")], {"x": (np.float32, ["n", 2])}, "y")


def test_no_row_is_lost_when_a_worker_is_killed(ray, tmp_path):
    from examples.embed_parquet import Embedder, embed_file

    texts = [f"Parcel {i} was {'very ' * (i % 7)}late." for i in range(ROWS)]
    pq.write_table(pa.table({"id": range(ROWS), "text": texts}), tmp_path / "texts.parquet")
    loads, killed = tmp_path / "loads", tmp_path / "killed"

    class Mortal(Embedder):
        def __init__(self):
            super().__init__()
            with loads.open("a") as file:
                print(os.getpid(), file=file)

        def __call__(self, batch):
            if ROWS // 2 in batch["id"] and not killed.exists():
                killed.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(batch)

    embed_file(str(tmp_path / "texts.parquet"), str(tmp_path / "out"), Mortal)

    rows = sorted(ray.data.read_parquet(tmp_path / "out").take_all(), key=lambda row: row["id"])
    assert [row["text"] for row in rows] == texts
    actors = loads.read_text().split()
    assert killed.read_text() in actors
    assert len(set(actors)) == len(actors) >= 2

    def embed_singly(chosen):
        embedder = Embedder()
        return [embedder({"text": [text]})["embedding"][0] for text in chosen]

    expected = ray.get(ray.remote(embed_singly).remote(texts[::10]))
    np.testing.assert_allclose([row["embedding"] for row in rows[::10]], expected, atol=1e-5)


@pytest.mark.parametrize(("cpus", "asked", "threads"), [(0.5, 0, 1), (2, 0, 2), (2, 1, 1)])
def test_threads_follow_the_actors_cpus(ray, negation, cpus, asked, threads):
    class Telling(Predictor):
        def threads(self):
            return self.session.get_session_options().intra_op_num_threads

    options = SessionOptions(intra_op_num_threads=asked)
    actor = ray.remote(num_cpus=cpus)(Telling).remote(negation.SerializeToString(), options)
    assert ray.get(actor.threads.remote()) == threads
    ray.kill(actor)


@pytest.mark.parametrize("gpus", [0, 0.5])
def test_an_actor_tries_a_gpu_only_if_it_was_given_one(ray, negation, gpus):
    class GpuFactory(ProviderFactory):
        name, vendor, version, api_version = "GpuExecutionProvider", "", "1", (1, 0)
        was_tried = False

        def get_supported_devices(self, hardware):
            return [ProviderDevice(HardwareDevice(type=DeviceType.GPU), automatic=True)]

        def create_provider(self, config):
            self.was_tried = True
            raise ProviderUnavailable("it is only listed")

    class Telling(Predictor):
        def __init__(self, model):
            self.factory = GpuFactory()
            register_execution_provider(self.factory)
            super().__init__(model)

        def was_tried(self):
            return self.factory.was_tried

    actor = ray.remote(num_gpus=gpus)(Telling).remote(negation.SerializeToString())
    assert ray.get(actor.was_tried.remote()) == bool(gpus)
    ray.kill(actor)


def test_outside_an_actor_it_is_a_plain_session(ray, negation):
    predictor = Predictor(negation.SerializeToString())
    assert predictor({"x": np.ones((1, 2), np.float32)})["y"].tolist() == [[-1, -1]]
    assert predictor.session.get_session_options().intra_op_num_threads == 0


def test_the_manuals_example(ray, negation, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").write_bytes(negation.SerializeToString())
    x = pa.array([[i, 1] for i in range(50)], pa.list_(pa.float32()))
    pq.write_table(pa.table({"x": x}), "rows.parquet")
    (example,) = [code for code in examples_of("serving.md") if "import ray" in code]
    exec(example, {})
    rows = ray.data.read_parquet(tmp_path / "predictions").take_all()
    assert sorted(list(-row["y"]) for row in rows) == x.to_pylist()
