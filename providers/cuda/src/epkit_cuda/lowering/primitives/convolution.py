"""Convolution: through cuDNN, or as a matrix product with its windows laid out as a matrix."""

from epkit_api.dims import Dim, at_least, is_positive, product
from epkit_api.graph import dtype_to_onnx
from epkit_api.lowering import FLOAT, FLOATS, NO_AXIS, Convolution, View, padded, scalar
from epkit_api.lowering.spelt_out.windows import conv_by_channel, conv_by_pixel
from epkit_api.toolkit.views import channels_last
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.primitives.maps import compute
from epkit_cuda.nvidia import calls


def convolve(builder: Launches, conv: Convolution) -> View:
    x, _, windows, groups = conv
    # Tensor cores want the channels last, and plain float32 arithmetic wants them first.
    is_last = x.dtype != FLOAT or builder.target.tf32
    is_pointwise = all(w._replace(size=1, dilation=1, output=1) == NO_AXIS for w in windows)
    suits_cudnn = x.dtype in FLOATS and len(windows) <= 2 and not (is_pointwise and groups == 1)
    if builder.target.cudnn and suits_cudnn:
        return _with_cudnn(builder, conv, is_last=is_last)
    return conv_by_pixel(builder, conv) if is_last else conv_by_channel(builder, conv)


def _with_cudnn(builder: Launches, conv: Convolution, *, is_last: bool) -> View:
    (x, filters, windows, groups), shape = conv, conv.shape
    zero = scalar(builder, 0, x.dtype)
    if not all(w.before == w.after and at_least(w.before, 0).proved() for w in windows):
        x = padded(builder, x, [(0, 0), (0, 0), *((w.before, w.after) for w in windows)], zero)
        sized = zip(windows, x.shape[2:], strict=True)
        windows = [window._replace(size=size, before=0, after=0) for window, size in sized]
    order = channels_last(x.rank) if is_last else None
    output = builder.new(shape, x.dtype, order)
    rows, columns = [NO_AXIS, *windows][-2:]
    call = calls.Convolution[Dim](
        *(dtype_to_onnx(x.dtype), int(builder.target.tf32), int(is_last), groups),
        *(x.shape[0], x.shape[1], rows.size, columns.size),
        *(shape[1], rows.kernel, columns.kernel, rows.before, columns.before),
        *(rows.stride, columns.stride, rows.dilation, columns.dilation),
        *(rows.output, columns.output),
    )
    tensors = builder.aligned(x, order), builder.aligned(filters, order), output
    builder.call_library("convolution", is_positive(x.size * output.size), [*call, *tensors])
    pixels = product(x.shape[2:])
    if not at_least(pixels, 1).proved():  # cuDNN takes no empty input, though it may be padded
        compute(builder, zero, output, 1 - is_positive(pixels))
    return output
