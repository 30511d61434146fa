"""Sessions that must run wholly on the card, and their comparison with the CPU."""

from collections.abc import Sequence

import numpy as np

import epkit
from benchmarks.cuda_first_contact.networks import Feeds
from epkit_api import ProviderFactory

Provider = str | ProviderFactory

# Of the largest element, after a few layers that each round to the type.
_BOUNDS = {"float32": 2e-5, "float16": 1e-2, "bfloat16": 8e-2}


def on_card(provider: Provider, model: bytes, **options: object) -> epkit.InferenceSession:
    settings = epkit.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings.add_session_config_entry("epkit.cache_bytes", "0")
    return epkit.InferenceSession(model, settings, [(provider, options)])


def on_cpu(model: bytes) -> epkit.InferenceSession:
    return epkit.InferenceSession(model, providers=["cpu"])


def difference(got: np.ndarray, expected: np.ndarray) -> float:
    """The largest, as a share of the largest element. What is not finite must be the same."""
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    is_finite = np.isfinite(expected)
    if not np.array_equal(got[~is_finite], expected[~is_finite], equal_nan=True):
        return np.inf
    got, expected = got[is_finite], expected[is_finite]
    return float(np.abs(got - expected).max(initial=0) / np.abs(expected).max(initial=1e-30))


def expect_close(got: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> None:
    for index, (a, b) in enumerate(zip(got, expected, strict=True)):
        assert (a.dtype, a.shape) == (b.dtype, b.shape), f"output {index} is {a.dtype}{a.shape}"
        error = difference(a, b)
        assert error <= _BOUNDS.get(b.dtype.name, 0), f"output {index} is off by {error:.2g}"


def expect_as_on_cpu(provider: Provider, model: bytes, *samples: Feeds, **options: object) -> None:
    card, cpu = on_card(provider, model, **options), on_cpu(model)
    for feeds in samples:
        expect_close(card.run(None, feeds), cpu.run(None, feeds))
