"""Choosing how to launch each run: as a graph that exists, a changed one, a new one, or none.

Changing a node costs about as much as launching its kernel, but the card waits meanwhile. So a run
in which most steps have changed, as at a new length, is launched step by step.
"""

from collections import Counter

from epkit_api.lowering.plan import Values
from epkit_cuda.runtime.launching import Arguments, Launcher
from epkit_cuda.runtime.replays import Replay

_MOST_REPLAYS = 64
_MOST_REMEMBERED = 1024
_FEW_STEPS = 8
_RETURNS, _RETURNS_TO_DISPLACE = 2, 32
"""How often a run must have come, among others, to pay for a graph of its own."""


class Graphs:
    """Those of one lineup. Use it with the device's lock held and its context current."""

    def __init__(self, launcher: Launcher, *, always_captures: bool) -> None:
        self._launcher, self._always_captures = launcher, always_captures
        self._half = len(launcher.kernels) // 2
        self._replays: dict[Values, Replay] = {}
        self._seen: Counter[Values] = Counter()
        self._histories: dict[int, tuple[Arguments, Values]] = {}
        """For each stream, its last run, and the key of the last that was replayed."""

    def exact(self, key: Values, stream: int) -> Replay | None:
        if replay := self._replays.pop(key, None):
            self._replays[key], self._histories[stream] = replay, (replay.arguments, key)
        return replay

    def adapted(self, arguments: Arguments, stream: int) -> Replay | None:
        """For a run that has none yet. It may raise, and has then enqueued nothing."""
        for table in (self._seen, self._histories):
            if len(table) >= _MOST_REMEMBERED:
                table.clear()
        previous, replayed = self._histories.get(stream, (None, ()))
        key, replay = arguments.values, self._chosen(arguments, previous, replayed)
        self._histories[stream] = arguments, key if replay else replayed
        if replay:
            self._replays[key] = replay
            if len(self._replays) > _MOST_REPLAYS:
                del self._replays[next(iter(self._replays))]
        return replay

    def _chosen(
        self, arguments: Arguments, previous: Arguments | None, replayed: Values
    ) -> Replay | None:
        """None for the first run, which also lets the libraries load what they need."""
        key, launcher, latest = arguments.values, self._launcher, self._replays.get(replayed)
        changed = launcher.changed(latest.arguments, arguments) if latest else set()
        can_follow = latest is not None and latest.fixed.isdisjoint(changed)
        if can_follow and len(changed) <= min(_FEW_STEPS, self._half):
            return self._followed(replayed, arguments, changed)
        returns = self._seen[key]
        self._seen[key] = returns + 1
        if previous is None:
            return None
        is_latest = latest is not None and previous is latest.arguments
        drift = changed if is_latest else launcher.changed(previous, arguments)
        needed = _RETURNS if len(self._replays) < _MOST_REPLAYS else _RETURNS_TO_DISPLACE
        if not drift or returns >= needed:
            del self._seen[key]
            return Replay(launcher, arguments, set(), always_captures=self._always_captures)
        if len(drift) > self._half:
            return None
        if can_follow:
            return self._followed(replayed, arguments, changed)
        loose = drift & launcher.libraries | (latest.loose if latest else set())
        return Replay(launcher, arguments, loose, always_captures=self._always_captures)

    def _followed(self, key: Values, arguments: Arguments, changed: set[int]) -> Replay:
        replay = self._replays.pop(key)  # first, since an error leaves it half changed
        replay.update(arguments, changed)
        return replay
