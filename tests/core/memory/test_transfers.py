import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import helper

import epkit
from epkit.execution.traffic import Lane, Traffic
from epkit.providers.device_memory import DeviceMemory
from epkit_api import DeviceTensor, MemoryInfo
from tests.support.models import floats, make_model, node, tensor_info
from tests.support.plain_device import ToyProvider
from tests.support.toys import CPU, TOY, WEIGHT, Logged, close, open_session, product
from toy_provider import driver

X = floats(3, 8)
SANDWICH = [
    node("Tanh", "x", "t"),
    node("MatMul", "t w", "a"),
    node("Tanh", "a", "b"),
    node("MatMul", "b w", "c"),
    node("Add", "c t", "y"),
]


class Idle(driver.ToyStream):
    """Starts no work until somebody waits for it, so that no test depends on who is faster."""

    def __init__(self):
        super().__init__()
        self.postponed = []

    def enqueue(self, task):
        self.postponed.append(task)

    def record(self):
        while self.postponed:
            super().enqueue(self.postponed.pop(0))
        return super().record()

    def synchronize(self):
        self.record()
        super().synchronize()


def sandwich(x):
    return np.tanh(np.tanh(x) @ WEIGHT) @ WEIGHT + np.tanh(x)


def test_each_value_is_copied_once_to_each_memory(toy):
    session = open_session(SANDWICH, "y a")
    assert session.placement().counts() == {TOY: 3, CPU: 2}
    y, a = session.run(None, {"x": X})
    close(y, sandwich(X))
    close(a, np.tanh(X) @ WEIGHT)
    assert toy.copies == ["Cpu>Toy", "Toy>Cpu", "Cpu>Toy", "Toy>Cpu"]
    assert session.get_allocator_stats()[TOY].in_use == 0


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_shapes_stay_on_the_host(toy, rows):
    nodes = [node("Shape", "x", "s"), node("MatMul", "x w", "a"), node("Reshape", "z s", "b")]
    inputs = {"x": (np.float32, ["n", 8]), "z": (np.float32, ["m"])}
    session = open_session([*nodes, node("Add", "a b", "y")], inputs=inputs)
    assert session.placement().counts() == {TOY: 3}
    x = floats(rows, 8)
    close(session.run(None, {"x": x, "z": x.ravel()})[0], x @ WEIGHT + x)
    assert toy.copies == (["Cpu>Toy", "Cpu>Toy", "Toy>Cpu"] if rows else [])


def two_providers(toy, other, options):
    nodes = [node("MatMul", "x w", "a"), node("Relu", "a", "b"), node("Neg", "b", "c")]
    nodes += [node("Sub", "c a", "d"), node("MatMul", "d w", "y")]
    providers = [(toy, {"operators": "MatMul"}), (other, options)]
    session = open_session(nodes, providers=providers)
    assert session.placement().counts() == {TOY: 2, other.name: 3}
    a = X @ WEIGHT
    return session.run(None, {"x": X})[0], (-np.maximum(a, 0) - a) @ WEIGHT


@pytest.mark.parametrize(
    ("vendor", "options", "between"),
    [
        ({}, {}, []),
        ({}, {"device_id": 1}, ["Toy>Toy1", "Toy1>Toy"]),
        ({"vendor": "Far", "vendor_id": 7}, {}, ["Toy>Cpu", "Cpu>Far", "Far>Cpu", "Cpu>Toy"]),
    ],
    ids=["one memory", "peers", "by way of the host"],
)
def test_two_providers(toy, vendor, options, between):
    other = Logged("Other", **vendor)
    other.copies = toy.copies
    close(*two_providers(toy, other, options))
    assert toy.copies == ["Cpu>Toy", *between, "Toy>Cpu"]


@pytest.mark.parametrize(
    ("owner", "method"),
    [(Lane, "follow"), (Traffic, "_await_downloads"), (driver.ToyTransfer, "copy")],
)
def test_the_example_notices_a_missing_wait_or_copy(toy, monkeypatch, owner, method):
    monkeypatch.setattr("toy_provider.plugin.ToyStream", Idle)
    monkeypatch.setattr(owner, method, lambda *arguments: None)
    with np.errstate(all="ignore"):
        if owner is Lane:
            actual, expected = two_providers(toy, Logged("Other"), {})
        else:
            x = floats(7, 8, seed=9)
            actual, expected = open_session(SANDWICH).run(None, {"x": x})[0], sandwich(x)
    assert not np.allclose(actual, expected, atol=1e-3)


