import pytest

import epkit
from epkit.providers.device_memory import shared_arenas
from tests.support.toys import Logged


@pytest.fixture
def toy():
    factory = Logged()
    epkit.register_execution_provider(factory)
    yield factory
    epkit.unregister_execution_provider("toy")
    shared_arenas.clear()
