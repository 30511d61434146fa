"""A parser for RE2's regular expressions.

No operator reports groups or prefers a shorter match, so the tree keeps only which strings match:
captures and laziness are dropped, and the flags are worked into it.
"""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from enum import Enum, auto
from typing import NoReturn, TypeAlias

from epkit_api.errors import InvalidModel, Unsupported
from epkit_api.graph import Node
from epkit_api.ops.text.characters import (
    ANY,
    NOT_NEWLINE,
    PERL_CLASSES,
    POSIX_CLASSES,
    Characters,
    unicode_class,
)

_MOST_REPEATS = 1000  # RE2's own limit, which nested counts share
_MOST_NESTING = 64
_MOST_SIZE = 200_000

_REPETITION = re.compile(r"(?:([*+?])|\{(0|[1-9]\d{0,8})(,(0|[1-9]\d{0,8})?)?\})\??", re.ASCII)
_GROUP_NAME = re.compile(r"\?P?<\w+>")
_FLAGS = re.compile(r"\?([imsU]*)(?:-([imsU]+))?([:)])")
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)", re.DOTALL)
_PERL_CLASS = re.compile(r"\\([dswDSW])")
_UNICODE_CLASS = re.compile(r"\\([pP])(?:\{(\^?)([^}]*)\}|([^{]))")
_POSIX_CLASS = re.compile(r"\[:(\^?)(.*?):\]", re.DOTALL)
_OCTAL = re.compile(r"0[0-7]{0,2}|[1-7][0-7]{1,2}")
_HEXADECIMAL = re.compile(r"x(?:([0-9a-fA-F]{2})|\{([0-9a-fA-F]+)\})")
_RANGE_DASH = re.compile(r"-(?=[^\]])")
_CONTROLS = dict(zip("aftnrv", "\a\f\t\n\r\v", strict=True))
_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


class Anchor(Enum):
    TEXT_START = auto()
    TEXT_END = auto()
    LINE_START = auto()
    LINE_END = auto()
    WORD_EDGE = auto()
    NO_WORD_EDGE = auto()


_ESCAPED_ANCHORS = {
    r"\A": Anchor.TEXT_START,
    r"\z": Anchor.TEXT_END,
    r"\b": Anchor.WORD_EDGE,
    r"\B": Anchor.NO_WORD_EDGE,
}


@dataclass(frozen=True)
class Alternatives:
    """Any one of the options, each of which is a sequence."""

    options: list[list[Pattern]]


@dataclass(frozen=True)
class Repeat:
    body: Pattern
    least: int
    most: int | None

    @property
    def copies(self) -> int:
        return max(1, self.least if self.most is None else self.most)


Pattern: TypeAlias = Characters | Anchor | Alternatives | Repeat


def parse_pattern(node: Node, source: str) -> Pattern:
    """One of the node's patterns. What RE2 refuses is an invalid model."""
    return _Parser(source, f"{node}: the pattern '{source}'").parse()


