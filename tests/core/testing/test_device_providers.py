"""The kit on a provider with memory and an asynchronous stream of its own."""

from epkit.testing import Rule, check_provider
from tests.support.plain_device import KERNELS, ToyFactory, ToyProgram


def broken_rules():
    return [failure.rule for failure in check_provider(ToyFactory(), only="test_neg").failures]


def test_the_example_conforms():
    only = ["Add", "MatMul", "Reshape", "graph_attention"]
    report = check_provider(ToyFactory(), only=only, per_operator=1)
    report.assert_passed()
    assert all(report.operators[name].passed for name in only[:3])


def test_a_change_to_the_devices_copy_of_an_input_is_found(monkeypatch):
    def negate_in_place(x, y):
        x *= -1
        y[...] = x

    monkeypatch.setitem(KERNELS, "Neg", negate_in_place)
    assert broken_rules() == [Rule.CHANGED_INPUT]


def test_a_reused_output_on_the_device_is_found(monkeypatch):
    run, kept = ToyProgram.__call__, {}
    monkeypatch.setattr(ToyProgram, "__call__", lambda *a: kept.setdefault("first", run(*a)))
    assert broken_rules() == [Rule.CHANGED_OUTPUT]
