"""A TfIdfVectorizer's pool, in the form that the kernels count by."""

from typing import NamedTuple

import numpy as np

from epkit_api import Array, Node
from epkit_api.lowering import Decline
from epkit_api.ops.text.ngrams import NgramPool, prefix_levels, read_ngram_pool

_WINDOW = 1024  # as in the kernels' header


class Ngrams(NamedTuple):
    pool: NgramPool
    tokens: list[int | str]
    """The distinct ones. The first has the number 1."""
    keys: Array
    branches: Array
    """With `keys`, the kernels' tree of prefixes."""
    longest: int
    strides: int


def countable(node: Node) -> Ngrams:
    pool = read_ngram_pool(node)
    if pool.width >= 2**31 or np.diff(np.sort(pool.columns)).min(initial=1) == 0:
        raise Decline("each of its n-grams needs a column of its own")
    numbers: dict[int | str, int] = {}
    codes = [numbers.setdefault(token, len(numbers) + 1) for token in pool.tokens.tolist()]
    base = len(numbers) + 1
    levels = prefix_levels(node, pool, np.array(codes, np.int64), base)
    strides = node.attributes["max_skip_count"] + 1 if len(levels) > 1 else 1
    if not levels or (len(levels) - 1) * strides >= _WINDOW:
        raise Decline(f"its n-grams span from 1 to {_WINDOW} tokens")
    keys, branches = [], []
    parents, first = 0, 1  # the numbers of the first prefix of the last level, and of this one
    for level in levels:
        columns = np.where(level.ngrams >= 0, pool.columns[level.ngrams] + 1, 0)
        keys.append(level.keys + parents * base)
        branches.append((first + np.arange(len(columns))) << 32 | columns)
        parents, first = first, first + len(columns)
    tree = np.concatenate(keys), np.concatenate(branches)
    return Ngrams(pool, list(numbers), *tree, len(levels), strides)
