"""python -m benchmarks.cuda_host_time [CASE ...]

It needs a C compiler, and no card. The networks have their real depth, which is what costs the
host, and are narrow. A real driver and the real libraries add their own time to each call.
`card idle` leaves out the time from a run's first launch to its wait, in which a card would work.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

import numpy as np

import epkit
from benchmarks.cuda_first_contact import onnx_layers
from benchmarks.cuda_first_contact.decoding import Decoding
from benchmarks.cuda_first_contact.networks import Decoder, Encoder, Network
from benchmarks.cuda_host_time import idle_card

HALF = np.dtype(np.float16)
ENCODER = Encoder(width=128, heads=2, words=1000)
DECODER = Decoder(width=256, heads=4, kv_heads=2)
RUNS, WARMING = 360, 20

Calls = Iterator[Callable[[], object]]
"""What is to be timed, call by call."""


@cache
def session_for(network: Network) -> epkit.InferenceSession:
    model = onnx_layers.build(network, HALF)[0]
    return epkit.InferenceSession(model, providers=["cuda", "cpu"])


def on_card(array: np.ndarray) -> epkit.OrtValue:
    return epkit.OrtValue.ortvalue_from_numpy(array, "cuda")


def repeated(network: Network) -> Calls:
    session = session_for(network)
    binding = session.io_binding()
    for name, array in network.feeds(1, HALF).items():
        binding.bind_ortvalue_input(name, on_card(array))
    for output in session.get_outputs():
        binding.bind_output(output.name, "cuda")
    session.run_with_iobinding(binding)
    for output, value in zip(session.get_outputs(), binding.get_outputs(), strict=True):
        binding.bind_ortvalue_output(output.name, value)
    while True:
        yield partial(session.run_with_iobinding, binding)


def decoding(*, is_shared: bool, prompt: int = 128) -> Calls:
    shape = 1, DECODER.kv_heads, (prompt + RUNS) * is_shared, DECODER.width // DECODER.heads
    step = Decoding(session_for(DECODER), "cuda", np.zeros(shape, HALF), is_shared=is_shared).step
    for total in range(prompt, prompt + RUNS):
        ids = np.full((1, prompt if total == prompt else 1), 7)
        yield partial(step, ids, np.ones((1, total), np.int64))


def from_the_host(lengths: Iterable[int], earlier: Iterable[int] = ()) -> Calls:
    def call(length: int) -> Callable[[], object]:
        feeds = {"ids": np.zeros((1, length), np.int64), "mask": np.zeros((1, 1, 1, length), HALF)}
        return partial(session_for(ENCODER).run, None, feeds)

    for length in earlier:
        call(length)()
    return map(call, lengths)


def drawn(count: int) -> list[int]:
    return np.random.default_rng(count).integers(8, 256, count).tolist()


CASES: dict[str, Callable[[], Calls]] = {
    "repeated-3": partial(repeated, ENCODER),
    "repeated-67": partial(repeated, DECODER),
    "token-shared": partial(decoding, is_shared=True),
    "token-unshared": partial(decoding, is_shared=False),
    "run-same-length": partial(from_the_host, [128] * RUNS),
    "run-new-length": partial(from_the_host, range(512, 512 + RUNS)),
    "run-known-lengths": partial(from_the_host, drawn(RUNS), drawn(2000)),
}


def microseconds(calls: Calls) -> tuple[list[float], list[float]]:
    """Each call's time, and the part of that in which a card would have been idle."""
    times, exposed = [], []
    for call in itertools.islice(calls, RUNS):
        hidden, start = idle_card.overlap(), time.perf_counter()
        call()
        times.append(1e6 * (time.perf_counter() - start))
        exposed.append(times[-1] - 1e6 * (idle_card.overlap() - hidden))
    return times[WARMING:], exposed[WARMING:]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help=", ".join(CASES))
    names = parser.parse_args().cases
    idle_card.install()
    print(f"{'microseconds':20} {'median':>8} {'mean':>8} {'card idle':>10}")
    for name in names:
        times, exposed = microseconds(CASES[name]())
        middle, mean = statistics.median(times), statistics.mean(times)
        print(f"{name:20} {middle:8.1f} {mean:8.1f} {statistics.median(exposed):10.1f}")
    for network in (ENCODER, DECODER):
        assert list(session_for(network).placement().counts()) == ["CUDAExecutionProvider"]


if __name__ == "__main__":
    main()
