import numpy as np
import pytest
from onnx import TensorProto

from epkit_api.errors import RunError
from tests.support.models import floats, single_op
from tests.support.oracles import assert_same, run_onnxruntime, run_op
from tests.support.symbolic import Planned, assert_refused, parsed


def by_definition(x, points, inverse):
    """The transform along the first axis, as a product with the Fourier matrix."""
    numbers = (x.astype(np.float64) @ [1, 1j][: x.shape[-1]])[:points]
    turns = np.outer(np.arange(points), np.arange(len(numbers))) / points
    spectrum = np.exp((2j if inverse else -2j) * np.pi * turns) @ numbers / (points**inverse)
    return np.stack([spectrum.real, spectrum.imag], -1).astype(x.dtype)


@pytest.mark.parametrize("points", [1, 4, 7, 10])
@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("inverse", [0, 1])
def test_dft_cuts_or_pads_the_signal(points, parts, inverse):
    x = floats(parts, 3, 7).T
    got = run_op("DFT", x, np.int32(points), np.int64(0), inverse=inverse)
    assert_same(got, [by_definition(x, points, inverse)])


@pytest.mark.parametrize(("dtype", "bound"), [(np.float16, 2**-10), (np.float64, 1e-12)])
def test_dft_keeps_its_precision(dtype, bound):
    x = floats(6, 2, 2).astype(dtype)
    got = run_op("DFT", x, axis=0, opset=17)
    assert_same(got, [by_definition(x, 6, 0)], rtol=bound, atol=bound)


@pytest.mark.parametrize("samples", [6, 7])
def test_one_sided_round_trip(samples):
    x = floats(2, samples, 1)
    (half,) = run_op("DFT", x, onesided=1)
    assert half.shape == (2, 4, 2)
    length = np.int64(samples) if samples % 2 else None
    assert_same(run_op("DFT", half, length, onesided=1, inverse=1), [x])


def test_an_empty_spectrum_is_padded_with_zeros():
    got = run_op("DFT", floats(2, 0, 2), np.int64(4), onesided=1, inverse=1)
    assert_same(got, [np.zeros((2, 4, 1), np.float32)])


def test_the_default_axis_changed_in_opset_20():
    x = floats(1, 4, 6, 1)
    assert run_op("DFT", x, onesided=1, opset=19)[0].shape == (1, 3, 6, 2)
    assert run_op("DFT", x, onesided=1, opset=20)[0].shape == (1, 4, 4, 2)


@pytest.mark.parametrize("shape", [(2, 21), (2, 21, 1)])
@pytest.mark.parametrize("onesided", [0, 1])
@pytest.mark.parametrize(("window", "length"), [(floats(5), None), (None, np.int64(8))])
def test_stft_agrees_with_onnxruntime(shape, onesided, window, length):
    arrays = floats(*shape), np.int64(3), window, length
    wanted = run_onnxruntime(*single_op("STFT", *arrays, onesided=onesided))
    assert_same(run_op("STFT", *arrays, onesided=onesided), wanted)


def test_stft_without_a_frame_length_is_one_dft():
    x = floats(1, 6, 2)
    wanted = by_definition(x.swapaxes(0, 1), 6, 0).reshape(1, 1, 6, 2)
    assert_same(run_op("STFT", x, np.int64(2), onesided=0), [wanted])


def test_stft_keeps_the_faint_bins_of_a_steady_signal():
    window, levels = np.hanning(21)[:-1].astype(np.float32), floats(200, 1, 1)
    got = run_op("STFT", levels.repeat(20, 1), np.int64(5), window)[0][..., 0]
    np.testing.assert_allclose(got, levels * np.fft.rfft(window.astype(np.float64)).real, 1e-5)


def test_sizes_stay_symbolic():
    text = """(float[b, n, 1] x) => (spectrum, frames) <int64 step = {160}, int64 size = {320}> {
        spectrum = DFT<onesided = 1>(x)
        window = HannWindow(size)
        frames = STFT(x, step, window, size) }"""
    wanted = ["b, floordiv(n, 2) + 1, 2", "b, floordiv(n, 160) - 1, 161, 2"]
    assert Planned(parsed(text)).shapes == wanted


@pytest.mark.parametrize(
    ("op_type", "symmetric"),
    [("BlackmanWindow", np.blackman), ("HammingWindow", np.hamming), ("HannWindow", np.hanning)],
)
@pytest.mark.parametrize("size", [0, 1, 2, 9])
def test_windows(op_type, symmetric, size):
    options = {"output_datatype": TensorProto.DOUBLE, "opset": 29}
    assert_same(run_op(op_type, np.int32(size), periodic=0, **options), [symmetric(size)])
    assert_same(run_op(op_type, np.int32(size), **options), [symmetric(size + 1)[:size]])


def test_hamming_had_other_weights_before_opset_29():
    assert_same(run_op("HammingWindow", np.int64(2), opset=17), [np.float32([4 / 46, 1])])


def test_an_integer_window_keeps_its_peak():
    got = run_op("BlackmanWindow", np.int64(4), output_datatype=TensorProto.INT32)
    assert_same(got, [np.int32([0, 0, 1, 0])])


@pytest.mark.parametrize(
    "numbers",
    [(80, 400, 16000, 0, 8000), (40, 511, 22050, 125, 7600), (9, 8, 8000, 20, 4000)],
)
def test_mel_weights_agree_with_onnxruntime(numbers):
    arrays = *np.int64(numbers[:3]), *np.float32(numbers[3:])
    wanted = run_onnxruntime(*single_op("MelWeightMatrix", *arrays))
    assert_same(run_op("MelWeightMatrix", *arrays), wanted)


def test_bad_operands_are_refused():
    x, one = floats(1, 8, 1), np.int64(1)
    assert_refused("real. or 2 .complex", "DFT", floats(1, 8, 3))
    assert_refused("cannot be transformed", "DFT", x, None, np.int64(-1))
    assert_refused("at least 1", "DFT", x, np.int64(0))
    assert_refused("last size of 1", "DFT", floats(1, 8, 2), onesided=1)
    assert_refused("at least 1", "STFT", x, np.int64(0), floats(4))
    assert_refused("9 samples does not fit a signal of 8", "STFT", x, one, floats(9))
    assert_refused("window", "STFT", x, one, floats(4), np.int64(5))
    with pytest.raises(RunError, match="out of range for 9 frequency bins"):
        run_op("MelWeightMatrix", *np.int64([4, 16, 8000]), *np.float32([0, 8000]))
