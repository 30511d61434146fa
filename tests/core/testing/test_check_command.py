import json

import pytest

import epkit
from tests.support.commands import invoke_apart
from tests.support.saving import Program, SaverFactory


@pytest.fixture
def check():
    epkit.register_execution_provider(SaverFactory())
    yield lambda *arguments: invoke_apart("check", "-p", "saver", *arguments)
    epkit.unregister_execution_provider("saver")


def test_the_report_states_its_setting_and_coverage(check):
    result = check("-o", "chip=2", "--only", "Add", "--per-operator", "2", "--json", "-v")
    report = json.loads(result.stdout)
    assert result.exit_code == 0
    assert report["setting"]["options"] == "chip=2"
    assert report["operators"] == {"Add": {"passed": 2, "failed": 0, "declined": 0}}
    assert len(result.stderr.splitlines()) == 2


def test_a_failure_is_printed_and_sets_the_exit_status(check, monkeypatch):
    monkeypatch.setattr(Program, "__call__", lambda self, inputs, context: [-inputs[0]])
    result = check("--only", "test_relu")
    assert result.exit_code == 1
    assert "test_relu: wrong answer" in result.stdout


def test_a_misspelt_option_is_an_error_with_a_suggestion(check):
    result = check("-o", "chips=1")
    assert result.exit_code == 1
    assert "Did you mean 'chip'" in result.stderr
