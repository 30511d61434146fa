"""The pool of n-grams that a TfIdfVectorizer counts."""

from itertools import pairwise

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
