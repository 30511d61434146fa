"""Fourier transforms, and the windows and filter banks that go with them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from epkit_api.graph import Array, DType, Node, dtype_from_onnx
from epkit_cpu.reference.common.arguments import axis_from_front, scalar, size
from epkit_cpu.reference.common.products import blas_product
from epkit_cpu.reference.registry import implements


@implements("DFT", widen=True)
def dft(node: Node, x: Array, length: Array | None = None, axis: Array | None = None) -> Array:
    along = axis_from_front(-2 if axis is None else int(scalar(axis, "the axis")), x.ndim)
    if along == x.ndim - 1:
        raise ValueError("the last axis holds real and imaginary parts, and cannot be transformed")
    points = None if length is None else size(length, "the length", least=1)
    onesided, inverse = node.attributes["onesided"], node.attributes["inverse"]
    if onesided and x.shape[-1] != (wanted := 2 if inverse else 1):
        raise ValueError(f"a one-sided transform needs a last size of {wanted}, got {x.shape[-1]}")
    numbers = _numbers(x)
    if not x.shape[along] and points:
        # numpy's inverse real transform leaves the result of an empty spectrum uninitialized.
        numbers = np.zeros((*x.shape[:along], 1, *x.shape[along + 1 : -1]), numbers.dtype)
    if onesided:
        transform = np.fft.irfft if inverse else np.fft.rfft
        return _parts(transform(numbers, points, along), x.dtype)
    return _parts((np.fft.ifft if inverse else np.fft.fft)(numbers, points, along), x.dtype)


@implements("STFT", widen=True)
def stft(
    node: Node, x: Array, step: Array, window: Array | None = None, length: Array | None = None
) -> Array:
    signal = x if x.ndim == 2 else _numbers(x)
    samples = signal.shape[1]
    points = samples if window is None else len(window)
    if length is not None:
        points = size(length, "the frame length")
    if window is not None and window.shape != (points,):
        shape = list(window.shape)
        raise ValueError(f"the window has shape {shape}, but the frame length is {points}")
    if not 1 <= points <= samples:
        raise ValueError(f"a frame of {points} samples does not fit a signal of {samples}")
    # In float32, the faint bins of a steady signal often cancel to exactly 0. Exporters spell a
    # phase as Atan(imaginary / real), which would then be NaN.
    signal = signal.astype(np.result_type(signal.dtype, np.float64))
    frames = sliding_window_view(signal, points, 1)[:, :: size(step, "the frame step", least=1)]
    if window is not None:
        frames = frames * window
    if not node.attributes["onesided"]:
        return _parts(np.fft.fft(frames), x.dtype)
    if np.iscomplexobj(frames):
        return _parts(np.fft.fft(frames)[..., : points // 2 + 1], x.dtype)
    return _parts(np.fft.rfft(frames), x.dtype)


def _numbers(x: Array) -> Array:
    """The real or complex numbers whose parts lie along the last axis."""
    if x.shape[-1] not in (1, 2):
        raise ValueError(f"the last size must be 1 (real) or 2 (complex), but is {x.shape[-1]}")
    if x.shape[-1] == 2:
        x = np.ascontiguousarray(x).view(np.result_type(x.dtype, np.complex64))
    return x[..., 0]


def _parts(numbers: Array, dtype: DType) -> Array:
    parts = [numbers.real, numbers.imag] if np.iscomplexobj(numbers) else [numbers]
    return np.stack(parts, -1, dtype=dtype)


@implements("BlackmanWindow", "HammingWindow", "HannWindow")
def cosine_window(node: Node, length: Array) -> Array:
    points = size(length, "the size")
    period = points if node.attributes["periodic"] else points - 1
    # A symmetric window of one point is its own centre.
    angles = np.arange(points) * (2 * np.pi / period) if period else np.full(points, np.pi)
    weights = np.array(_cosine_weights(node))
    window = blas_product(np.cos(np.outer(angles, np.arange(len(weights)))), weights)
    dtype = dtype_from_onnx(node.attributes["output_datatype"])
    # An integer type must not truncate a peak that falls short of 1 by a rounding error.
    return np.asarray(window.round(6) if dtype.kind in "iu" else window).astype(dtype)


def _cosine_weights(node: Node) -> tuple[float, ...]:
    """The weights of cos(0), cos(x) and so on."""
    if node.op_type == "BlackmanWindow":
        return 0.42, -0.5, 0.08
    if node.op_type == "HannWindow":
        return 0.5, -0.5
    if node.version < 29:
        return 25 / 46, -21 / 46
    return node.attributes["alpha"], -node.attributes["beta"]


@implements("MelWeightMatrix")
def mel_weight_matrix(
    node: Node, bands: Array, length: Array, rate: Array, lower: Array, upper: Array
) -> Array:
    count, points = size(bands, "the number of mel bins"), size(length, "the DFT length")
    bins, bins_per_hertz = points // 2 + 1, (points + 1) / size(rate, "the sample rate", least=1)
    low, high = float(scalar(lower, "the lower edge")), float(scalar(upper, "the upper edge"))
    if not (0 <= low <= high and high * bins_per_hertz < bins + 1):
        raise ValueError(
            f"the edges {low} and {high} Hz are out of range for {bins} frequency bins"
        )
    # Even steps in mel are even ratios of 700 + f. As ONNX defines it, they stop one short of the
    # upper edge, and each corner of a triangle is moved down to a whole bin.
    growth = ((700 + high) / (700 + low)) ** (np.arange(count + 2) / (count + 2))
    corners = np.floor((low * growth + 700 * (growth - 1)) * (points + 1) / rate.item())
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    at = np.arange(bins)[:, None]
    slopes = np.where(at < peak, (at - left) / (peak - left), (right - at) / (right - peak))
    weights = np.where(at == peak, 1, np.maximum(slopes, 0))
    return weights.astype(dtype_from_onnx(node.attributes["output_datatype"]))
