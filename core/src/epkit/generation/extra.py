"""The libraries of the extra `generate`, which only text needs."""

import contextlib
from collections.abc import Iterator

from epkit_api import Unsupported


@contextlib.contextmanager
def importing_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise Unsupported(
            f"generating text needs {error.name}. Run pip install 'epkit[generate]'"
        ) from None
