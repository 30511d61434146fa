"""Matrix products with a bias, a residual and an activation, through cuBLASLt.

It stores columns, so it is asked for the transposed product: its A is our b, and its B is our a.
"""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import byref, c_float, c_int, c_longlong, c_size_t, c_uint64, c_void_p
from typing import NamedTuple

from epkit_cuda.nvidia.calls import Linear
from epkit_cuda.nvidia.cublas import CUDA_R_32F, ELEMENTS, compute_type
from epkit_cuda.nvidia.foreign import ONE, ZERO, Foreign, Owned, Prototypes, Resolver, require_int32

PROTOTYPES: Prototypes = {
    "cublasLtCreate": [c_void_p],
    "cublasLtMatmulDescCreate": [c_void_p, c_int, c_int],
    "cublasLtMatmulDescSetAttribute": [c_void_p, c_int, c_void_p, c_size_t],
    "cublasLtMatmulPreferenceCreate": [c_void_p],
    "cublasLtMatmulPreferenceSetAttribute": [c_void_p, c_int, c_void_p, c_size_t],
    "cublasLtMatrixLayoutCreate": [c_void_p, c_int, c_longlong, c_longlong, c_longlong],
    **{
        f"cublasLt{kind}Destroy": [c_void_p]
        for kind in ("MatmulDesc", "MatmulPreference", "MatrixLayout")
    },
    "cublasLtMatmulAlgoGetHeuristic": [*[c_void_p] * 7, c_int, c_void_p, c_void_p],
    "cublasLtMatmulAlgoCheck": [c_void_p] * 8,
    "cublasLtMatmul": [*[c_void_p] * 14, c_size_t, c_void_p],
}

DESC_TRANSA, DESC_TRANSB, DESC_EPILOGUE, DESC_BIAS_POINTER = 3, 4, 7, 8
PREF_MAX_WORKSPACE_BYTES, PREF_REDUCTION_SCHEME_MASK = 1, 3
PREF_MIN_ALIGNMENT_BYTES = 5, 6, 7, 8  # of A, B, C and D
EPILOGUE_DEFAULT, EPILOGUE_RELU, EPILOGUE_BIAS, EPILOGUE_GELU = 1, 2, 4, 32
REDUCTION_SCHEME_COMPUTE_TYPE = 2

_ACTIVATIONS = 0, EPILOGUE_RELU, EPILOGUE_GELU
_BIAS_ALIGNMENT = 16
_ROWS_ALIKE = 16


class Choice(ctypes.Structure):
    """cublasLtMatmulHeuristicResult_t. Its address is also its algorithm's."""

    _fields_ = (
        ("algo", c_uint64 * 8),
        ("workspaceSize", c_size_t),
        ("state", c_int),
        ("wavesCount", c_float),
        ("reserved", c_int * 4),
    )


class Problem(NamedTuple):
    """The descriptors, as the library orders them."""

    operation: Owned
    b: Owned
    a: Owned
    residual: Owned
    c: Owned


