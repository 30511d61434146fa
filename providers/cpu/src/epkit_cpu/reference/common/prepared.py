"""Work that depends only on a node's attributes, done once for the node and not once per run."""

import functools
import weakref
from collections.abc import Callable
from typing import TypeVar

from epkit_api.graph import DType, Node

Result = TypeVar("Result")


def prepared(build: Callable[[Node], Result]) -> Callable[[Node], Result]:
    """Keep what `build` gives for as long as its node lives.

    The result must not refer to the node, which would then live for ever. Threads that race may
    each build it, and all get the same one.
    """
    results: weakref.WeakKeyDictionary[Node, Result] = weakref.WeakKeyDictionary()

    @functools.wraps(build)
    def lookup(node: Node) -> Result:
        try:
            return results[node]
        except KeyError:
            pass
        return results.setdefault(node, build(node))

    return lookup


def prepared_by_dtype(build: Callable[[Node, DType], Result]) -> Callable[[Node, DType], Result]:
    """The same for work that also depends on an input's dtype, which only a run may tell."""
    results_of: Callable[[Node], dict[DType, Result]] = prepared(lambda _: {})

    @functools.wraps(build)
    def lookup(node: Node, dtype: DType) -> Result:
        results = results_of(node)
        return results[dtype] if dtype in results else results.setdefault(dtype, build(node, dtype))

    return lookup
