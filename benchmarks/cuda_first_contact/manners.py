"""Checks of a default session beside the card's other users. Each needs a process of its own."""

import contextlib
import gc
import multiprocessing
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx

import epkit
from benchmarks.cuda_first_contact.checks import check, floats, parse, pytorch
from benchmarks.cuda_first_contact.sessions import expect_close, on_card
from epkit_api import ProviderError
from epkit_cuda.plugin import CudaFactory
from epkit_cuda.runtime.device import Device

_WEIGHTS = floats(64, 64) / 8


def layers() -> bytes:
    """Library calls, with several kernels in a row between them."""
    body = "a = MatMul(x, w) b = Abs(a) c = Softmax(b) y = MatMul(c, w)"
    model = onnx.load_from_string(parse(f"(float[n, 64] x) => (float[n, 64] y) {{ {body} }}"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(_WEIGHTS, "w"))
    return model.SerializeToString()


def run_layers(session: epkit.InferenceSession, rows: int = 3, times: int = 1) -> None:
    for x in floats(times, rows, 64):
        shares = np.exp(np.abs(x @ _WEIGHTS))
        expect_close(session.run(None, {"x": x}), [shares / shares.sum(1)[:, None] @ _WEIGHTS])


def in_forked_child(work: Callable[[], object]) -> None:
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    assert child.exitcode == 0, "the forked child failed"


def list_devices() -> None:
    assert CudaFactory.name in epkit.get_available_providers()
    for device in epkit.get_ep_devices():
        device.memory_info(epkit.OrtDeviceMemoryType.HOST_ACCESSIBLE)


def expect_one_warning_and_the_cpu() -> None:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        options = epkit.SessionOptions()  # so small a model would otherwise never try the card
        options.add_session_config_entry("epkit.disable_placement_by_cost", "1")
        session = epkit.InferenceSession(layers(), options)
        run_layers(session, times=3)
    said = [str(warning.message) for warning in caught]
    assert len(said) == 1 and "memory" in said[0], said
    assert session.get_providers() == ["CPUExecutionProvider"]


@contextlib.contextmanager
def _filled(device: Device) -> Iterator[None]:
    device.start()
    blocks, nbytes = [], device.card.memory_bytes
    with device:
        while nbytes >= 2**20:
            try:
                blocks.append(device.driver.allocate(nbytes))
            except MemoryError:
                nbytes //= 2
    try:
        yield
    finally:
        for block in blocks:
            device.release(device.driver.free, block)


@check
def fork_after_listing(provider: CudaFactory) -> None:
    list_devices()
    in_forked_child(lambda: run_layers(on_card(provider, layers())))


@check
def pytorch_after_fork(provider: CudaFactory) -> None:
    torch = pytorch()
    list_devices()
    in_forked_child(lambda: torch.ones(1, device="cuda"))


@check
def waiting_thread(provider: CudaFactory) -> None:
    """Another thread waits for the whole context, as `torch.cuda.synchronize()` does."""
    session, device, done = on_card(provider, layers()), provider.device_at(0), threading.Event()
    errors: list[ProviderError] = []

    def wait_again_and_again() -> None:
        try:
            while not done.wait(1e-5):
                with device:
                    device.driver.synchronize_context()
        except ProviderError as error:
            errors.append(error)

    thread = threading.Thread(target=wait_again_and_again)
    thread.start()
    try:
        for rows in range(1, 31):
            run_layers(session, rows, times=4)
    finally:
        done.set()
        thread.join()
    assert not errors, errors


@check
def running_threads(provider: CudaFactory) -> None:
    session = on_card(provider, layers())
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda turn: run_layers(session, 1 + turn % 5, times=4), range(40)))


@check
def memory_comes_back(provider: CudaFactory) -> None:
    torch, free = pytorch(), []
    for _ in range(30):
        run_layers(on_card(provider, layers()), 4096, times=3)
        gc.collect()
        free.append(torch.cuda.mem_get_info()[0])
    assert free[3] - free[-1] < 2**24, f"{free[3] - free[-1]} bytes are lost"


@check
def full_card(provider: CudaFactory) -> None:
    """Another process fills the card for a moment, and then this one, which has a context."""
    forking = multiprocessing.get_context("fork")
    ours, theirs = forking.Pipe()

    def fill() -> None:
        with _filled(provider.device_at(0)):
            theirs.send(None)
            theirs.recv()

    other = forking.Process(target=fill, daemon=True)
    other.start()
    theirs.close()
    ours.recv()
    expect_one_warning_and_the_cpu()
    ours.send(None)
    other.join()
    with _filled(provider.device_at(0)):
        expect_one_warning_and_the_cpu()
    run_layers(on_card(provider, layers()))