class Descriptors:
    """Making them needs no device. A new count of rows needs new ones only for what has rows."""

    def __init__(self, resolve: Resolver) -> None:
        self.library = Foreign(resolve, PROTOTYPES, "cublasLtGetStatusString")
        self.preference = functools.cache(self._preference)
        self._operation = functools.cache(self._new_operation)
        self._layout = functools.lru_cache(4096)(self._new_layout)

    def problem(self, p: Linear[int]) -> Problem:
        """The heuristics read the bias's alignment from its address, and nothing through it."""
        require_int32("cuBLASLt", *p)
        epilogue = _ACTIVATIONS[p.activation] | EPILOGUE_BIAS * p.has_bias or EPILOGUE_DEFAULT
        operation = self._operation(p.tf32, p.a_is_transposed, p.b_is_transposed, epilogue)
        if p.has_bias:
            self._set("Desc", operation, DESC_BIAS_POINTER, c_void_p(_BIAS_ALIGNMENT))
        return Problem(
            operation,
            self._layout(p.element, p.depth, p.columns, p.b_pitch, p.b_is_transposed),
            self._layout(p.element, p.rows, p.depth, p.a_pitch, p.a_is_transposed),
            self._layout(p.element, p.rows, p.columns, p.residual_pitch or p.c_pitch, 0),
            self._layout(p.element, p.rows, p.columns, p.c_pitch, 0),
        )

    def _preference(self, alignment: int, workspace_bytes: int) -> Owned:
        preference = self._create("MatmulPreference")
        self._set("Preference", preference, PREF_MAX_WORKSPACE_BYTES, c_uint64(workspace_bytes))
        # Otherwise the parts of a split sum may be added in 16 bits.
        schemes = c_int(REDUCTION_SCHEME_COMPUTE_TYPE)
        self._set("Preference", preference, PREF_REDUCTION_SCHEME_MASK, schemes)
        for attribute in PREF_MIN_ALIGNMENT_BYTES:
            self._set("Preference", preference, attribute, c_int(alignment))
        return preference

    def _new_operation(self, tf32: int, turns_a: int, turns_b: int, epilogue: int) -> Owned:
        operation = self._create("MatmulDesc", compute_type(tf32), CUDA_R_32F)
        settings = (DESC_TRANSA, turns_b), (DESC_TRANSB, turns_a), (DESC_EPILOGUE, epilogue)
        for attribute, value in settings:
            self._set("Desc", operation, attribute, c_int(value))
        return operation

    def _new_layout(self, element: int, rows: int, columns: int, pitch: int, turned: int) -> Owned:
        sizes = (rows, columns) if turned else (columns, rows)
        return self._create("MatrixLayout", ELEMENTS[element], *sizes, pitch)

    def _create(self, kind: str, *arguments: int) -> Owned:
        return Owned(self.library, f"cublasLt{kind}Create", f"cublasLt{kind}Destroy", *arguments)

    def _set(
        self, kind: str, target: Owned, attribute: int, value: c_int | c_uint64 | c_void_p
    ) -> None:
        function = f"cublasLtMatmul{kind}SetAttribute"
        self.library.call(function, target, attribute, byref(value), ctypes.sizeof(value))


class Prepared(NamedTuple):
    problem: Problem
    choice: Choice
    beta: int


class CublasLt:
    """One handle, for the current context. One thread at a time may use it."""

    def __init__(self, resolve: Resolver, workspace_bytes: int) -> None:
        self._descriptors, self._workspace_bytes = Descriptors(resolve), workspace_bytes
        self._library = self._descriptors.library
        self._handle = self._library.create("cublasLtCreate")
        self._best = functools.lru_cache(4096)(self._ask)
        self._bias = c_void_p()

    def prepare(self, p: Linear[int]) -> Prepared | None:
        """None if the library has no algorithm.

        The heuristics take long, so counts of rows that would fill the same tiles share an answer.
        """
        is_shared = p.rows > _ROWS_ALIKE and not p.a_is_transposed
        whole = p._replace(rows=p.rows + -p.rows % _ROWS_ALIKE) if is_shared else p
        choice, problem = self._best(whole), self._descriptors.problem(p)
        if whole != p and not (choice and self._suits(choice, problem)):
            choice = self._best(p)
        return Prepared(problem, choice, ONE if p.residual_pitch else ZERO) if choice else None

    def multiply(
        self, prepared: Prepared, addresses: Sequence[int], stream: int, workspace: int
    ) -> None:
        """The addresses are a Linear's."""
        (operation, *layouts), choice, beta = prepared
        (b_layout, a_layout, residual_layout, c_layout), call = layouts, self._library.call
        a, b, c, bias, residual = addresses
        if bias:  # the call below copies it, so layers can share the descriptor
            self._bias.value = bias
            call(
                "cublasLtMatmulDescSetAttribute",
                *(operation, DESC_BIAS_POINTER, byref(self._bias), ctypes.sizeof(c_void_p)),
            )
        call(
            "cublasLtMatmul",
            *(self._handle, operation, ONE, b, b_layout, a, a_layout),
            *(beta, residual or c, residual_layout, c, c_layout),
            *(byref(choice), workspace, self._workspace_bytes, stream),
        )

    def _ask(self, p: Linear[int]) -> Choice | None:
        choice, found = Choice(), c_int()
        status = self._library.functions["cublasLtMatmulAlgoGetHeuristic"](
            *(self._handle, *self._descriptors.problem(p)),
            self._descriptors.preference(p.alignment, self._workspace_bytes),
            *(1, byref(choice), byref(found)),
        )
        return choice if found.value and not (status or choice.state) else None

    def _suits(self, choice: Choice, problem: Problem) -> bool:
        needs = Choice()
        check = self._library.functions["cublasLtMatmulAlgoCheck"]
        status = check(self._handle, *problem, byref(choice), byref(needs))
        return not (status or needs.state) and needs.workspaceSize <= self._workspace_bytes
