import itertools

import numpy as np
import pytest

from epkit_api.errors import InvalidModel
from tests.support.models import single_op
from tests.support.oracles import assert_same, run_onnxruntime, run_op


def settings(**changes):
    """Counts the token 1, and the pair (1, 2)."""
    return {
        "mode": "TF",
        "min_gram_length": 1,
        "max_gram_length": 2,
        "max_skip_count": 0,
        "pool_int64s": [1, 1, 2],
        "ngram_counts": [0, 1],
        "ngram_indexes": [0, 1],
        **changes,
    }


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("least", "most"), [(1, 1), (1, 3), (2, 2), (3, 3)])
@pytest.mark.parametrize("skips", [0, 2, 50])
@pytest.mark.parametrize("dtype", [np.int32, object])
def test_a_shuffled_and_weighted_pool(mode, least, most, skips, dtype):
    rng = np.random.default_rng(0)
    grams = [
        g for n in (1, 2, 3) for g in itertools.product(range(3), repeat=n) if rng.random() < 0.7
    ]
    lengths, pool = [len(gram) for gram in grams], list(itertools.chain(*grams))
    x = rng.integers(0, 4, (3, 12))
    x = x.astype(str).astype(object) if dtype is object else x.astype(dtype)
    attributes = settings(
        mode=mode,
        min_gram_length=least,
        max_gram_length=most,
        max_skip_count=skips,
        pool_int64s=None if dtype is object else pool,
        pool_strings=list(map(str, pool)) if dtype is object else None,
        ngram_counts=[sum(length for length in lengths if length < n) for n in (1, 2, 3)],
        ngram_indexes=rng.permutation(len(grams)).tolist(),
        weights=rng.random(len(grams)).tolist(),
    )
    wanted = run_onnxruntime(*single_op("TfIdfVectorizer", x, **attributes))
    assert_same(run_op("TfIdfVectorizer", x, **attributes), wanted)


@pytest.mark.parametrize(
    ("x", "changes", "wanted"),
    [
        ([[3, 1], [2, 3]], {}, [[1, 0], [0, 0]]),
        ([1, 2, 1], {"ngram_indexes": [2, 2]}, [0, 0, 3]),
        ([1, 1, 2], {"max_skip_count": 2**62}, [2, 2]),
        ([1, 1], {"mode": "IDF"}, [1, 0]),
        ([[], []], {}, [[0, 0], [0, 0]]),
        (np.empty((0, 3)), {}, np.empty((0, 2))),
    ],
)
def test_edges(x, changes, wanted):
    assert_same(run_op("TfIdfVectorizer", np.int64(x), **settings(**changes)), [np.float32(wanted)])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"min_gram_length": 3}, "from 3 to 2 tokens"),
        ({"max_skip_count": -1}, "negative"),
        ({"ngram_counts": [0, 2]}, "not whole 2-grams"),
        ({"ngram_indexes": [0]}, "must have 2 entries"),
        ({"ngram_indexes": [0, -1]}, "none of them negative"),
        ({"weights": [1.0]}, "'weights' must have 0 or 2 entries"),
        ({"pool_int64s": None, "pool_strings": list("abc")}, "its pool is object"),
        ({"pool_int64s": [1, 1], "ngram_counts": [0]}, "same 1-gram twice"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(InvalidModel, match=message):
        run_op("TfIdfVectorizer", np.int64([1]), **settings(**changes))