def test_concurrent_runs_have_a_stream_each(toy, monkeypatch):
    together = threading.Barrier(4, timeout=30)
    monkeypatch.setattr(ToyProvider, "on_run_start", lambda self, context: together.wait())
    session, feeds = open_session(SANDWICH), [floats(n, 8) for n in range(1, 25)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: session.run(None, {"x": x})[0], feeds))
    for x, y in zip(feeds, results, strict=True):
        close(y, sandwich(x))
    assert len(toy.streams) == 4


def test_a_run_follows_the_work_on_the_users_stream(toy):
    stream = next(d for d in epkit.get_ep_devices() if d.ep_name == TOY).create_sync_stream()
    session, options = product(), epkit.RunOptions()
    options.set_sync_stream(stream)
    x = epkit.OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32, "toy")
    stream.stream.launch(lambda target: np.copyto(target, X), x.tensor)
    close(session.run(None, {"x": x}, options)[0], X @ WEIGHT)
    assert [s.handle for s in toy.streams] == [stream.get_handle()]


def test_a_provider_may_bring_the_users_stream(toy, monkeypatch):
    monkeypatch.setattr(ToyProvider, "stream", driver.ToyStream())
    close(product().run(None, {"x": X})[0], X @ WEIGHT)
    assert toy.streams == []


def test_a_failed_run_waits_for_its_stream(toy, monkeypatch):
    ended = []

    def failing(inputs, context):
        context.stream.enqueue(lambda: ended.append(True))
        raise OSError("no luck")

    monkeypatch.setattr(ToyProvider, "compile", lambda *arguments: failing)
    monkeypatch.setattr(ToyProvider, "input_memories", lambda self, *rest: [self.memory])
    monkeypatch.setattr(ToyProvider, "save", lambda *arguments: b"")
    with pytest.raises(epkit.ProviderError, match=f"{TOY} failed while running.*no luck"):
        product().run(None, {"x": X})
    assert ended


def test_an_error_on_the_stream_is_raised_and_the_session_goes_on(toy):
    session = product()
    binding = session.io_binding()
    binding.bind_input("x", "toy", 0, np.float32, X.shape, 256)
    binding.bind_output("y", "toy")
    with pytest.raises(epkit.ProviderError, match="illegal address"):
        session.run_with_iobinding(binding)
    close(session.run(None, {"x": X})[0], X @ WEIGHT)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda x: x.view([24]), r"returned float32\[24\]"),
        (lambda x: DeviceTensor(MemoryInfo(name="Far"), 0, x.dtype, x.shape), "not its device's"),
    ],
)
def test_the_guard_checks_device_tensors(toy, monkeypatch, wrong, message):
    monkeypatch.setattr(
        "tests.support.plain_device.ToyProgram.__call__", lambda _, x, c: [wrong(x[0])]
    )
    with pytest.raises(epkit.ProviderError, match=message):
        product().run(None, {"x": X})


def test_memory_without_an_allocator_is_the_providers_fault(toy):
    toy.create_allocator = lambda device: None
    with pytest.raises(epkit.ProviderError, match="must create an allocator"):
        product()


def body(nodes, inputs, outputs):
    infos = [tensor_info(name, *spec) for name, spec in inputs.items()]
    return helper.make_graph(
        nodes, "b", infos, [onnx.ValueInfoProto(name=n) for n in outputs.split()]
    )


@pytest.mark.parametrize("trips", [0, 4])
def test_a_loop_keeps_its_state_on_the_device(toy, trips):
    step = body(
        [node("MatMul", "s w", "p"), node("Add", "p x", "next"), node("Neg", "s", "row")],
        {"i": (np.int64, []), "go": (bool, []), "s": (np.float32, ["n", 8])},
        "go next row",
    )
    nodes = [node("MatMul", "x w", "a"), node("Loop", "trips - a", "y rows", body=step)]
    inputs = {"x": (np.float32, ["n", 8]), "trips": (np.int64, [])}
    session = open_session(nodes, "y rows", inputs=inputs)
    y, rows = session.run(None, {"x": X, "trips": np.array(trips)})
    assert session.placement().counts() == {TOY: 4, "core": 1}
    states = [X @ WEIGHT]
    for _ in range(trips):
        states.append(states[-1] @ WEIGHT + X)
    np.testing.assert_allclose(y, states[-1], rtol=1e-3)
    np.testing.assert_allclose(rows, -np.array(states)[:-1], rtol=1e-3)
    assert toy.copies == ["Cpu>Toy"] + ["Toy>Cpu"] * (trips + 1)


