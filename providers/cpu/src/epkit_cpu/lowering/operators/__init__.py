"""One module of native lowerings for each family of operators."""

import importlib
import pkgutil


def load() -> None:
    """Import every family, which registers its lowerings."""
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        importlib.import_module(module.name)
