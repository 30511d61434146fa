"""Core's part in registering a native library. Here a library is a file that holds a name."""

import pytest

import epkit
from epkit.providers.registry import registry
from tests.support.models import floats, single_op
from tests.support.saving import SaverFactory

HOST = """
from epkit_api import hookimpl
from tests.support.saving import SaverFactory

@hookimpl
def epkit_load_provider_library(path):
    if path.suffix == ".acme":
        factory = SaverFactory()
        factory.name, factory.takes_any_option = path.read_text(), True
        return [factory]
"""


@pytest.fixture
def library(install, tmp_path):
    install("acme_host", HOST)

    def write(provider):
        (path := tmp_path / f"{provider}.acme").write_text(provider)
        return path

    return write


def test_a_library_takes_an_installed_providers_place_until_it_is_unregistered(library):
    epkit.register_execution_provider(installed := SaverFactory())
    epkit.register_execution_provider_library("mine", library(installed.name))
    assert registry().find("saver").factory is registry().find("mine").factory is not installed
    epkit.unregister_execution_provider_library("mine")
    assert registry().find("saver").factory is installed


def test_undeclared_options_reach_a_provider_that_takes_any(library):
    epkit.register_execution_provider_library("mine", library("AcmeExecutionProvider"))
    model = single_op("Abs", floats(2))[0].SerializeToString()
    session = epkit.InferenceSession(model, providers=[("acme", {"chip": "1", "anything": 7})])
    assert session.placement().counts() == {"AcmeExecutionProvider": 1}
    assert session.get_provider_options()["AcmeExecutionProvider"] == {"chip": "1", "anything": "7"}


def test_bad_registrations_change_nothing(library, tmp_path):
    epkit.register_execution_provider_library("mine", path := library("Acme"))
    before = list(registry().entries)
    for name, file, message in [
        ("mine", library("Other"), "registered as 'mine' already"),
        ("again", path, "already provides Acme"),
        ("cpu", library("CPUExecutionProvider"), "already provides CPU"),
        ("absent", tmp_path / "absent.acme", "there is no library at"),
    ]:
        with pytest.raises(epkit.InvalidArgument, match=message):
            epkit.register_execution_provider_library(name, file)
    with pytest.raises(epkit.InvalidArgument, match="Did you mean 'mine'"):
        epkit.unregister_execution_provider_library("mnie")
    assert registry().entries == before


def test_with_no_host_the_error_names_the_package(library):
    registry().library_hosts.clear()
    with pytest.raises(epkit.ProviderUnavailable, match=r"pip install '\.\[bridge\]'"):
        epkit.register_execution_provider_library("mine", library("Acme"))
