import pytest

from tests.cuda.stand_in import HostFactory


@pytest.fixture
def factory():
    return HostFactory()
