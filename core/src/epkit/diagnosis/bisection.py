"""Finding the few among many that show a fault."""

import bisect
import functools
from collections.abc import Callable, Sequence

_LARGEST_GROUP = 12


def least_count(shows: Callable[[int], bool], limit: int) -> int:
    """The least count that shows the fault, given that `limit` does. Cheap if it is small."""
    low, high = 0, 0
    while high < limit and not shows(high):
        low, high = high + 1, min(2 * high + 1, limit)
    return bisect.bisect_left(range(high), True, low, key=shows)


def shortest_prefix(shows: Callable[[Sequence[str]], bool], names: Sequence[str]) -> Sequence[str]:
    """The first names that show the fault, given that all of them do, and that none do not."""
    end = bisect.bisect_left(range(len(names)), True, 1, key=lambda count: shows(names[:count]))
    return names[:end]


def smallest_group(shows: Callable[[Sequence[str]], bool], prefix: Sequence[str]) -> list[str]:
    """The last name of a shortest prefix, and those that it needs to show the fault.

    If that is many, the search ends early, with more than are needed.
    """
    group, earlier = [prefix[-1]], list(prefix[:-1])

    def with_last(count: int, earlier: list[str], group: list[str]) -> bool:
        return shows([*earlier[len(earlier) - count :], *group])

    # A fusion's other nodes lie close before its last one, so the search widens from there.
    while count := least_count(
        functools.partial(with_last, earlier=earlier, group=group), len(earlier)
    ):
        earlier = earlier[-count:]
        if len(group) == _LARGEST_GROUP:
            return [*group[:-1], *earlier, group[-1]]
        group.insert(-1, earlier.pop(0))
    return group
