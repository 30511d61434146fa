import gc

import pytest

from tests.cuda.stand_in import HostFactory


@pytest.fixture
def factory():
    return HostFactory()


@pytest.fixture
def only_factory():
    """For tests that find a memory by its name, which an earlier test's stand-in also has."""
    gc.collect()
    return HostFactory()
