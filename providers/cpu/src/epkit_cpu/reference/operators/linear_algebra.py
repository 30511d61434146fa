"""Matrix products and determinants."""

import itertools
import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops.semantics.einsum_equation import parse_equation
from epkit_api.toolkit.blas import call_blas
from epkit_cpu.reference.common import products
from epkit_cpu.reference.common.products import blas_product
from epkit_cpu.reference.registry import implements


@implements("MatMul", widen=True)
def matmul(node: Node, a: Array, b: Array) -> Array:
    return products.matmul(a, b)


@implements("Gemm", widen=True)
def gemm(node: Node, a: Array, b: Array, c: Array | None = None) -> Array:
    if node.attributes["transA"] and a.ndim > 1:
        a = a.swapaxes(-1, -2)
    product = products.matmul(a, b.T if node.attributes["transB"] else b)
    result = _scaled(product, node.attributes["alpha"])
    if c is not None:
        np.broadcast_to(c, product.shape)  # it must fit, even where beta leaves it out
    if c is not None and node.attributes["beta"]:
        result = result + _scaled(c, node.attributes["beta"])
    return result.astype(a.dtype, copy=False)


def _scaled(x: Array, factor: float) -> Array:
    """Integers stay exact under a whole factor. Any other makes them float64."""
    if factor == 1:
        return x
    if x.dtype.kind != "f" and float(factor).is_integer():
        wrapped: Array = np.array(int(factor) % 2**64, np.uint64).astype(x.dtype)
        return x * wrapped
    return x * (x.dtype.type(factor) if x.dtype.kind == "f" else factor)


@implements("GroupedMatMul")
def grouped_matmul(
    node: Node, x: Array, weights: Array, indices: Array, bias: Array | None = None
) -> Array:
    """One product for each group in use. Only those groups' weights are read or widened."""
    if node.attributes["transB"]:
        weights = weights.swapaxes(1, 2)
    chosen = indices.ravel()
    invalid = chosen[(chosen < 0) | (chosen >= len(weights))]
    if invalid.size:
        raise IndexError(f"the group index {invalid[0]} is out of range for {len(weights)} groups")
    wide = np.promote_types(x.dtype, np.float32)
    result = np.empty((chosen.size, weights.shape[2]), x.dtype)
    order = chosen.argsort(kind="stable")
    groups, starts = np.unique(chosen[order], return_index=True)
    for group, places in zip(groups, np.split(order, starts)[1:], strict=True):
        rows = x[places // indices.shape[1]].astype(wide, copy=False)
        product = blas_product(rows, weights[group].astype(wide, copy=False))
        result[places] = product if bias is None else product + bias[group].astype(wide)
    return result.reshape(*indices.shape, weights.shape[2])


@implements("Det", widen=True)
def det(node: Node, x: Array) -> Array:
    return np.asarray(call_blas(np.linalg.det, x))


class _Operand(NamedTuple):
    """An array with distinct labels, and no axis of size 1: a missing label broadcasts."""

    array: Array
    labels: list[str]

    def summed_to(self, kept: Collection[str]) -> "_Operand":
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in kept)
        if not axes:
            return self
        dtype = self.array.dtype
        sums = np.asarray(self.array.sum(axes, np.float64 if dtype.kind == "f" else dtype))
        return _Operand(sums.astype(dtype), [label for label in self.labels if label in kept])

    def grouped(self, *groups: list[str]) -> Array:
        """The array with one axis for each group of labels."""
        axes = [[self.labels.index(label) for label in group] for group in groups]
        sizes = [math.prod(self.array.shape[axis] for axis in group) for group in axes]
        return self.array.transpose(list(itertools.chain(*axes))).reshape(sizes)


@implements("Einsum", widen=True)
def einsum(node: Node, *arrays: Array) -> Array:
    """Multiplies two operands at a time, always the pair with the smallest result."""
    terms, output = parse_equation(node.attributes["equation"], [x.ndim for x in arrays])
    operands = [_operand(x, list(term)) for x, term in zip(arrays, terms, strict=True)]
    sizes: dict[str, int] = {}
    for array, labels in operands:
        for label, size in zip(labels, array.shape, strict=True):
            if sizes.setdefault(label, size) != size:
                raise ValueError(f"the label '{label}' has the sizes {sizes[label]} and {size}")

    def surviving(pair: tuple[int, int]) -> set[str]:
        others = [operand.labels for index, operand in enumerate(operands) if index not in pair]
        return {label for i in pair for label in operands[i].labels} & set(output).union(*others)

    while len(operands) > 1:
        pairs = itertools.combinations(range(len(operands)), 2)
        pair = min(pairs, key=lambda pair: math.prod(sizes[label] for label in surviving(pair)))
        operands[pair[0]] = _contract(operands[pair[0]], operands[pair[1]], surviving(pair), sizes)
        del operands[pair[1]]
    return operands[0].summed_to(output).grouped(*([a] if a in sizes else [] for a in output))


def _operand(x: Array, labels: list[str]) -> _Operand:
    while repeated := [label for label in labels if labels.count(label) > 1]:
        label = repeated[0]
        first = labels.index(label)
        second = labels.index(label, first + 1)
        if x.shape[first] != x.shape[second]:
            raise ValueError(f"the diagonal '{label}' is not square in the shape {list(x.shape)}")
        x = x.diagonal(0, first, second)
        labels = [*labels[:first], *labels[first + 1 : second], *labels[second + 1 :], label]
    return _Operand(x.squeeze(), [a for a, size in zip(labels, x.shape, strict=True) if size != 1])


def _contract(a: _Operand, b: _Operand, kept: set[str], sizes: Mapping[str, int]) -> _Operand:
    a, b = a.summed_to(kept.union(b.labels)), b.summed_to(kept.union(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in kept]
    inner = [label for label in a.labels if label not in kept]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    left, right = a.grouped(batch, rows, inner), b.grouped(batch, inner, columns)
    product = products.matmul(left, right) if inner else left * right
    labels = batch + rows + columns
    return _Operand(product.reshape([sizes[label] for label in labels]), labels)
