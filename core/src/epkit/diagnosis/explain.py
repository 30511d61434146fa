"""Where a model's nodes went, what passes between the partitions, and why."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass

from epkit.planning.placement import Placement


@dataclass(frozen=True)
class Refusal:
    """All the nodes that one provider refused for one reason."""

    provider: str
    reason: str
    nodes: tuple[str, ...]
    operators: dict[str, int]


def refusals(placement: Placement) -> list[Refusal]:
    """The commonest first."""
    groups = defaultdict(list)
    for node in placement.nodes:
        for refusal in node.refusals.items():
            groups[refusal].append(node)
    return [
        Refusal(
            provider,
            reason,
            tuple(node.name for node in nodes),
            dict(Counter(node.op_type for node in nodes).most_common()),
        )
        for (provider, reason), nodes in sorted(groups.items(), key=lambda item: -len(item[1]))
    ]


def explain(placement: Placement) -> dict[str, object]:
    """The whole account, in types that JSON has."""
    return {
        "providers": placement.counts(),
        "partitions": [asdict(partition) for partition in placement.partitions],
        "crossings": [asdict(crossing) for crossing in placement.crossings],
        "estimates": [{**asdict(each), "text": str(each)} for each in placement.estimates],
        "refusals": [asdict(refusal) for refusal in refusals(placement)],
        "nodes": [{**vars(node), "refusals": dict(node.refusals)} for node in placement.nodes],
    }
