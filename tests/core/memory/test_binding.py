import itertools

import numpy as np
import pytest

import epkit
from epkit import InvalidArgument, OrtValue
from tests.support.models import floats, make_model, node
from tests.support.toys import CPU, TOY, WEIGHT, close, open_session, product

X = floats(3, 8)
PLACES = [("cpu", 0), ("toy", 0), ("toy", 1)]


@pytest.mark.parametrize("provider", ["cpu", "toy"])
@pytest.mark.parametrize("source", PLACES)
@pytest.mark.parametrize("target", PLACES)
def test_any_memory_to_any(toy, provider, source, target):
    session = open_session([node("MatMul", "x w", "y"), node("Neg", "y", "z")], "y z", [provider])
    assert session.placement().share(provider) == 1
    x = OrtValue.ortvalue_from_numpy(X, *source)
    y = OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32, *target)
    binding = session.io_binding()
    binding.bind_input("x", *source, np.float32, X.shape, x.data_ptr())
    binding.bind_output("z", *target)
    binding.bind_output("y", *target, 1, X.shape, y.data_ptr())
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    close(y.numpy(), X @ WEIGHT)
    close(binding.copy_outputs_to_cpu(), [-X @ WEIGHT, X @ WEIGHT])
    assert binding.get_outputs()[0].__dlpack_device__() == y.__dlpack_device__()
    close(session.run(["y"], {"x": x})[0], X @ WEIGHT)


def test_a_program_writes_straight_into_a_bound_output(toy):
    session = product()
    x, y = (OrtValue.ortvalue_from_numpy(X, "toy") for _ in "xy")
    binding = epkit.IOBinding(session)
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    for feed in (X, X + 1):
        x.update_inplace(feed)
        toy.copies.clear()
        session.run_with_iobinding(binding)
        assert toy.copies == []
        close(y.numpy(), feed @ WEIGHT)
    assert session.get_allocator_stats()[TOY].allocations == 0


@pytest.mark.parametrize("provider", ["cpu", "toy"])
@pytest.mark.parametrize("device", ["cpu", "toy"])
def test_an_output_may_be_bound_to_an_input(toy, provider, device):
    nodes = [node("MatMul", "x w", "y"), node("Add", "y x", "z"), node("Identity", "x", "same")]
    session = open_session(nodes, "y z same", [provider])
    assert session.placement().share(provider) == 1
    state = OrtValue.ortvalue_from_numpy(X.copy(), device)
    old = OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32, device)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    binding.bind_output("z")
    binding.bind_ortvalue_output("same", old)
    session.run_with_iobinding(binding)
    close(binding.copy_outputs_to_cpu(), [X @ WEIGHT, X @ WEIGHT + X, X])


def test_results_share_no_memory_and_outlive_the_session(toy):
    nodes = [node("Neg", "x", "y"), node("Identity", "y", "z"), node("Identity", "x", "same")]
    session = open_session(nodes, "y z same")
    x = OrtValue.ortvalue_from_numpy(X, "toy")
    results = session.run_with_ort_values(None, {"x": x})
    arrays = session.run(None, {"x": x})
    del session
    assert [value.device_name() for value in results] == ["toy"] * 3
    assert len({value.data_ptr() for value in [x, *results]}) == 4
    assert not np.shares_memory(*arrays[:2])
    close([value.numpy() for value in results], [-X, -X, X])
    close(arrays, [-X, -X, X])


def test_sequences_and_strings_stay_on_the_host(toy):
    nodes = [node("MatMul", "x w", "a"), node("SequenceConstruct", "a a", "s")]
    session = open_session([*nodes, node("Cast", "x", "t", to=8)], "s t")
    assert session.placement().counts() == {TOY: 1, CPU: 2}
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("s", "toy")
    binding.bind_output("t", "toy")
    session.run_with_iobinding(binding)
    sequence, text = binding.get_outputs()
    assert (sequence.data_type(), text.data_type()) == ("seq(tensor(float))", "tensor(string)")
    close(sequence.numpy(), [X @ WEIGHT] * 2)