def test_if_and_scan_take_device_tensors(toy):
    branches = {
        "then_branch": body([node("MatMul", "a w", "p")], {}, "p"),
        "else_branch": body([node("Tanh", "a", "q")], {}, "q"),
    }
    vector = np.float32, [8]
    step = body([node("Add", "s e", "t"), node("Neg", "t", "u")], {"s": vector, "e": vector}, "t u")
    nodes = [node("MatMul", "x w", "a"), node("If", "c", "b", **branches)]
    nodes.append(node("Scan", "z b", "last y", body=step, num_scan_inputs=1))
    session = open_session(nodes, "last y", inputs={"x": X, "c": (bool, []), "z": vector})
    assert session.placement().counts() == {TOY: 4, CPU: 1, "core": 2}
    for condition, b in [(True, X @ WEIGHT @ WEIGHT), (False, np.tanh(X @ WEIGHT))]:
        last, y = session.run(None, {"x": X, "c": np.array(condition), "z": X[0]})
        close(y, -(X[0] + b.cumsum(0)))
        close(last, -y[-1])


def test_precompiled_partitions_take_device_tensors(toy):
    nodes = [
        *SANDWICH,
        node("Shape", "x", "s"),
        node("Reshape", "z s", "r"),
        node("Add", "y r", "o"),
    ]
    inputs = {"x": (np.float32, ["n", 8]), "z": (np.float32, ["m"])}
    model = make_model(nodes, inputs, "o", {"w": WEIGHT}).SerializeToString()
    compiled = epkit.ModelCompiler(None, model, providers=["toy"]).compile_to_bytes()
    session = epkit.InferenceSession(compiled, providers=["toy"])
    notes = [part.note for part in session.placement().partitions if part.provider == TOY]
    assert notes == ["precompiled"] * 2
    close(session.run(None, {"x": X, "z": X.ravel()})[0], sandwich(X) + X)


def test_sessions_share_weights_and_leave_nothing_behind(toy, tmp_path):
    path, weight = tmp_path / "m.onnx", floats(8, 300)
    onnx.save(make_model([node("MatMul", "x w", "y")], {"x": X}, "y", {"w": weight}), path)
    epkit.InferenceSession(path, None, ["toy"])  # those below all come from the compile cache
    gc.collect()
    before = set(driver.regions)
    sessions = [epkit.InferenceSession(path, None, ["toy"]) for _ in range(3)]
    assert len(set(driver.regions) - before) == 1
    del sessions[:2]
    close(sessions[0].run(None, {"x": X})[0], X @ weight)
    sessions.clear()
    gc.collect()
    assert set(driver.regions) <= before


ISLAND = [
    node("Tanh", "x", "a"),
    node("Relu", "a", "b", name="relu"),
    node("Tanh", "b", "y"),
]


def test_an_island_goes_to_the_next_provider(toy):
    session = open_session(ISLAND)
    assert session.placement().counts() == {CPU: 3}
    assert "more in copies" in session.placement()["relu"].refusals[TOY]
    close(session.run(None, {"x": X})[0], np.tanh(np.maximum(np.tanh(X), 0)))
    assert toy.copies == []
    both = open_session(ISLAND, providers=["toy", (Logged("Other"), {"device_id": 1})])
    assert both.placement().counts() == {CPU: 3}


