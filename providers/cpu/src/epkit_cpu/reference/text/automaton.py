"""A pattern as a finite automaton, which matches without ever going back."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise

from epkit_api.ops.text.characters import WORD, Characters
from epkit_api.ops.text.re2_syntax import Alternatives, Anchor, Pattern, Repeat

_MOST_CACHED = 200_000  # moves, and members of states, before the cache starts again


@dataclass(eq=False, slots=True)
class _Point:
    """A place in the pattern: a test to pass, if any, and where to go next, best first."""

    test: Characters | Anchor | None
    following: list[_Point]


class _Neighbour(Enum):
    """All that an anchor needs to know of the character on either side of it."""

    NONE = auto()
    NEWLINE = auto()
    WORD = auto()
    OTHER = auto()


@dataclass(eq=False, slots=True)
class _State:
    """All the places at which some text can leave the pattern."""

    points: frozenset[_Point]
    before: _Neighbour
    moves: dict[str, tuple[bool, _State | None]] = field(default_factory=dict)
    """By next character, or "" for the end: whether a match ends before it, and the next state."""


class Automaton:
    """Its deterministic states are made as the text calls for them."""

    def __init__(self, pattern: Pattern) -> None:
        self._goal = _Point(None, [])
        self._readers: list[_Point] = []
        self._start = frozenset([self._build(pattern, self._goal)])
        self._states: dict[tuple[frozenset[_Point], _Neighbour], _State] = {}
        self._cached = 0

    def longest_end(self, text: str, start: int) -> int | None:
        """Where the longest match that begins at `start` ends."""
        state = self._state(self._start, _neighbour(text[start - 1] if start else ""))
        end = None
        for at in range(start, len(text) + 1):
            char = text[at : at + 1]
            matches, following = state.moves.get(char) or self._move(state, char)
            if matches:
                end = at
            if following is None:
                break
            state = following
        return end

    def is_one_pass(self) -> bool:
        """Whether the next character settles every choice, and stopping is always the last resort.

        A backtracking matcher then finds the longest match first, in linear time.
        """
        entries = self._start.union(reader.following[0] for reader in self._readers)
        return all(map(self._has_clear_choices, entries))

    def _has_clear_choices(self, entry: _Point) -> bool:
        seen: set[_Point] = set()
        sets: list[Characters] = []
        pending = [entry]
        while pending:
            point = pending.pop()
            if point in seen or self._goal in seen:
                return False
            seen.add(point)
            if isinstance(point.test, Characters):
                sets.append(point.test)
            else:
                pending += reversed(point.following)
        spans = sorted(span for members in sets for span in members.spans) if sets[1:] else []
        return all(stop <= start for (_, stop), (start, _) in pairwise(spans))

    def _build(self, pattern: Pattern, then: _Point) -> _Point:
        """The entry to a copy of `pattern` that goes on to `then`."""
        if isinstance(pattern, Alternatives):
            return _Point(None, [self._chain(option, then) for option in pattern.options])
        if isinstance(pattern, Repeat):
            entry, required = then, pattern.least
            if pattern.most is None:
                loop = _Point(None, [then])
                loop.following.insert(0, self._build(pattern.body, loop))
                entry, required = (loop.following[0], required - 1) if required else (loop, 0)
            else:
                for _ in range(pattern.most - pattern.least):
                    entry = _Point(None, [self._build(pattern.body, entry), then])
            return self._chain([pattern.body] * required, entry)
        point = _Point(pattern, [then])
        if isinstance(pattern, Characters):
            self._readers.append(point)
        return point

    def _chain(self, parts: list[Pattern], then: _Point) -> _Point:
        for part in reversed(parts):
            then = self._build(part, then)
        return then

    def _state(self, points: frozenset[_Point], before: _Neighbour) -> _State:
        state = self._states.get((points, before))
        return state or self._states.setdefault((points, before), _State(points, before))

    def _move(self, state: _State, char: str) -> tuple[bool, _State | None]:
        after = _neighbour(char)
        reached = _reachable(state.points, state.before, after)
        points = frozenset(
            point.following[0]
            for point in reached
            if char and isinstance(point.test, Characters) and ord(char) in point.test
        )
        self._cached += 1 + len(points)
        if self._cached > _MOST_CACHED:
            self._states, self._cached = {}, 0
        move = self._goal in reached, self._state(points, after) if points else None
        state.moves[char] = move
        return move


def _reachable(points: Iterable[_Point], before: _Neighbour, after: _Neighbour) -> set[_Point]:
    """The places that lie no character away."""
    seen: set[_Point] = set()
    pending = list(points)
    while pending:
        point = pending.pop()
        if point not in seen:
            seen.add(point)
            test = point.test
            if test is None or (isinstance(test, Anchor) and _holds(test, before, after)):
                pending += point.following
    return seen


def _holds(anchor: Anchor, before: _Neighbour, after: _Neighbour) -> bool:
    if anchor in (Anchor.WORD_EDGE, Anchor.NO_WORD_EDGE):
        is_edge = (before is _Neighbour.WORD) != (after is _Neighbour.WORD)
        return is_edge == (anchor is Anchor.WORD_EDGE)
    outside = before if anchor in (Anchor.TEXT_START, Anchor.LINE_START) else after
    by_line = anchor in (Anchor.LINE_START, Anchor.LINE_END)
    return outside is _Neighbour.NONE or (by_line and outside is _Neighbour.NEWLINE)


def _neighbour(char: str) -> _Neighbour:
    if char in ("", "\n"):
        return _Neighbour.NEWLINE if char else _Neighbour.NONE
    return _Neighbour.WORD if ord(char) in WORD else _Neighbour.OTHER
