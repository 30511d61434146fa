"""Reading the text and the JSON in a model's folder, with errors that name the file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from epkit_api.errors import InvalidModel, MissingModel

Item = TypeVar("Item")


def read_text(path: Path) -> str:
    if not path.is_file():
        raise MissingModel(f"there is no file '{path}'")
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InvalidModel(f"'{path}' cannot be read as text: {error}") from None
    if text.startswith("version https://git-lfs"):
        raise InvalidModel(f"'{path}' is a Git LFS pointer. Run git lfs pull")
    return text


class Fields:
    """A JSON object. A null counts as absent."""

    def __init__(self, items: Mapping[str, Any], origin: str) -> None:
        self.items = {key: item for key, item in items.items() if item is not None}
        self.origin = origin

    @classmethod
    def parse(cls, text: str, origin: str) -> "Fields":
        try:
            items = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InvalidModel(f"{origin} is not JSON: {error}") from None
        if not isinstance(items, dict):
            raise InvalidModel(f"{origin} is not a JSON object")
        return cls(items, origin)

    @classmethod
    def read(cls, path: Path, *, optional: bool = False) -> "Fields":
        return cls.parse("{}" if optional and not path.exists() else read_text(path), f"'{path}'")

    def get(self, key: str, default: Item) -> Item:
        """A field of the default's type."""
        item: Any = self.items.get(key, default)
        kind = type(default)
        if kind is float and type(item) is int:
            item = float(item)
        elif kind is int and type(item) is float and item.is_integer():
            item = int(item)
        if not isinstance(item, kind):
            raise InvalidModel(f"'{key}' in {self.origin} must be {kind.__name__}, got {item!r}")
        return item

    def section(self, key: str) -> "Fields":
        return Fields(self.get(key, {}), self.origin)

    def tokens(self, key: str) -> tuple[int, ...]:
        """One token's id, or a list of them."""
        item = self.items.get(key, [])
        ids = item if isinstance(item, list) else [item]
        if not all(isinstance(token, int) for token in ids):
            raise InvalidModel(f"'{key}' in {self.origin} must hold token ids, got {item!r}")
        return tuple(token for token in ids if token >= 0)

    def overlaid(self, other: "Fields") -> "Fields":
        """These fields with the other's on top, section by section."""
        items = self.items | other.items
        for key, item in other.items.items():
            if isinstance(item, dict) and isinstance(self.items.get(key), dict):
                items[key] = self.section(key).overlaid(other.section(key)).items
        return Fields(items, self.origin)
