"""Sets of characters, and those that RE2 knows by name."""

import functools
import sys
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

_END = sys.maxunicode + 1
_END_OF_CASED = 0x20000


@dataclass(frozen=True)
class Characters:
    edges: tuple[int, ...]
    """Ascending code points at which the set by turns starts and stops."""

    @classmethod
    def of(cls, spans: Iterable[tuple[int, int]]) -> "Characters":
        """The union of half-open spans of code points."""
        edges: list[int] = []
        for start, stop in sorted(spans):
            if edges and start <= edges[-1]:
                edges[-1] = max(edges[-1], stop)
            else:
                edges += start, stop
        return cls(tuple(edges))

    @property
    def spans(self) -> list[tuple[int, int]]:
        return list(zip(self.edges[::2], self.edges[1::2], strict=True))

    def __contains__(self, code: int) -> bool:
        return bisect_right(self.edges, code) % 2 == 1

    def inverted(self) -> "Characters":
        return Characters(tuple(sorted({*self.edges} ^ {0, _END})))

    def in_any_case(self) -> "Characters":
        variants = _case_variants()
        if sum(stop - start for start, stop in self.spans) < len(variants):
            cased = [code for span in self.spans for code in range(*span) if code in variants]
        else:
            cased = [code for code in variants if code in self]
        added = [(other, other + 1) for code in cased for other in variants[code]]
        return Characters.of(self.spans + added)


def _between(ends: str) -> Characters:
    """The set whose ranges have these first and last characters."""
    return Characters.of((ord(a), ord(b) + 1) for a, b in zip(ends[::2], ends[1::2], strict=True))


ANY = Characters((0, _END))
NOT_NEWLINE = _between("\n\n").inverted()
WORD = _between("09AZ__az")
PERL_CLASSES = {"d": _between("09"), "s": _between("\t\n\f\r  "), "w": WORD}
POSIX_CLASSES = {
    "alnum": _between("09AZaz"),
    "alpha": _between("AZaz"),
    "ascii": _between("\x00\x7f"),
    "blank": _between("\t\t  "),
    "cntrl": _between("\x00\x1f\x7f\x7f"),
    "digit": _between("09"),
    "graph": _between("!~"),
    "lower": _between("az"),
    "print": _between(" ~"),
    "punct": _between("!/:@[`{~"),
    "space": _between("\t\r  "),
    "upper": _between("AZ"),
    "word": WORD,
    "xdigit": _between("09AFaf"),
}


def unicode_class(name: str) -> Characters | None:
    """A general category, such as L or Lu. Python has no table of scripts, such as Greek."""
    return ANY if name == "Any" else _categories().get(name)


@functools.cache
def _categories() -> dict[str, Characters]:
    spans: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    start = 0
    for category, run in groupby(map(unicodedata.category, map(chr, range(_END)))):
        stop = start + len(list(run))
        if category != "Cn":  # RE2 puts unassigned code points in no category
            spans[category].append((start, stop))
            spans[category[0]].append((start, stop))
        start = stop
    return {name: Characters.of(members) for name, members in spans.items()}


@functools.cache
def _case_variants() -> dict[int, list[int]]:
    """For each cased character, all that simple case folding makes equal to it."""
    groups: dict[str, list[int]] = {}
    for char in map(chr, range(_END_OF_CASED)):
        folded = char.casefold()
        if len(folded) > 1:
            folded = char.lower()
        if len(folded) == 1 and folded != char:
            groups.setdefault(folded, [ord(folded)]).append(ord(char))
    return {code: group for group in groups.values() for code in group}
