from epkit.testing import check_provider


def test_the_cpu_provider_conforms():
    report = check_provider("cpu", per_operator=2)
    report.assert_passed()
    assert sum(bool(coverage.passed) for coverage in report.operators.values()) > 190
