import pytest

import epkit
from epkit.providers.registry import registry
from tests.support.models import floats, node
from tests.support.toys import CPU, WEIGHT, close, open_session

PLUGIN = """
from epkit_api import hookimpl
from tests.support.providers import NumpyFactory, operators

@hookimpl
def epkit_provider_factories():
    factory = NumpyFactory(operators("MatMul"), name="{name}")
    {change}
    return [factory]
"""


def plugin(name, change="pass"):
    return PLUGIN.format(name=name, change=change)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import no_such_driver", "no_such_driver.*Reinstall or uninstall zbad"),
        ("raise SystemExit(1)", "SystemExit"),
        ("", "has no epkit_provider_factories hook"),
        (plugin("Zbad", "factory.api_version = (2, 0)"), r"version 2\.0.*Upgrade epkit"),
        (plugin("Zbad", "factory.api_version = (0, 9)"), "Upgrade the provider"),
        (plugin("Zbad", "factory.discover_hardware = lambda: 1 / 0"), "ZeroDivisionError"),
        (plugin("Good"), "good already provides GoodExecutionProvider"),
        (plugin("cpu"), "already provides CPUExecutionProvider"),
    ],
)
def test_a_faulty_plugin_harms_no_other(install, source, words):
    install("good", plugin("Good"))
    install("zbad", source)
    (faulty,) = [entry for entry in registry().entries if entry.origin == "zbad"]
    with pytest.raises(epkit.ProviderUnavailable, match=words):
        raise faulty.problem
    assert [d.ep_name for d in epkit.get_ep_devices()].count("GoodExecutionProvider") == 1
    session = open_session([node("MatMul", "x w", "a"), node("Neg", "a", "y")], providers=["good"])
    assert session.placement().counts() == {"GoodExecutionProvider": 1, CPU: 1}
    close(session.run(None, {"x": floats(2, 8)})[0], -floats(2, 8) @ WEIGHT)


def test_naming_a_broken_plugin_gives_its_cause(install):
    install("zbad", "import no_such_driver")
    with pytest.raises(epkit.ProviderUnavailable, match="no_such_driver"):
        open_session([node("Neg", "x", "y")], providers=["zbad"])
