"""Matching as RE2 does it: the leftmost match, as long as can be, with no exponential case.

Most patterns are translated for Python's `re`. It tries choices one after another, though, so an
ambiguous pattern could give a shorter match or take for ever. Those run on an automaton.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator

from epkit_api.ops.text.characters import Characters
from epkit_api.ops.text.re2_syntax import Anchor, Pattern, Repeat
from epkit_cpu.reference.text.automaton import Automaton

_ANCHORS = {
    Anchor.TEXT_START: r"\A",
    Anchor.TEXT_END: r"\Z",
    Anchor.LINE_START: r"(?m:^)",
    Anchor.LINE_END: r"(?m:$)",
    Anchor.WORD_EDGE: r"\b",
    Anchor.NO_WORD_EDGE: r"(?!\b)",  # before Python 3.14, \B fails on an empty string
}


class Regex(ABC):
    @abstractmethod
    def is_full_match(self, text: str) -> bool: ...

    @abstractmethod
    def search(self, text: str, start: int) -> tuple[int, int] | None:
        """The span of the first match from `start` on. Anchors still see the whole text."""

    def find_all(self, text: str, least_length: int) -> list[str]:
        """The matches that are long enough. One that is not may overlap the next."""
        return [text[start:end] for start, end in self._spans(text, least_length)]

    def split(self, text: str) -> list[str]:
        """What lies between the matches."""
        edges = [0, *[edge for span in self._spans(text, 0) for edge in span], len(text)]
        return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]

    def _spans(self, text: str, least_length: int) -> Iterator[tuple[int, int]]:
        at = 0
        while at <= len(text) and (span := self.search(text, at)):
            start, end = span
            at = start + 1
            if end - start >= least_length:
                at = max(at, end)
                yield span


def compile_regex(pattern: Pattern) -> Regex:
    automaton = Automaton(pattern)
    return _Translated(pattern) if automaton.is_one_pass() else _Simulated(automaton)


class _Simulated(Regex):
    def __init__(self, automaton: Automaton) -> None:
        self._automaton = automaton

    def is_full_match(self, text: str) -> bool:
        return self._automaton.longest_end(text, 0) == len(text)

    def search(self, text: str, start: int) -> tuple[int, int] | None:
        for at in range(start, len(text) + 1):
            end = self._automaton.longest_end(text, at)
            if end is not None:
                return at, end
        return None


class _Translated(Regex):
    def __init__(self, pattern: Pattern) -> None:
        self._compiled = re.compile(_spelled(pattern), re.ASCII)

    def is_full_match(self, text: str) -> bool:
        return self._compiled.fullmatch(text) is not None

    def search(self, text: str, start: int) -> tuple[int, int] | None:
        found = self._compiled.search(text, start)
        return found.span() if found else None

    def find_all(self, text: str, least_length: int) -> list[str]:
        if least_length == 1:
            return list(filter(None, self._compiled.findall(text)))
        return super().find_all(text, least_length)

    def split(self, text: str) -> list[str]:
        return self._compiled.split(text)


def _spelled(pattern: Pattern) -> str:
    """The pattern in Python's syntax, with every class written out."""
    if isinstance(pattern, Characters):
        ranges = "".join(f"\\U{start:08x}-\\U{stop - 1:08x}" for start, stop in pattern.spans)
        return f"[{ranges}]" if ranges else "(?!)"
    if isinstance(pattern, Anchor):
        return _ANCHORS[pattern]
    if isinstance(pattern, Repeat):
        most = "" if pattern.most is None else pattern.most
        return f"(?:{_spelled(pattern.body)}){{{pattern.least},{most}}}"
    return "(?:" + "|".join("".join(map(_spelled, option)) for option in pattern.options) + ")"
