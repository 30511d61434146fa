"""How a StringNormalizer changes case: as Unicode does, whatever locales a machine has."""

import re
from collections.abc import Callable

from epkit_api.graph import Node
from epkit_api.ops.semantics.tables import choice

# Turkish and Azerbaijani keep the dot on an i, or its absence, in both cases.
_KEEPS_DOTS = re.compile(r"(tr|az|turkish)([-_.@]|$)", re.IGNORECASE)


def case_change(node: Node, action: str | None = None) -> Callable[[str], str]:
    """The node's own action, or another in its locale."""
    keeps_dots = _KEEPS_DOTS.match(node.attributes.get("locale", ""))
    changes: dict[str, Callable[[str], str]] = {
        "NONE": str,
        "LOWER": _turkic_lower if keeps_dots else str.lower,
        "UPPER": _turkic_upper if keeps_dots else str.upper,
    }
    return changes[action or choice(node, "case_change_action", list(changes))]


def _turkic_lower(text: str) -> str:
    dotted = text.replace("\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "i")
    return dotted.replace("I", "\N{LATIN SMALL LETTER DOTLESS I}").lower()


def _turkic_upper(text: str) -> str:
    return text.replace("i", "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}").upper()
