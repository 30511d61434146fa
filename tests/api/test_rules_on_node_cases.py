"""The shape rules, against the real shapes in the onnx package's operator tests."""

import pytest

from tests.support.node_cases import node_cases
from tests.support.oracles import check_inference


@pytest.mark.parametrize("name", sorted(name for name in node_cases() if "_expanded" not in name))
def test_inferred_types_are_the_real_ones(name):
    case = node_cases()[name]
    for feeds, _ in case.samples:
        check_inference(case.model, feeds)
