"""Places for a graph's nodes on a grid, with every edge pointing down. The cost is near linear."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from epkit_api import Graph, Value

_WIDEST_ROW = 12


@dataclass(frozen=True)
class Spot:
    column: float
    row: int
    after: tuple[str, ...]
    """The nodes whose results it reads."""


def lay_out(graph: Graph, shown: Collection[str]) -> dict[str, Spot]:
    """A spot for each of the `shown` nodes. Edges pass through the others."""
    reads: dict[str, dict[str, None]] = {}
    _connect(graph, shown, {}, reads)
    rows = _rows(reads)
    by_row = defaultdict(list)
    for name, row in rows.items():
        by_row[row].append(name)
    spots: dict[str, Spot] = {}
    line = 0
    for row in range(len(by_row)):
        wishes = []
        for name in by_row[row]:
            above = [spots[source].column for source in reads[name]]
            # The pull toward the middle keeps a deep graph from drifting sideways.
            wishes.append((0.8 * sum(above) / len(above) if above else 0.0, name))
        wishes.sort(key=lambda wish: wish[0])
        for start in range(0, len(wishes), _WIDEST_ROW):
            part = wishes[start : start + _WIDEST_ROW]
            for column, (_, name) in zip(_spread([w for w, _ in part]), part, strict=True):
                spots[name] = Spot(round(column, 2), line, tuple(reads[name]))
            line += 1
    return spots


def _connect(
    graph: Graph,
    shown: Collection[str],
    origin: dict[Value, str | None],
    reads: dict[str, dict[str, None]],
) -> None:
    """Fill `reads` in running order. A control-flow node comes after its bodies."""
    for node in graph.nodes:
        values = node.reads
        for body in node.bodies.values():
            inner = zip(reversed(body.inputs), reversed(node.reads), strict=False)
            origin.update({value: origin.get(outer) for value, outer in inner})
            _connect(body, shown, origin, reads)
            values += body.outputs
        sources = [source for value in values if (source := origin.get(value))]
        name = next((source for source in node.sources if source in shown), None)
        if name is not None:
            reads.setdefault(name, {}).update({s: None for s in sources if s != name})
        elif sources and not node.is_a("Shape", "Size"):
            name = sources[-1] if node.bodies else sources[0]
        origin.update(dict.fromkeys(node.writes, name))
        if name in reads and node.sources and name in node.sources:
            reads[name] = reads.pop(name)  # a function's call goes where its last node is


def _rows(reads: dict[str, dict[str, None]]) -> dict[str, int]:
    """Rows numbered without gaps. What feeds only a late node, as a weight does, moves down."""
    rows: dict[str, int] = {}
    for name, sources in reads.items():
        reads[name] = {source: None for source in sources if source in rows}
        rows[name] = 1 + max((rows[source] for source in reads[name]), default=-1)
    lowest: dict[str, int] = {}
    for name in reversed(reads):
        rows[name] = lowest.get(name, rows[name])
        for source in reads[name]:
            lowest[source] = min(lowest.get(source, rows[name]), rows[name] - 1)
    return rows


def _spread(wishes: list[float]) -> list[float]:
    """Columns at least 1 apart, in this order, around the same middle."""
    columns: list[float] = []
    for wish in wishes:
        columns.append(max(wish, columns[-1] + 1) if columns else wish)
    shift = (sum(columns) - sum(wishes)) / len(wishes)
    return [column - shift for column in columns]
