"""Something for each operator, from modules that are imported only when a model needs them."""

import importlib
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

Entry = TypeVar("Entry")


class OperatorTable(Generic[Entry]):
    """`families` names each module of `package`, with the operators that it registers.

    A table with no package holds what has been added to it.
    """

    def __init__(self, package: str = "", /, **families: str) -> None:
        self.package, self.families = package, families
        self._modules: dict[str, list[str]] = {}
        for family, op_types in families.items():
            for op_type in op_types.split():
                self._modules.setdefault(op_type, []).append(f"{package}.{family}")
        self._entries: dict[tuple[str, str], list[Entry]] = {}
        self._complete: set[str] = set()

    def __call__(self, *op_types: str, domain: str = "") -> Callable[[Entry], Entry]:
        """A decorator that adds an entry for these operators."""

        def add(entry: Entry) -> Entry:
            for op_type in op_types:
                self._entries.setdefault((domain, op_type), []).append(entry)
            return entry

        return add

    def lists(self, op_type: str) -> bool:
        """Whether a family has an operator of this name, in any domain."""
        return op_type in self._modules

    def of(self, domain: str, op_type: str) -> list[Entry]:
        """The operator's entries, in the order in which they were added."""
        if op_type not in self._complete and op_type in self._modules:
            for module in self._modules[op_type]:
                importlib.import_module(module)
            self._complete.add(op_type)
        return self._entries.get((domain, op_type), [])

    def __iter__(self) -> Iterator[tuple[str, str]]:
        """The domain and name of every operator that has an entry."""
        for family in self.families:
            importlib.import_module(f"{self.package}.{family}")
        return iter(sorted(self._entries))