def test_mistakes(toy):
    session = product()
    binding = session.io_binding()
    frozen = X.copy()
    frozen.flags.writeable = False
    for call, message in [
        (lambda: session.run_with_iobinding(binding), "no output is bound"),
        (lambda: binding.bind_cpu_input("xx", X), "Did you mean 'x'"),
        (lambda: binding.bind_output("y", "cuda", 9), "no usable provider.*'toy' 1"),
        (lambda: binding.bind_output("y", buffer_ptr=64), "needs an element_type"),
        (lambda: binding.bind_input("x", "cpu", 0, np.float32, [1], 0), "not the address"),
        (
            lambda: binding.bind_ortvalue_output("y", OrtValue.ortvalue_from_numpy(frozen)),
            "read-only",
        ),
        (lambda: session.run(None, {"x": OrtValue.ortvalue_from_numpy(X > 0, "toy")}), "float32"),
        (lambda: session.run(None, {"x": OrtValue.ortvalue_from_numpy(X[0], "toy")}), "shape"),
    ]:
        with pytest.raises(InvalidArgument, match=message):
            call()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("y", OrtValue.ortvalue_from_numpy(X[:2], "toy"))
    with pytest.raises(InvalidArgument, match=r"'y' is float32\[2, 8\], and cannot take"):
        session.run_with_iobinding(binding)


def test_what_each_input_and_output_wants(toy):
    nodes = [node("MatMul", "x w", "y"), node("Tanh", "u", "z")]
    providers = [("toy", {"device_id": 1})]
    session = open_session(nodes, "y z", providers, inputs={"x": X, "u": X, "unread": X})
    places = [(m.name, m.device_id) for m in session.get_input_memory_infos()]
    assert places == [("Toy", 1), ("Cpu", 0), ("Cpu", 0)]
    assert [m.name for m in session.get_output_memory_infos()] == ["Toy", "Cpu"]
    devices = session.get_input_epdevices()
    assert devices[0] in epkit.get_ep_devices()
    assert (devices[0].ep_options, devices[1].ep_name, devices[2]) == (
        {"device_id": "1"},
        CPU,
        None,
    )
    assert {c.value for c in session.placement().crossings if c.is_copied} == {"x", "y"}


def test_a_registered_arena_serves_the_sessions_that_ask(toy):
    info = epkit.OrtMemoryInfo(
        "Toy", epkit.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, epkit.OrtMemType.DEFAULT
    )
    epkit.create_and_register_allocator_v2(TOY, info, {}, epkit.OrtArenaCfg({"max_mem": 4096}))
    options = epkit.SessionOptions()
    options.add_session_config_entry("session.use_env_allocators", "1")
    first, second, alone = product(options=options), product(options=options), product()
    close(first.run(None, {"x": X})[0], X @ WEIGHT)
    assert [s.get_allocator_stats()[TOY].allocations for s in (second, alone)] == [2, 0]
    with pytest.raises(epkit.OutOfMemory, match="limit of 4096"):
        second.run(None, {"x": floats(200, 8)})
    close(second.run(None, {"x": X})[0], X @ WEIGHT)
    with pytest.raises(InvalidArgument, match="Did you mean 'max_mem'"):
        epkit.OrtArenaCfg({"max_memory": 1})
    with pytest.raises(InvalidArgument, match="has no memory 'Toy'"):
        epkit.create_and_register_allocator_v2(CPU, info, {}, epkit.OrtArenaCfg(0, -1, -1, -1))


def test_a_run_can_give_the_arena_back(toy):
    session, options = product(), epkit.RunOptions()
    session.run(None, {"x": X}, options)
    assert session.get_allocator_stats()[TOY].reserved > 0
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "npu:0")
    session.run(None, {"x": X}, options)
    assert session.get_allocator_stats()[TOY].reserved == 0


def test_bound_strings_are_checked_afresh():
    model = make_model([node("Identity", "x", "y")], {"x": (object, ["n"])}, "y")
    session, x = epkit.InferenceSession(model.SerializeToString()), np.array(["a", "b"], object)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y")
    for first in ("c", "d", 5):
        x[0] = first
        session.run_with_iobinding(binding)
        assert binding.copy_outputs_to_cpu()[0].tolist() == [str(first), "b"]


def test_a_binding_follows_each_session_that_runs_it_and_each_output_that_moves(toy):
    nodes = [node("MatMul", "x w", "y"), node("Neg", "y", "z")]
    sessions = [open_session(nodes, outputs, ["toy"]) for outputs in ("y z", "z y")]
    binding = sessions[0].io_binding()
    binding.bind_cpu_input("x", X)
    for session, device in itertools.product(sessions * 2, ["toy", "toy", "cpu"]):
        binding.bind_output("z", device)
        session.run_with_iobinding(binding)
        (z,) = binding.get_outputs()
        assert z.device_name() == device
        close(z.numpy(), -X @ WEIGHT)
