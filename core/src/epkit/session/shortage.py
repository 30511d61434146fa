"""Giving every refused allocation the one class that the manual names."""

import contextlib
from collections.abc import Iterator

from epkit_api import EpkitError
from epkit_api.failures import out_of_memory


@contextlib.contextmanager
def reporting_shortage() -> Iterator[None]:
    try:
        yield
    except EpkitError:
        raise
    except MemoryError as error:
        raise out_of_memory(error) from error
