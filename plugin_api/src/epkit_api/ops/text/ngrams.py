"""The pool of n-grams that a TfIdfVectorizer counts."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops.semantics.tables import (
    FLOAT,
    INT64,
    STRING,
    choice,
    refuse,
    sized_table,
    sole_table,
    table,
)
from epkit_api.records import dataclass


@dataclass(frozen=True, kw_only=True)
class NgramPool:
    tokens: Array
    """The tokens of all n-grams, one n-gram after another."""
    lengths: Array
    """The number of tokens of each n-gram. Like the next two, it is in the pool's order."""
    columns: Array
    weights: Array
    width: int
    mode: str


def read_ngram_pool(node: Node) -> NgramPool:
    least, most = node.attributes["min_gram_length"], node.attributes["max_gram_length"]
    if not 1 <= least <= most:
        refuse(node, f"n-grams cannot be from {least} to {most} tokens long")
    if node.attributes["max_skip_count"] < 0:
        refuse(node, "'max_skip_count' is negative")
    tokens = sole_table(node, pool_strings=STRING, pool_int64s=INT64)
    starts = table(node, "ngram_counts", INT64).tolist()
    counts = []
    for length, (start, stop) in enumerate(pairwise([*starts, len(tokens)]), 1):
        if not 0 <= start <= stop or (stop - start) % length:
            refuse(node, f"entries {start} to {stop} of its pool are not whole {length}-grams")
        counts.append((stop - start) // length)
    columns = sized_table(node, "ngram_indexes", INT64, sum(counts))
    if not len(columns) or columns.min() < 0:
        refuse(node, "'ngram_indexes' must have entries, none of them negative")
    weights = sized_table(node, "weights", FLOAT, 0, len(columns))
    mode = choice(node, "mode", ("TF", "IDF", "TFIDF"))
    return NgramPool(
        tokens=tokens[starts[0] :],
        lengths=np.arange(1, len(counts) + 1).repeat(counts),
        columns=columns,
        weights=weights if len(weights) and mode != "TF" else np.ones(len(columns), FLOAT),
        width=int(columns.max()) + 1,
        mode=mode,
    )


class PrefixLevel(NamedTuple):
    """The distinct prefixes of one length. Each is a shorter prefix and one more token."""

    keys: Array
    """The shorter one's position in its level, times the base, plus the token's code."""
    ngrams: Array
    """For each prefix, the n-gram of the pool that it is, or -1."""


def prefix_levels(node: Node, pool: NgramPool, codes: Array, base: int) -> list[PrefixLevel]:
    """The n-grams that count, as a tree. `codes` stand for the pool's tokens, below `base`."""
    least, most = node.attributes["min_gram_length"], node.attributes["max_gram_length"]
    levels: list[PrefixLevel] = []
    firsts = np.cumsum(pool.lengths) - pool.lengths
    ngrams = np.flatnonzero((pool.lengths >= least) & (pool.lengths <= most))
    prefixes = np.zeros(len(ngrams), np.int64)
    while len(ngrams):
        depth = len(levels)
        extended = prefixes * base + codes[firsts[ngrams] + depth]
        keys, prefixes = np.unique(extended, return_inverse=True)
        ends = pool.lengths[ngrams] == depth + 1
        completed = np.full(len(keys), -1)
        completed[prefixes[ends]] = ngrams[ends]
        if np.count_nonzero(completed >= 0) < np.count_nonzero(ends):
            refuse(node, f"its pool holds the same {depth + 1}-gram twice")
        levels.append(PrefixLevel(keys, completed))
        ngrams, prefixes = ngrams[~ends], prefixes[~ends]
    return levels
