import pytest

from tests.support.hosting import no_missing_entries


@pytest.fixture(autouse=True)
def every_entry_exists():
    with no_missing_entries():
        yield
