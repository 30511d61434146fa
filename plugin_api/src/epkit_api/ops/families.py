"""Importing families of operators only as far as a model needs them, which shortens start-up."""

import importlib
import pkgutil
from collections.abc import Container, Hashable

from epkit_api.caching import cached_property

# Most models need no others.
_COMMON = """
    views elementwise movement indexing casts linear_algebra activations reductions generators
    convolution pooling normalization quantization resampling control_flow randomness
""".split()


class Families:
    """The modules of a package, each of which registers operators as it is imported."""

    def __init__(self, package: str, registered: Container[Hashable]) -> None:
        self._package, self._registered = package, registered
        self._is_complete = False

    def load(self, wanted: Hashable = None, likely: str = _COMMON[0]) -> None:
        """Import modules until `wanted` is registered, or else all of them."""
        if self._is_complete:
            return
        rank = {name: index for index, name in enumerate(_COMMON)} | {likely: -1}
        for name in sorted(self._names, key=lambda name: rank.get(name, len(rank))):
            importlib.import_module(f"{self._package}.{name}")
            if wanted in self._registered:
                return
        self._is_complete = True

    @cached_property
    def _names(self) -> list[str]:
        path = importlib.import_module(self._package).__path__
        return [module.name for module in pkgutil.iter_modules(path)]
