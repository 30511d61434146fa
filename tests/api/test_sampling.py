"""The sampler against the definition of each setting, spelt out with a full sort."""

import numpy as np
import pytest

from epkit_api.errors import InvalidArgument
from epkit_api.toolkit.sampling import Sampler, largest


def defined(row, temperature=1.0, top_k=0, top_p=1.0, min_kept=1):
    order = np.argsort(-row, kind="stable")[: top_k or None]
    weights = np.exp((row[order].astype(np.float64) - row.max()) / temperature)
    before = (weights.cumsum() - weights) / weights.sum()
    count = max(min_kept, np.count_nonzero(before < top_p))
    chances = np.zeros(row.size)
    chances[order[:count]] = weights[:count] / weights[:count].sum()
    return chances


@pytest.mark.parametrize("size", [7, 5003])
@pytest.mark.parametrize("spread", [0.5, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0.7},
        {"temperature": 2, "top_k": 5},
        {"temperature": 1, "top_p": 0.9},
        {"temperature": 1, "top_p": 0.2},
        {"temperature": 1, "top_p": 0.001, "min_kept": 3},
        {"temperature": 1.5, "top_k": 40, "top_p": 0.6},
    ],
)
def test_even_chances_give_each_token_its_share(size, spread, settings):
    row = np.random.default_rng(size).normal(0, spread, size).astype(np.float32)
    row[[0, -1]] = -np.inf
    row.flags.writeable = False
    draws = 200
    sampler = Sampler(**settings, uniform=iter((np.arange(draws) + 0.5) / draws).__next__)
    tokens = sampler.choose(np.broadcast_to(row, (draws, size)))
    shares, chances = np.bincount(tokens, minlength=size) / draws, defined(row, **settings)
    assert chances[tokens].all()
    assert np.abs(shares - chances).max() <= 1 / draws
    if "top_k" not in settings:
        assert np.abs((shares - chances).cumsum()).max() <= 1 / draws


@pytest.mark.parametrize(("chance", "token"), [(0.0, 600), (1 - 2**-53, 3000)])
def test_the_ends_of_the_stream_give_no_impossible_token(chance, token):
    logits = np.full((1, 5000), -np.inf, np.float32)
    logits[0, [600, 3000]] = 1
    assert Sampler(temperature=1, uniform=lambda: chance).choose(logits) == [token]


def test_a_seed_repeats_its_tokens():
    logits = np.zeros((20, 3000), np.float16)
    first, again, other = (
        Sampler(temperature=1, top_p=0.5, seed=seed).choose(logits).tolist() for seed in (1, 1, 2)
    )
    assert first == again != other


def test_a_repeated_token_is_penalized_once_and_in_a_copy():
    logits = np.array([[4, 3, 0], [4, 1.5, 0], [-1, -1.5, -9], [4, 3, 0]], np.float32)
    before = logits.copy()
    tokens = Sampler(repetition_penalty=2).choose(logits, [[0], [0, 0], [0, 2], []])
    assert tokens.tolist() == [1, 0, 1, 0]
    np.testing.assert_array_equal(logits, before)


@pytest.mark.parametrize("count", [1, 50, 700, 9999])
def test_largest_is_the_start_of_a_stable_sort(count):
    row = np.random.default_rng(0).integers(0, 500, 7001).astype(np.float32)
    row[-1] = 500
    np.testing.assert_array_equal(largest(row, count), np.argsort(-row, kind="stable")[:count])


@pytest.mark.parametrize(
    ("name", "value"),
    [("temperature", -1), ("temperature", np.nan), ("top_k", -1), ("top_p", 0), ("seed", -1)],
)
def test_a_senseless_setting_is_refused_by_name(name, value):
    with pytest.raises(InvalidArgument, match=name):
        Sampler(**{name: value})