class _Parser:
    def __init__(self, source: str, subject: str) -> None:
        self._source, self._subject = source, subject
        self._at = 0
        self._flags: frozenset[str] = frozenset()

    def parse(self) -> Pattern:
        pattern = self._alternatives(0)
        if self._skip(")"):
            self._invalid("a ')' closes nothing")
        size, repeats = _measure(pattern)
        if repeats > _MOST_REPEATS:
            self._invalid(f"it repeats something more than {_MOST_REPEATS} times")
        if size > _MOST_SIZE:
            self._unsupported(f"more than {_MOST_SIZE} characters, counting repeats")
        return pattern

    def _alternatives(self, nesting: int) -> Alternatives:
        options: list[list[Pattern]] = [[]]
        while self._at < len(self._source) and self._source[self._at] != ")":
            if self._skip("|"):
                options.append([])
            elif repetition := self._take(_REPETITION):
                if not options[-1] or self._take(_REPETITION):
                    self._invalid(f"'{repetition[0]}' must repeat a character or a group, once")
                options[-1].append(self._repeat(options[-1].pop(), repetition))
            elif self._skip("("):
                options[-1] += self._group(nesting + 1)
            elif quoted := self._take(_QUOTED):
                options[-1] += [self._span(ord(char), ord(char)) for char in quoted[1]]
            else:
                options[-1].append(self._atom())
        return Alternatives(options)

    def _repeat(self, body: Pattern, repetition: re.Match[str]) -> Repeat:
        sign, least, comma, most = repetition.groups()
        if sign:
            return Repeat(body, *_COUNTS[sign])
        if most and int(most) < int(least):
            self._invalid(f"the counts of '{repetition[0]}' are in the wrong order")
        return Repeat(body, int(least), int(most or least) if most or not comma else None)

    def _group(self, nesting: int) -> list[Pattern]:
        """What follows a '(': one group, or none if it only sets flags."""
        outer = self._flags
        if flags := self._take(_FLAGS):
            self._flags = outer.union(flags[1]).difference(flags[2] or "")
            if flags[3] == ")":
                return []
        elif not self._take(_GROUP_NAME) and self._skip("?"):
            opening = self._source[self._at - 2 : self._at + 1]
            self._invalid(f"'{opening}' opens no group: RE2 has no look-around, and the flags imsU")
        if nesting > _MOST_NESTING:
            self._unsupported(f"groups nested more than {_MOST_NESTING} deep")
        group = self._alternatives(nesting)
        if not self._skip(")"):
            self._invalid("a '(' is never closed")
        self._flags = outer
        return [group]

    def _atom(self) -> Pattern:
        for spelling, anchor in _ESCAPED_ANCHORS.items():
            if self._skip(spelling):
                return anchor
        if self._skip("^"):
            return Anchor.LINE_START if "m" in self._flags else Anchor.TEXT_START
        if self._skip("$"):
            return Anchor.LINE_END if "m" in self._flags else Anchor.TEXT_END
        if self._skip("."):
            return ANY if "s" in self._flags else NOT_NEWLINE
        if self._skip("["):
            return self._bracketed()
        if self._skip(r"\C"):
            self._unsupported(r"\C, a single byte")
        if named := self._escaped_class():
            return named
        code = self._character()
        return self._span(code, code)

    def _bracketed(self) -> Characters:
        inverted = self._skip("^")
        members = [self._member()]  # a ']' in first place stands for itself
        while not self._skip("]"):
            members.append(self._member())
        union = Characters.of(span for member in members for span in member.spans)
        return union.inverted() if inverted else union

    def _member(self) -> Characters:
        if self._at == len(self._source):
            self._invalid("a '[' is never closed")
        if posix := self._take(_POSIX_CLASS):
            if posix[2] not in POSIX_CLASSES:
                self._invalid(f"there is no class {posix[0]}")
            return self._under_flags(POSIX_CLASSES[posix[2]], inverted=bool(posix[1]))
        if named := self._escaped_class():
            return named
        first = self._character()
        last = self._character() if self._take(_RANGE_DASH) else first
        if last < first:
            self._invalid(f"the range {chr(first)}-{chr(last)} runs backwards")
        return self._span(first, last)

    def _escaped_class(self) -> Characters | None:
        if perl := self._take(_PERL_CLASS):
            return self._under_flags(PERL_CLASSES[perl[1].lower()], inverted=perl[1].isupper())
        if named := self._take(_UNICODE_CLASS):
            members = unicode_class(named[3] or named[4] or "")
            if members is None:
                self._unsupported(f"{named[0]}, a class other than Unicode's general categories")
            return self._under_flags(members, inverted=(named[1] == "P") != bool(named[2]))
        return None

    def _character(self) -> int:
        if not self._skip("\\"):
            self._at += 1
            return ord(self._source[self._at - 1])
        if octal := self._take(_OCTAL):
            return int(octal[0], 8)
        if digits := self._take(_HEXADECIMAL):
            code = int(digits[1] or digits[2], 16)
            return code if code <= sys.maxunicode else self._invalid(f"\\{digits[0]} is too large")
        char = self._source[self._at : self._at + 1]
        if char not in _CONTROLS and (not char or char.isalnum() or not char.isascii()):
            self._invalid(f"there is no escape \\{char}")
        self._at += 1
        return ord(_CONTROLS.get(char, char))

    def _span(self, first: int, last: int) -> Characters:
        return self._under_flags(Characters((first, last + 1)), inverted=False)

    def _under_flags(self, members: Characters, *, inverted: bool) -> Characters:
        members = members.in_any_case() if "i" in self._flags else members
        return members.inverted() if inverted else members

    def _skip(self, text: str) -> bool:
        found = self._source.startswith(text, self._at)
        self._at += len(text) * found
        return found

    def _take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        found = token.match(self._source, self._at)
        if found:
            self._at = found.end()
        return found

    def _invalid(self, reason: str) -> NoReturn:
        raise InvalidModel(f"{self._subject} is not RE2 syntax: {reason}")

    def _unsupported(self, feature: str) -> NoReturn:
        raise Unsupported(f"{self._subject} uses what epkit lacks: {feature}")


def _measure(pattern: Pattern) -> tuple[int, int]:
    """Its length with the repeats written out, and the most copies that they make of one part."""
    if isinstance(pattern, Repeat):
        size, repeats = _measure(pattern.body)
        return size * pattern.copies, repeats * pattern.copies
    if isinstance(pattern, Alternatives):
        parts = [_measure(part) for option in pattern.options for part in option]
        size = len(pattern.options) + sum(size for size, _ in parts)
        return size, max((repeats for _, repeats in parts), default=1)
    return 1, 1
