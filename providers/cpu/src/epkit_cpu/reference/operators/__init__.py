"""One module for each family of operators, named as its shape rules' module is."""

import importlib
import pkgutil


def load() -> None:
    """Import every family, which registers its implementations."""
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        importlib.import_module(module.name)
