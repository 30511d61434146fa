"""Fourier transforms, and the windows and filter banks that go with them."""

from epkit_api.dims import Dim, Shape, at_least, equal, symbol
from epkit_api.graph import DType, Node, dtype_from_onnx
from epkit_api.ops import work
from epkit_api.ops.checks.expectations import batched_shape, expect_scalar
from epkit_api.ops.checks.operands import size_operand
from epkit_api.ops.definition import Moved, define
from epkit_api.ops.site import Site

_FOURIER_WORK = work.terms_per_output(lambda node: 32)  # a fast transform of a common length


@define("DFT", moved=[Moved("axis", 2, since=20)], work=_FOURIER_WORK)
def dft(site: Site) -> Shape:
    shape = batched_shape(site, 0, 2)
    onesided, inverse = site.attributes["onesided"], site.attributes["inverse"]
    if onesided:
        wanted = 2 if inverse else 1
        message = "a one-sided transform needs a last size of {}, but the input has shape {}"
        site.require(equal(shape[-1], wanted), message, wanted, shape)
    _require_real_or_complex(site, shape)
    parts = 1 if onesided and inverse else 2
    expect_scalar(site, 2)
    if site.has(2) and not site.is_known(2):
        return (*site.fresh(len(shape) - 1), parts)
    axis = site.axis(site.ints(2)[0] if site.has(2) else -2, len(shape))
    if axis == len(shape) - 1:
        site.fail("the last axis holds real and imaginary parts, and cannot be transformed")
    if site.has(1):
        length = size_operand(site, 1, least=1)
    else:
        length = 2 * (shape[axis] - 1) if onesided and inverse else shape[axis]
        site.require(at_least(length, 1), "axis {} of the shape {} is too short", axis, shape)
    if onesided and not inverse:
        length = _bins(length) if not site.has(1) or site.is_known(1) else symbol()
    return (*shape[:axis], length, *shape[axis + 1 : -1], parts)


@define("STFT", work=_FOURIER_WORK)
def stft(site: Site) -> Shape:
    # PyTorch exports a real signal without the last axis.
    shape = site.shape(0, 2, 3)
    if len(shape) == 3:
        _require_real_or_complex(site, shape)
    batch, samples = shape[:2]
    step = size_operand(site, 1, least=1)
    length = site.shape(2, 1)[0] if site.has(2) else samples
    if site.has(3):
        given = size_operand(site, 3, least=1)
        if not site.is_known(3) and not site.has(2):
            return (batch, *site.fresh(2), 2)
        if site.is_known(3):
            what = "the lengths of frame and window"
            length = site.same(length, given, what) if site.has(2) else given
    message = "a frame of {} samples does not fit a signal of {}"
    site.require(at_least(length, 1), message, length, samples)
    site.require(at_least(samples, length), message, length, samples)
    frames = (samples - length) // step + 1 if site.is_known(1) else symbol()
    return batch, frames, _bins(length) if site.attributes["onesided"] else length, 2


def _require_real_or_complex(site: Site, shape: Shape) -> None:
    message = "the last size must be 1 (real) or 2 (complex), but the input has shape {}"
    site.require(equal((shape[-1] - 1) * (shape[-1] - 2), 0), message, shape)


def _bins(length: Dim) -> Dim:
    """How much of a real signal's spectrum is not a mirror image of the rest."""
    return length // 2 + 1


def _output_datatype(node: Node) -> list[DType | None]:
    return [dtype_from_onnx(node.attributes["output_datatype"])]


@define("BlackmanWindow", "HammingWindow", "HannWindow", dtypes=_output_datatype)
def window(site: Site) -> Shape:
    return (size_operand(site, 0),)


@define("MelWeightMatrix", dtypes=_output_datatype)
def mel_weight_matrix(site: Site) -> Shape:
    for index in (2, 3, 4):
        expect_scalar(site, index)
    length = size_operand(site, 1)
    return _bins(length) if site.is_known(1) else symbol(), size_operand(site, 0)
