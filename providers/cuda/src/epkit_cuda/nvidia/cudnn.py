"""Convolutions through cuDNN's classic API."""

import ctypes
import functools
import math
from ctypes import c_float, c_int, c_size_t, c_void_p
from typing import NamedTuple

from epkit_api import ProviderError
from epkit_api.graph import ElementType, dtype_from_onnx
from epkit_cuda.nvidia.calls import Convolution
from epkit_cuda.nvidia.foreign import ONE, ZERO, Foreign, Owned, Prototypes, Resolver, require_int32

PROTOTYPES: Prototypes = {
    "cudnnCreate": [c_void_p],
    "cudnnSetStream": [c_void_p, c_void_p],
    **{
        f"cudnn{verb}{kind}Descriptor": [c_void_p]
        for verb in ("Create", "Destroy")
        for kind in ("Tensor", "Filter", "Convolution")
    },
    "cudnnSetTensor4dDescriptor": [c_void_p, *[c_int] * 6],
    "cudnnSetFilter4dDescriptor": [c_void_p, *[c_int] * 6],
    "cudnnSetConvolution2dDescriptor": [c_void_p, *[c_int] * 8],
    "cudnnSetConvolutionGroupCount": [c_void_p, c_int],
    "cudnnSetConvolutionMathType": [c_void_p, c_int],
    "cudnnGetConvolutionForwardAlgorithm_v7": [*[c_void_p] * 5, c_int, c_void_p, c_void_p],
    "cudnnGetConvolutionForwardWorkspaceSize": [*[c_void_p] * 5, c_int, c_void_p],
    "cudnnConvolutionForward": [*[c_void_p] * 7, c_int, c_void_p, c_size_t, *[c_void_p] * 3],
}

CUDNN_DATA_FLOAT, CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16 = 0, 2, 9
CUDNN_TENSOR_NCHW, CUDNN_TENSOR_NHWC = 0, 1
CUDNN_DEFAULT_MATH, CUDNN_TENSOR_OP_MATH, CUDNN_FMA_MATH = 0, 1, 3
CUDNN_CROSS_CORRELATION = 1
CUDNN_CONVOLUTION_FWD_ALGO_COUNT = 8

ELEMENTS: dict[int, int] = {
    ElementType.FLOAT: CUDNN_DATA_FLOAT,
    ElementType.FLOAT16: CUDNN_DATA_HALF,
    ElementType.BFLOAT16: CUDNN_DATA_BFLOAT16,
}

MOST_ELEMENTS = 2**31 - 1
_MOST_WORKSPACE = 2**30
_ALIGNMENT = 16
_CURE = "Set the option use_cudnn=0"
# IMPLICIT_GEMM, IMPLICIT_PRECOMP_GEMM, GEMM and DIRECT. The FFT and Winograd forms mix the pixels
# of a tile, so a NaN or a huge value would reach outputs whose windows do not hold it.
_WINDOW_BY_WINDOW = range(4)


class Candidate(ctypes.Structure):
    """cudnnConvolutionFwdAlgoPerf_t."""

    _fields_ = (
        ("algo", c_int),
        ("status", c_int),
        ("time", c_float),
        ("memory", c_size_t),
        ("determinism", c_int),
        ("mathType", c_int),
        ("reserved", c_int * 3),
    )


