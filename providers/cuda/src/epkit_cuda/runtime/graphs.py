"""Which runs have come before."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from epkit_cuda.runtime.replays import Replay

_MOST_REPLAYS = 8


class Graphs:
    """Those of one set of shapes. A graph fixes addresses too, which the arena tends to repeat."""

    def __init__(self) -> None:
        self._seen: dict[Hashable, Replay | None] = {}

    def get(self, places: Hashable, record: "Callable[[], Replay | None]") -> "Replay | None":
        """None at the first time: that run also lets the libraries load what they need."""
        replay = (self._seen.pop(places) or record()) if places in self._seen else None
        self._seen[places] = replay
        if len(self._seen) > _MOST_REPLAYS:
            del self._seen[next(iter(self._seen))]
        return replay
