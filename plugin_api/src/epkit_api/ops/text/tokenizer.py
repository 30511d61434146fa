"""How the Tokenizer of com.microsoft cuts strings."""

from dataclasses import dataclass

from epkit_api.graph import Node
from epkit_api.ops.semantics.tables import refuse
from epkit_api.ops.text.re2_syntax import Pattern, parse_pattern


@dataclass(frozen=True, kw_only=True)
class Tokenization:
    """With neither a token nor separators, each character is a token."""

    token: Pattern | None
    separators: list[Pattern]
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
    return Tokenization(
        token=parse_pattern(node, token) if token and not by_character else None,
        separators=[] if by_character else [parse_pattern(node, source) for source in separators],
        least_length=least,
        marked=bool(attributes["mark"]),
        padding=attributes["pad_value"],
    )