class Descriptors:
    """Making them needs no device."""

    def __init__(self, library: Foreign, c: Convolution[int]) -> None:
        require_int32("cuDNN", *c)
        self.input, self.filters, self.convolution, self.output = (
            Owned(library, f"cudnnCreate{kind}Descriptor", f"cudnnDestroy{kind}Descriptor")
            for kind in ("Tensor", "Filter", "Convolution", "Tensor")
        )
        element = ELEMENTS[c.element]
        layout = CUDNN_TENSOR_NHWC if c.channels_last else CUDNN_TENSOR_NCHW
        for tensor, *sizes in (
            (self.input, c.images, c.channels, c.height, c.width),
            (self.output, c.images, c.filters, c.output_height, c.output_width),
        ):
            library.call("cudnnSetTensor4dDescriptor", tensor, layout, element, *sizes)
        filters = c.filters, c.channels // c.groups, c.kernel_height, c.kernel_width
        library.call("cudnnSetFilter4dDescriptor", self.filters, element, layout, *filters)
        library.call(
            "cudnnSetConvolution2dDescriptor",
            *(self.convolution, c.pad_height, c.pad_width, c.stride_height, c.stride_width),
            *(c.dilation_height, c.dilation_width, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
        )
        library.call("cudnnSetConvolutionGroupCount", self.convolution, c.groups)
        library.call("cudnnSetConvolutionMathType", self.convolution, _math_type(c))


def _math_type(c: Convolution[int]) -> int:
    """For float32, cuDNN's default allows TF32."""
    if c.element != ElementType.FLOAT:
        return CUDNN_TENSOR_OP_MATH
    return CUDNN_DEFAULT_MATH if c.tf32 else CUDNN_FMA_MATH


class Piece(NamedTuple):
    """The call for some of the images. Its offsets are in bytes."""

    descriptors: Descriptors
    algorithm: int
    workspace_bytes: int
    input_offset: int
    output_offset: int


class Prepared(NamedTuple):
    pieces: list[Piece]
    workspace_bytes: int


def bind(resolve: Resolver) -> Foreign:
    return Foreign(resolve, PROTOTYPES, "cudnnGetErrorString")


class Cudnn:
    """One handle, for the current context. One thread at a time may use it."""

    def __init__(self, resolve: Resolver) -> None:
        self._library = bind(resolve)
        self._handle = self._library.create("cudnnCreate")
        self.prepare = functools.lru_cache(1024)(self._prepare)

    def use(self, stream: int) -> None:
        self._library.call("cudnnSetStream", self._handle, stream)

    def convolve(self, prepared: Prepared, x: int, filters: int, y: int, workspace: int) -> None:
        for d, algorithm, nbytes, x_offset, y_offset in prepared.pieces:
            self._library.call(
                "cudnnConvolutionForward",
                *(self._handle, ONE, d.input, x + x_offset, d.filters, filters, d.convolution),
                *(algorithm, workspace, nbytes, ZERO, d.output, y + y_offset),
            )

    def _prepare(self, c: Convolution[int]) -> Prepared:
        """A batch that is too large for cuDNN is split, at images that start aligned."""
        sizes = c.channels * c.height * c.width, c.filters * c.output_height * c.output_width
        x_bytes, y_bytes = (size * dtype_from_onnx(c.element).itemsize for size in sizes)
        most = MOST_ELEMENTS // max(sizes)
        if most < c.images:
            most -= most % (_ALIGNMENT // math.gcd(_ALIGNMENT, x_bytes, y_bytes))
        if not most:
            raise ProviderError(f"the images of {c} are too large for cuDNN. {_CURE}")
        pieces = []
        for first in range(0, c.images, most):
            chosen = self._choose(c._replace(images=min(most, c.images - first)))
            pieces.append(Piece(*chosen, first * x_bytes, first * y_bytes))
        return Prepared(pieces, max(piece.workspace_bytes for piece in pieces))

    def _choose(self, call: Convolution[int]) -> tuple[Descriptors, int, int]:
        """The first algorithm in cuDNN's ranking that we allow, and the bytes of its workspace."""
        d = Descriptors(self._library, call)
        problem = self._handle, d.input, d.filters, d.convolution, d.output
        # An algorithm may be listed twice: with tensor cores, and without.
        ranking, count = (Candidate * (2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT))(), c_int()
        self._library.call(
            "cudnnGetConvolutionForwardAlgorithm_v7",
            *(*problem, len(ranking), ctypes.byref(count), ranking),
        )
        measure, nbytes = (
            self._library.functions["cudnnGetConvolutionForwardWorkspaceSize"],
            c_size_t(),
        )
        for candidate in ranking[: count.value]:
            if candidate.algo not in _WINDOW_BY_WINDOW:
                continue
            fails = candidate.status or measure(*problem, candidate.algo, ctypes.byref(nbytes))
            if not fails and nbytes.value <= _MOST_WORKSPACE:
                return d, candidate.algo, nbytes.value
        raise ProviderError(f"cuDNN has no algorithm for {call}. {_CURE}")
