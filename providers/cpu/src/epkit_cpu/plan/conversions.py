"""Where strings and maps meet the kernels, which know only numbers and bytes.

Each function here takes plain data, and makes the function of a `HostStep`. On one row those take
a fraction of a microsecond, so they leave every loop that they can to Python's own C.
"""

import functools
import itertools
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from epkit_api import Array

Key = int | str

_WIDEST_DISPLAY = 32
_KEYS_PER_ENTRY = 3  # that Python's C looks up in the time that a loop takes for an entry
_WORTH_AN_ARRAY = 1024
_MOST_WORDS, _LONGEST_WORD = 2**15, 32
_TOKEN_END, _TEXT_END, _LAST_TEXT_END = b"\xfe", b"\xff", b"\xff" + bytes(8)  # see abi/strings.h
_LAST_NAME_END, _LONG_NUL = bytes(9), b"\xc0\x80"
_CASES: dict[str, Callable[[str], str]] = {"": str, "lower": str.lower, "upper": str.upper}


def joined_names(x: Array) -> bytes:
    """Short strings, as the kernels take them. One `encode` for all is the fastest way."""
    try:
        if x.size == 1 and "\0" not in (name := x.item()):
            return str.encode(name) + _LAST_NAME_END
        joined = "\0".join(x.ravel().tolist()).encode()
        if _zeros_in(joined) < x.size:
            return joined + _LAST_NAME_END
    except UnicodeEncodeError:
        pass
    return (
        b"\0".join([_encoded(name).replace(b"\0", _LONG_NUL) for name in x.flat]) + _LAST_NAME_END
    )


def _zeros_in(data: bytes) -> int:
    if len(data) < _WORTH_AN_ARRAY:
        return data.count(0)
    return len(data) - int(np.count_nonzero(np.frombuffer(data, np.uint8)))


def encode_names() -> Callable[[Array], bytes]:
    return joined_names


def _encoded(text: str) -> bytes:
    """A string of Python's may hold half of a surrogate pair."""
    return text.encode("utf-8", "surrogatepass")


def decode_strings(*words: str) -> Callable[[Array], Any]:
    """The way back, for a tensor that is no scalar."""
    return np.array(words, object).__getitem__


def joined_texts(texts: Sequence[str]) -> bytes:
    """As the kernels take them."""
    try:
        return _TEXT_END.join(map(str.encode, texts)) + _LAST_TEXT_END
    except UnicodeEncodeError:
        return _TEXT_END.join(map(_encoded, texts)) + _LAST_TEXT_END


def encode_texts(case: str) -> Callable[[Array], bytes]:
    """`case` names the method of `str` that changes them first, if any."""
    change = _CASES[case]
    return lambda x: joined_texts([*map(change, x.flat)])


class _Words(dict[str, bytes]):
    """The tokens of words that have come before. Each match by RE2 takes a microsecond."""

    def __init__(self, tokens_of: Callable[[str], bytes]) -> None:
        self._tokens_of = tokens_of

    def __missing__(self, word: str) -> bytes:
        tokens = self._tokens_of(word)
        if len(self) >= _MOST_WORDS:
            self.clear()
        if len(word) <= _LONGEST_WORD:
            self[word] = tokens
        return tokens

    def tokens_of(self, text: str) -> bytes:
        return _TOKEN_END.join(map(self.__getitem__, text.split(" ")))


def encode_tokens(
    case: str, is_wordwise: bool, least_length: int, *patterns: str
) -> Callable[[Array], bytes]:
    """The same, but RE2 cuts each text, or each of its words, and the kernels get the tokens."""
    from epkit_api.ops.text.tokenizer import cutter

    change, cut = _CASES[case], cutter(least_length, *patterns)

    def tokens_of(text: str) -> bytes:
        return _TOKEN_END.join(map(_encoded, cut(text)))

    tokenize = _Words(tokens_of).tokens_of if is_wordwise else tokens_of
    return lambda x: _TEXT_END.join(map(tokenize, map(change, x.flat))) + _LAST_TEXT_END


def zip_map(*keys: Key) -> Callable[[Array], list[dict[Key, float]]]:
    """From a matrix to a dict for each row."""
    if len(keys) > _WIDEST_DISPLAY:
        return functools.partial(_wide_maps, keys, dict.fromkeys(keys, 0.0))
    return _map_maker(len(keys))(*keys)


def _wide_maps(keys: Sequence[Key], blank: dict[Key, float], x: Array) -> list[dict[Key, float]]:
    """A copy is born at its full size, where a new dict would grow several times."""
    maps = [blank.copy() for _ in range(len(x))]
    for entries, row in zip(maps, x.tolist(), strict=True):
        entries.update(zip(keys, row, strict=True))
    return maps


@functools.cache
def _map_maker(width: int) -> Callable[..., Callable[[Array], list[dict[Key, float]]]]:
    """A dict display is four times as fast as `dict(zip())`. The keys stay out of the source."""
    keys, values = ("".join(f"{letter}{at}," for at in range(width)) for letter in "kv")
    display = "{" + ",".join(f"k{at}: v{at}" for at in range(width)) + "}"
    source = f"""
def make({keys}):
    def maps(x):
        if len(x) == 1:
            [({values})] = x.tolist()
            return [{display}]
        return [{display} for {values} in zip(*x.T.tolist())]
    return maps
"""
    scope: dict[str, Any] = {}
    exec(source, scope)
    make: Callable[..., Callable[[Array], list[dict[Key, float]]]] = scope["make"]
    return make


def vectorize_map(dtype: str, *keys: Key) -> Callable[[Mapping[Key, float]], Any]:
    """From a map to its values for `keys`, which are distinct. Those that it lacks are 0."""
    find, count = dict(zip(keys, range(len(keys)), strict=True)).get, len(keys)
    pack, zeros = struct.Struct(f"{count}{np.dtype(dtype).char}").pack, itertools.repeat(0)

    def vectorize(entries: Mapping[Key, float]) -> Any:
        if count <= _KEYS_PER_ENTRY * (len(entries) + 2):
            return pack(*map(entries.get, keys, zeros))
        row = np.zeros(count + 1, dtype)  # the spare cell takes the unknown keys
        cells = row.data
        for key, value in entries.items():
            cells[find(key, count)] = value  # type: ignore[call-overload]
        return row

    return vectorize


CONVERSIONS: dict[str, Callable[..., Callable[[Any], Any]]] = {
    make.__name__: make
    for make in (
        decode_strings,
        encode_names,
        encode_texts,
        encode_tokens,
        vectorize_map,
        zip_map,
    )
}
