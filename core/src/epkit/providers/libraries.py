"""Providers in native libraries, which core leaves to whichever plugin can host them."""

import os
from pathlib import Path

from epkit.providers.registry import registry
from epkit.system.hardware import discover_hardware
from epkit_api import InvalidArgument, ProviderUnavailable


def register_execution_provider_library(
    registration_name: str, library_path: str | os.PathLike[str]
) -> None:
    """Add the providers in an ONNX Runtime plugin library to this process.

    While it is registered, each takes the place of an installed provider of the same name.
    """
    path, known = Path(library_path).absolute(), registry()
    known.check_library_name(registration_name)
    if not path.is_file():
        raise InvalidArgument(f"there is no library at {path}")
    for host in known.library_hosts:
        if factories := host(name=registration_name, path=path, hardware=discover_hardware()):
            known.add_library(registration_name, factories, str(path))
            return
    cure = "In epkit's repository, run pip install '.[bridge]'"
    raise ProviderUnavailable(f"no installed plugin can load {path}", cure)


def unregister_execution_provider_library(registration_name: str) -> None:
    """Remove a library's providers from this process. Sessions that have them keep them."""
    registry().remove_library(registration_name)
