"""Counting n-grams."""

from collections.abc import Iterator

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops.text.ngrams import prefix_levels, read_ngram_pool
from epkit_cpu.reference.common.lookup import Lookup
from epkit_cpu.reference.common.prepared import prepared
from epkit_cpu.reference.registry import implements


class _Trie:
    """The pool as a tree of prefixes, which all positions of the input descend together."""

    def __init__(self, node: Node) -> None:
        self.pool = pool = read_ngram_pool(node)
        self._most_stride = node.attributes["max_skip_count"] + 1
        self._tokens = Lookup(pool.tokens)
        self._base = len(pool.tokens) + 1  # an unknown token's code of -1 must extend no prefix
        levels = prefix_levels(node, pool, self._tokens.positions(pool.tokens), self._base)
        self._levels = [(Lookup(keys), ngrams) for keys, ngrams in levels]

    def occurrences(self, x: Array) -> Iterator[Array]:
        """One entry for each n-gram found in the rows of `x`: row * pool size + n-gram."""
        columns = x.shape[1]
        codes = self._tokens.positions(x).ravel()
        known = np.flatnonzero(codes >= 0)
        strides = min(self._most_stride, columns) if len(self._levels) > 1 else 1
        for stride in range(1, strides + 1):
            at, prefixes = known, np.zeros(len(known), np.int64)
            for depth, (known_prefixes, completed) in enumerate(self._levels):
                prefixes = known_prefixes.positions(prefixes * self._base + codes[at])
                at, prefixes = at[prefixes >= 0], prefixes[prefixes >= 0]
                if depth or stride == 1:  # a single token is the same at every stride
                    ngrams = completed[prefixes]
                    yield (at // columns * len(self.pool.lengths) + ngrams)[ngrams >= 0]
                fits = at % columns + stride < columns
                at, prefixes = at[fits] + stride, prefixes[fits]


_trie = prepared(_Trie)


@implements("TfIdfVectorizer")
def tf_idf_vectorizer(node: Node, x: Array) -> Array:
    if x.ndim > 2:
        raise ValueError(f"the input must have rank 1 or 2, but has shape {list(x.shape)}")
    trie, sequences = _trie(node), np.atleast_2d(x)
    pool = trie.pool
    found = np.concatenate([np.empty(0, np.int64), *trie.occurrences(sequences)])
    distinct, counts = np.unique(found, return_counts=True)
    rows, ngrams = np.divmod(distinct, len(pool.lengths))
    cells, weights = rows * pool.width + pool.columns[ngrams], pool.weights[ngrams]
    result = np.zeros(len(sequences) * pool.width, np.float32)
    if pool.mode == "IDF":
        result[cells] = weights
    else:
        np.add.at(result, cells, weights * counts.astype(np.float32))
    return result.reshape(*x.shape[:-1], pool.width)
