"""A model's names: as text, in messages, and made unique."""

from collections.abc import Container

_LONGEST_SHOWN = 200


def text(field: str | bytes) -> str:
    """A protobuf string field, which arrives as bytes when it is not UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


def quoted(field: str | bytes) -> str:
    """A name for a message: short, and without characters that a terminal would obey."""
    return repr(shortened(text(field)))


def shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_SHOWN else "..." + name[-_LONGEST_SHOWN:]


class NodeNames:
    """Hands out each name once. A derived name never takes one that the model uses itself."""

    def __init__(self, written: Container[str]) -> None:
        self._written = written
        self._given: set[str] = set()
        self._next_suffix: dict[str, int] = {}

    def own(self, name: str, op_type: str) -> str:
        """The name of one of the model's own nodes."""
        if not name or name in self._given:
            return self._numbered(name or op_type)
        self._given.add(name)
        return name

    def derived(self, name: str) -> str:
        if name in self._given or name in self._written:
            return self._numbered(name)
        self._given.add(name)
        return name

    def _numbered(self, stem: str) -> str:
        suffix = self._next_suffix.get(stem, 0)
        while (name := f"{stem}_{suffix}") in self._given or name in self._written:
            suffix += 1
        self._next_suffix[stem] = suffix + 1
        self._given.add(name)
        return name
