from epkit.testing import check_provider
from tests.support.lacking import needs_opset


def test_the_cpu_provider_conforms():
    report = check_provider("cpu", per_operator=2)
    report.assert_passed()
    needs_opset(23)  # before it, onnx has cases for fewer operators
    assert sum(bool(coverage.passed) for coverage in report.operators.values()) > 190
