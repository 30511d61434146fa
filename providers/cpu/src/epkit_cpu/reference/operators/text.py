"""Operators on strings."""

from collections.abc import Callable
from itertools import chain

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops.text.cases import case_change
from epkit_api.ops.text.patterns import Pattern, read_pattern
from epkit_api.ops.text.tokenizer import Tokenization, cutter, read_tokenization
from epkit_cpu.reference.common.prepared import prepared
from epkit_cpu.reference.registry import implements

_START_OF_TEXT, _END_OF_TEXT = "\x02", "\x03"


@implements("StringConcat")
def string_concat(node: Node, x: Array, y: Array) -> Array:
    joined: Array = np.add(x, y, out=np.empty(np.broadcast_shapes(x.shape, y.shape), object))
    return joined


@implements("StringSplit")
def string_split(node: Node, x: Array) -> tuple[Array, Array]:
    delimiter, most = node.attributes.get("delimiter"), node.attributes.get("maxsplit", -1)
    if delimiter:
        pieces = [text.split(delimiter, most) for text in x.flat]
    else:
        pieces = [text.strip().split(None, most) for text in x.flat]
    return _padded(pieces, x.shape, "")


class _Normalizer:
    def __init__(self, node: Node) -> None:
        self._change = case_change(node)
        self._key = case_change(node, "NONE" if node.attributes["is_case_sensitive"] else "LOWER")
        self._stopwords = frozenset(map(self._key, node.attributes.get("stopwords", ())))

    def __call__(self, texts: list[str]) -> list[str]:
        if self._stopwords and texts:
            texts = [text for text in texts if self._key(text) not in self._stopwords] or [""]
        return list(map(self._change, texts))


_normalizer = prepared(_Normalizer)


@implements("StringNormalizer")
def string_normalizer(node: Node, x: Array) -> Array:
    if x.ndim == 0 or x.shape[:-1] not in ((), (1,)):
        raise ValueError(f"the input must have one row, but has shape {list(x.shape)}")
    return np.array(_normalizer(node)(x.ravel().tolist()), object, ndmin=x.ndim)


@prepared
def _regex(node: Node) -> Pattern:
    return read_pattern(node, node.attributes.get("pattern", ""))


@implements("RegexFullMatch")
def regex_full_match(node: Node, x: Array) -> Array:
    return np.fromiter(map(_regex(node).is_full_match, x.flat), bool, x.size).reshape(x.shape)


@prepared
def _tokenizer(node: Node) -> tuple[Tokenization, Callable[[str], list[str]]]:
    rules = read_tokenization(node)
    return rules, cutter(rules.least_length, rules.token, *rules.separators)


@implements("Tokenizer", domain="com.microsoft")
def tokenizer(node: Node, x: Array) -> Array:
    if x.ndim not in (1, 2):
        raise ValueError(f"the input must have rank 1 or 2, but has shape {list(x.shape)}")
    if x.shape[-1] == 0:
        return x
    rules, cut = _tokenizer(node)
    tokens = list(map(cut, x.flat))
    if rules.marked and any(tokens):
        tokens = [[_START_OF_TEXT, *row, _END_OF_TEXT] for row in tokens]
    return _padded(tokens, x.shape, rules.padding)[0]


def _padded(rows: list[list[str]], shape: tuple[int, ...], padding: str) -> tuple[Array, Array]:
    """Lists of strings along a new last axis, and their lengths."""
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    width = lengths.max(initial=0)
    result = np.empty((len(rows), width), object)
    result.fill(padding)
    result[np.arange(width) < lengths[:, None]] = np.fromiter(chain.from_iterable(rows), object)
    return result.reshape(*shape, width), lengths.reshape(shape)
