"""Choosing how to launch each run: as a graph that exists, a changed one, a new one, or none.

Changing a node costs about as much as launching its kernel, but the card waits meanwhile. So a run
in which most steps have changed, as at a new length, is launched step by step.
"""

from collections import Counter
from collections.abc import Hashable

from epkit_api.lowering.plan import Values
from epkit_cuda.runtime.launching import Arguments, Launcher
from epkit_cuda.runtime.replays import Replay

_MOST_NODES, _LEAST_REPLAYS, _MOST_REPLAYS = 2**15, 16, 512
_MOST_REMEMBERED = 4096
_FEW_STEPS = 8
_RETURNS, _RETURNS_TO_DISPLACE = 2, 32
"""How often a run must have come before, to pay for a graph of its own."""


class Graphs:
    """Those of one lineup. Use it with the device's lock held and its context current.

    Each replay is kept under its values. Concurrent runs have streams and addresses of their own.
    """

    def __init__(self, launcher: Launcher, *, always_captures: bool) -> None:
        self._launcher, self._always_captures = launcher, always_captures
        count = len(launcher.kernels)
        self._half, self._few = count // 2, min(_FEW_STEPS, count // 2)
        self._room = min(max(_MOST_NODES // max(count, 1), _LEAST_REPLAYS), _MOST_REPLAYS)
        self._replays: dict[Values, Replay] = {}
        self._seen: Counter[Hashable] = Counter()
        self._histories: dict[int, tuple[Arguments, Values]] = {}
        """For each stream, its last run, and the last that was replayed."""
        self._twins: dict[Hashable, Values] = {}
        """For a stream and sizes, the last run that was replayed."""

    def exact(self, values: Values, stream: int) -> Replay | None:
        if replay := self._replays.pop(values, None):
            self._replays[values], self._histories[stream] = replay, (replay.arguments, values)
        return replay

    def adapted(self, arguments: Arguments, sizes: Values, stream: int) -> Replay | None:
        """For a run that has none yet. It may raise, and has then enqueued nothing."""
        for table in (self._seen, self._histories, self._twins):
            if len(table) >= _MOST_REMEMBERED:
                table.clear()
        (previous, replayed), kind = self._histories.get(stream, (None, ())), (stream, *sizes)
        replay = self._chosen(arguments, kind, previous, replayed)
        if replay:
            replayed = self._twins[kind] = arguments.values
            self._replays[replayed] = replay
            if len(self._replays) > self._room:
                del self._replays[next(iter(self._replays))]
        self._histories[stream] = arguments, replayed
        return replay

    def _chosen(
        self, arguments: Arguments, kind: Hashable, previous: Arguments | None, replayed: Values
    ) -> Replay | None:
        """None for the first run, which also lets the libraries load what they need."""
        twin = self._replays.get(self._twins.get(kind, ()))
        launcher, nearest = self._launcher, twin or self._replays.get(replayed)
        changed = launcher.changed(nearest.arguments, arguments) if nearest else set()
        follower = nearest if nearest and nearest.fixed.isdisjoint(changed) else None
        if follower and len(changed) <= self._few:
            return self._followed(follower, arguments, changed)
        sighting = arguments.values if twin else kind
        count = self._seen[sighting] = self._seen[sighting] + 1
        drifts = [launcher.changed(previous, arguments)] if previous else []
        drift = min([*drifts, changed] if twin else drifts, key=len, default=set())
        is_near = 0 < len(drift) <= self._half
        is_due = count > (_RETURNS if len(self._replays) < self._room else _RETURNS_TO_DISPLACE)
        # A new graph cures a library's step that cannot follow, but not a kernel.
        is_curable = not nearest or nearest.fixed & changed <= launcher.libraries
        if not is_due and not (is_near and (follower or (count == 1 and is_curable))):
            return None
        if is_due or not twin:  # the runs of a series, as tokens are, may each come again
            del self._seen[sighting]
        if follower and not is_due:
            return self._followed(follower, arguments, changed)
        loose: set[int] = set()
        if is_near and not (is_due and twin):
            loose.update(drift & launcher.libraries, launcher.outer_libraries)
            loose.update(nearest.loose if nearest else ())
        return Replay(launcher, arguments, loose, always_captures=self._always_captures)

    def _followed(self, replay: Replay, arguments: Arguments, changed: set[int]) -> Replay:
        del self._replays[replay.arguments.values]  # first, since an error leaves it half changed
        replay.update(arguments, changed)
        return replay
