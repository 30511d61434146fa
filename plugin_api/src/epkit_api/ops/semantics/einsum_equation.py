"""Einsum equations, resolved to one label for each axis."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

Labels: TypeAlias = tuple[str, ...]

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class Equation(NamedTuple):
    """The axes under an ellipsis are labelled from the right, as `...0`, `...1` and so on.

    Between operands, an axis of size 1 stretches to the others of its label.
    """

    terms: tuple[Labels, ...]
    output: Labels


def parse_equation(text: str, ranks: Sequence[int]) -> Equation:
    """Raises ValueError unless the equation is well formed and fits operands of these ranks."""
    left, arrow, right = text.replace(" ", "").partition("->")
    written = left.split(",")
    if len(written) != len(ranks):
        raise ValueError(f"'{text}' has {len(written)} terms, but there are {len(ranks)} inputs")
    spans = [rank - len(term.replace(".", "")) for term, rank in zip(written, ranks, strict=True)]
    terms = tuple(map(_labels, written, spans))
    for term, labels, rank in zip(written, terms, ranks, strict=True):
        if len(labels) != rank:
            raise ValueError(f"the term '{term}' of '{text}' does not fit an input of rank {rank}")
    if not arrow:
        counts = Counter(filter(str.isalpha, left))
        right = "..." + "".join(sorted(letter for letter in counts if counts[letter] == 1))
    output = _labels(right, max(spans))
    if len(set(output)) < len(output) or not set(output) <= set().union(*terms):
        raise ValueError(f"the output of '{text}' must have distinct labels from the inputs")
    return Equation(terms, output)


def _labels(term: str, span: int) -> Labels:
    match = _TERM.fullmatch(term)
    if match is None:
        raise ValueError(f"the term '{term}' must be letters and at most one ellipsis")
    before, ellipsis, after = match.groups()
    hidden = [f"...{index}" for index in reversed(range(span if ellipsis else 0))]
    return (*before, *hidden, *after)
