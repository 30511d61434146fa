"""The registry of plain numpy implementations, and the one way to call them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from epkit_api import EpkitError, RunError, Unsupported
from epkit_api.graph import Node
from epkit_api.ops import OperatorTable, Trait, definition_of, has_trait
from epkit_api.toolkit.blas import apply_thread_limit
from epkit_api.toolkit.custom_operators import custom_operator_for
from epkit_api.toolkit.support import out_of_memory
from epkit_cpu.reference import operators
from epkit_cpu.reference.common.arguments import is_half

Kernel: TypeAlias = Callable[..., Any]
"""Takes the node, then its inputs, then its captures. Returns a tuple if it has several outputs.

It never changes an input, but may return a view of one.
"""

AnyKernel = TypeVar("AnyKernel", bound=Kernel)


class _Entry(NamedTuple):
    kernel: Kernel
    widen: bool


_kernels = OperatorTable[_Entry](operators.__name__, **operators.FAMILIES)


def implements(
    *op_types: str, domain: str = "", widen: bool = False
) -> Callable[[AnyKernel], AnyKernel]:
    """Register the decorated function for all versions of these operators.

    With `widen`, 16-bit float inputs arrive as float32. If the first input was one, float32
    results are rounded to its type.
    """

    def register(kernel: AnyKernel) -> AnyKernel:
        _kernels(*op_types, domain=domain)(_Entry(kernel, widen))
        return kernel

    return register


def is_implemented(domain: str, op_type: str) -> bool:
    if not domain and _kernels.lists(op_type) and definition_of(domain, op_type):
        return True  # without importing its family, since most nodes never run in numpy
    return _entry(domain, op_type) is not None or custom_operator_for(domain, op_type) is not None


def evaluate(node: Node, inputs: Sequence[Any]) -> list[Any]:
    """One result for each entry of `node.outputs`."""
    entry = _entry(node.domain, node.op_type)
    if entry is None:
        if custom := custom_operator_for(node.domain, node.op_type):
            apply_thread_limit()  # there is no telling what the user's function calls
            return custom.run(node, inputs)
        raise Unsupported(f"{node}: the CPU provider has no such operator")
    try:
        with np.errstate(all="ignore"):
            call = partial(_widened, entry.kernel) if entry.widen else entry.kernel
            if all(map(_is_scalar, inputs)) and has_trait(node, Trait.ELEMENTWISE):
                results = _as_vectors(call, node, inputs)
            else:
                results = call(node, *inputs)
    except EpkitError:
        raise
    except MemoryError as error:
        raise out_of_memory(error, str(node)) from error
    except Exception as error:
        raise RunError(f"{node}: {error}") from error
    outputs = [np.asarray(r) if isinstance(r, np.generic) else r for r in _as_tuple(results)]
    return (outputs + [None] * len(node.outputs))[: len(node.outputs)]


def _entry(domain: str, op_type: str) -> _Entry | None:
    entries = _kernels.of(domain, op_type)
    return entries[-1] if entries else None


def _is_scalar(item: object) -> bool:
    return item is None or (isinstance(item, np.ndarray) and not item.ndim)


def _as_vectors(kernel: Kernel, node: Node, inputs: Sequence[Any]) -> Any:
    """numpy 1 widens an array of rank 0 that meets a Python number, but no other array."""
    results = kernel(node, *(None if item is None else item.reshape(1) for item in inputs))
    return tuple(None if result is None else result.reshape(()) for result in _as_tuple(results))


def _widened(kernel: Kernel, node: Node, *inputs: Any) -> Any:
    wide = [item.astype(np.float32) if is_half(item) else item for item in inputs]
    results = kernel(node, *wide)
    if not is_half(inputs[0]):
        return results
    return tuple(
        result.astype(inputs[0].dtype)
        if result is not None and result.dtype == np.float32
        else result
        for result in _as_tuple(results)
    )


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)
