"""Matrix products through cuBLAS."""

from ctypes import c_int, c_longlong, c_size_t, c_void_p

from epkit_api.graph import ElementType
from epkit_cuda.nvidia.calls import Gemm
from epkit_cuda.nvidia.foreign import ONE, ZERO, CType, Foreign, Prototypes, Resolver, require_int32

_MATRICES: list[CType] = [c_void_p, c_int, c_int, c_longlong]  # address, type, pitch, stride
PROTOTYPES: Prototypes = {
    "cublasCreate_v2": [c_void_p],
    "cublasSetMathMode": [c_void_p, c_int],
    "cublasSetStream_v2": [c_void_p, c_void_p],
    "cublasSetWorkspace_v2": [c_void_p, c_void_p, c_size_t],
    "cublasGemmStridedBatchedEx": [
        *(c_void_p, c_int, c_int, c_int, c_int, c_int),
        *(c_void_p, *_MATRICES, *_MATRICES, c_void_p, *_MATRICES),
        *(c_int, c_int, c_int),
    ],
}

CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF = 0, 2, 14
CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32 = 68, 77
CUBLAS_GEMM_DEFAULT = -1
CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16

ELEMENTS: dict[int, int] = {
    ElementType.FLOAT: CUDA_R_32F,
    ElementType.FLOAT16: CUDA_R_16F,
    ElementType.BFLOAT16: CUDA_R_16BF,
}


def compute_type(tf32: int) -> int:
    return CUBLAS_COMPUTE_32F_FAST_TF32 if tf32 else CUBLAS_COMPUTE_32F


def workspace_bytes(capability: int) -> int:
    """What NVIDIA advises."""
    return (32 if capability >= 90 else 4) * 2**20


class Cublas:
    """One handle, for the current context. One thread at a time may use it."""

    def __init__(self, resolve: Resolver) -> None:
        self._library = Foreign(resolve, PROTOTYPES, "cublasGetStatusString")
        self._handle = self._library.create("cublasCreate_v2")
        # Otherwise the parts of a split sum may be added in 16 bits.
        mode = CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION
        self._library.call("cublasSetMathMode", self._handle, mode)

    def use(self, stream: int, workspace: int, nbytes: int) -> None:
        # In this order, since setting the stream resets the workspace.
        self._library.call("cublasSetStream_v2", self._handle, stream)
        self._library.call("cublasSetWorkspace_v2", self._handle, workspace, nbytes)

    def multiply(self, g: Gemm[int]) -> None:
        """cuBLAS stores columns, so it is asked for the transposed product: b' @ a'."""
        require_int32(
            "cuBLAS", g.batches, g.rows, g.columns, g.depth, g.a_pitch, g.b_pitch, g.c_pitch
        )
        element = ELEMENTS[g.element]
        self._library.call(
            "cublasGemmStridedBatchedEx",
            *(self._handle, g.b_is_transposed, g.a_is_transposed, g.columns, g.rows, g.depth),
            ONE,
            *(g.b, element, g.b_pitch, g.b_stride),
            *(g.a, element, g.a_pitch, g.a_stride),
            ZERO,
            *(g.c, element, g.c_pitch, g.c_stride),
            g.batches,
            compute_type(g.tf32),
            CUBLAS_GEMM_DEFAULT,
        )
