"""How the Tokenizer of com.microsoft cuts strings."""

from collections.abc import Callable, Sequence
from itertools import chain

from epkit_api.graph import Node
from epkit_api.ops.semantics.tables import refuse
from epkit_api.ops.text.patterns import Pattern, read_pattern
from epkit_api.records import dataclass


@dataclass(frozen=True, kw_only=True)
class Tokenization:
    """With neither a token nor separators, each character is a token."""

    token: str
    separators: Sequence[str]
    """Each one cuts the pieces that those before it have left."""
    least_length: int
    marked: bool
    padding: str


def read_tokenization(node: Node) -> Tokenization:
    attributes = node.attributes
    token, separators = attributes.get("tokenexp", ""), attributes.get("separators", ())
    if bool(token) == bool(separators):
        refuse(node, "expected exactly one of tokenexp, separators")
    by_character = token == "." or separators == ("",)
    least = attributes["mincharnum"]
    if least < 1 or (by_character and least > 1):
        refuse(node, f"'mincharnum' must be {'1' if by_character else 'positive'}, but is {least}")
    if by_character:
        token, separators = "", ()
    for source in filter(None, (token, *separators)):
        read_pattern(node, source)
    return Tokenization(
        token=token,
        separators=separators,
        least_length=least,
        marked=bool(attributes["mark"]),
        padding=attributes["pad_value"],
    )


def cutter(least_length: int, token: str, *separators: str) -> Callable[[str], list[str]]:
    """From a text to its tokens, for these parts of a Tokenization."""
    if token:
        find_all = Pattern(token).find_all
        return lambda text: find_all(text, least_length)
    patterns = list(map(Pattern, separators))

    def cut(text: str) -> list[str]:
        pieces = [text]
        for pattern in patterns:
            parts = chain.from_iterable(map(pattern.split, pieces))
            pieces = [part for part in parts if len(part) >= least_length]
        return pieces

    return cut if patterns else list