def test_islands_that_stay(toy, monkeypatch):
    pinned = epkit.SessionOptions()
    pinned.pin_nodes("toy", "relu")
    heavy = [ISLAND[0], node("MatMul", "a w", "b"), ISLAND[2]]
    even = [ISLAND[0], node("Neg", "a", "n"), node("Relu", "n", "b"), ISLAND[2]]
    assert open_session(ISLAND, options=pinned).placement().counts()[TOY] == 1
    assert open_session(heavy).placement().counts()[TOY] == 1
    assert open_session(even).placement().counts()[TOY] == 2
    monkeypatch.setattr("epkit_cpu.reference.is_implemented", lambda domain, op: op != "Neg")
    assert (
        open_session([ISLAND[0], node("Neg", "a", "b"), ISLAND[2]]).placement().counts()[TOY] == 1
    )


def test_a_long_loop_holds_a_bounded_number_of_copies(toy, monkeypatch):
    monkeypatch.setattr("epkit.execution.traffic.MAX_HELD", 8)
    step = body(
        [node("Cast", "i", "f", to=1), node("Add", "s f", "t"), node("Neg", "t", "next")],
        {"i": (np.int64, []), "go": (bool, []), "s": (np.float32, ["n", 8])},
        "go next",
    )
    inputs = {"x": (np.float32, ["n", 8]), "trips": (np.int64, [])}
    session = open_session([node("Loop", "trips - x", "y", body=step)], inputs=inputs)
    close(session.run(None, {"x": X, "trips": np.array(60)})[0], X - 30)
    assert session.placement().counts() == {TOY: 2, CPU: 1, "core": 1}
    assert session.get_allocator_stats()[TOY].peak_in_use <= 12 * 256


def test_a_source_lives_until_its_copy_is_done(toy, monkeypatch):
    alive = []

    def copy(self, source, target, stream):
        array = weakref.ref(source.owner)
        stream.enqueue(lambda: alive.append(array() is not None))
        original(self, source, target, stream)

    original = driver.ToyTransfer.copy
    monkeypatch.setattr(driver.ToyTransfer, "copy", copy)
    monkeypatch.setattr("toy_provider.plugin.ToyStream", Idle)
    session = open_session(SANDWICH[:2], "a")
    (result,) = session.run_with_ort_values(None, {"x": X})
    assert alive == [True]
    close(driver.contents(result.tensor), np.tanh(X) @ WEIGHT)


def test_a_tensor_lent_to_another_stream_is_not_reused_under_it(toy):
    device = toy.get_supported_devices(toy.discover_hardware())[0]
    with Traffic() as traffic:
        writer, reader = (traffic.lane(DeviceMemory(toy, device)) for _ in range(2))
        (tensor,) = traffic.fetch([X.copy()], [device.memory], writer)
        address = traffic.fetch([tensor], [device.memory], reader)[0].address
        writer.synchronize()
        del tensor
        assert writer.memory.empty(X.shape, X.dtype, writer.stream).address != address


def test_a_copy_that_only_the_source_can_make_is_awaited(toy, monkeypatch):
    monkeypatch.setattr("toy_provider.plugin.ToyStream", Idle)
    transfer = toy.create_data_transfer()
    transfer.can_copy = lambda source, target: True
    toy.create_data_transfer = lambda: transfer
    far = Logged("Other", "Far", 7)
    providers = [(toy, {"operators": "MatMul"}), far]
    nodes = [node("MatMul", "x w", "a"), node("Neg", "a", "b"), node("Relu", "b", "c")]
    session = open_session([*nodes, node("Tanh", "c", "y")], "y", providers)
    assert session.placement().counts() == {TOY: 1, far.name: 2, CPU: 1}
    close(session.run(None, {"x": X})[0], np.tanh(np.maximum(-X @ WEIGHT, 0)))
    assert toy.copies == ["Cpu>Toy", "Toy>Far"]


def test_an_input_is_not_overwritten_before_its_upload(toy, monkeypatch):
    monkeypatch.setattr("toy_provider.plugin.ToyStream", Idle)
    session = open_session([node("MatMul", "x w", "y"), node("Tanh", "x", "z")], "y z")
    assert session.placement().counts() == {TOY: 1, CPU: 1}
    binding, state = session.io_binding(), epkit.OrtValue.ortvalue_from_numpy(X.copy())
    binding.bind_ortvalue_input("x", state)
    binding.bind_output("y", "toy")
    binding.bind_ortvalue_output("z", state)
    session.run_with_iobinding(binding)
    close(binding.copy_outputs_to_cpu(), [X @ WEIGHT, np.tanh(X)])
