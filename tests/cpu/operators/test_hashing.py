import numpy as np
import pytest

from tests.support.contrib import assert_as_onnxruntime, run_contrib
from tests.support.models import floats

TEXTS = np.array([["", "a", "ab", "abc"], ["abcd", "größer", "日本語のテキスト", "a\0"]], object)


@pytest.mark.parametrize("options", [{}, {"seed": -5, "positive": 0}, {"seed": 2**31 + 7}])
@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64", "float32", "float64"])
def test_numbers(dtype, options):
    assert_as_onnxruntime("MurmurHash3", np.abs(floats(3, 4) * 1e8).astype(dtype).T, **options)


@pytest.mark.parametrize("options", [{}, {"seed": 42, "positive": 0}])
def test_strings_of_every_length(options):
    assert_as_onnxruntime("MurmurHash3", TEXTS, **options)


@pytest.mark.parametrize("x", [np.int64(-3), np.zeros((0, 2), np.int32), TEXTS[:0]])
def test_scalars_and_empty_tensors(x):
    assert_as_onnxruntime("MurmurHash3", x)


def test_a_published_value():
    assert run_contrib("MurmurHash3", np.array(["foo"], object), positive=0)[0] == -156908512
