"""The onnx package's operator tests on the plain path, and the shape rules against them."""

import pytest

from tests.support.node_cases import data_sets, node_cases, relative_tolerance
from tests.support.oracles import assert_same, check_inference, run_plain


@pytest.mark.parametrize("name", sorted(node_cases()))
def test_plain_path_and_shape_rules(name):
    case = node_cases()[name]
    for feeds, outputs in data_sets(case):
        for got, wanted in zip(run_plain(case.model, feeds), outputs, strict=True):
            assert_same(got, wanted, relative_tolerance(case, wanted), case.atol)
        check_inference(case.model, feeds)
