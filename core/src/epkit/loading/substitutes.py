"""Operators that ONNX withdrew or never had, spelled in standard ones, which every provider knows.

A spelling's signature is its operator's schema: inputs by position, then attributes by keyword.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from epkit.loading.names import NodeNames, shortened
from epkit_api.errors import InvalidModel, Unsupported
from epkit_api.graph import Array, ElementType, Node, Value
from epkit_api.ops import as_written
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.toolkit.custom_operators import custom_operator_for

_END = np.iinfo(np.int64).max


class _Speller:
    """Collects the nodes that stand for one."""

    def __init__(self, node: Node, opset: int, names: NodeNames) -> None:
        self.node, self.opset, self._names = node, opset, names
        self.nodes: list[Node] = []
        self.outputs = node.outputs
        """What the last node writes."""

    def add(
        self, op_type: str, *inputs: Value | Array | None, since: int = 1, **attributes: Any
    ) -> Value:
        """A node of the model's own opset, unless that is older than `since`."""
        name = self._names.derived(f"{shortened(self.node.name)}/{op_type}")
        values = tuple(Value.of(name, v) if isinstance(v, np.ndarray) else v for v in inputs)
        version, sources = max(self.opset, since), self.node.sources
        node = Node(op_type, values, (Value(name),), attributes, "", version, name, sources)
        self.nodes.append(as_written(node))
        return node.output

    def like(self, x: Value, numbers: object) -> Value:
        """A constant of the type of `x`, which is not known yet. The cast folds away."""
        return self.add("CastLike", np.array(numbers, np.float32), x, since=15)

    def scaled(self, x: Value, factor: float) -> Value:
        return self.add("Mul", x, self.like(x, factor))

    def reshaped(self, x: Value, *shape: int) -> Value:
        return self.add("Reshape", x, _ints(*shape))

    def as_indices(self, x: Value) -> Value:
        return self.add("Cast", x, to=ElementType.INT64)


_Spelling: TypeAlias = Callable[..., object]


def spelled_out(node: Node, opset: int, names: NodeNames) -> list[Node]:
    """Nodes as a model of the default domain's `opset` would write them, or else the node."""
    spelling = SPELLINGS.get((node.domain, node.op_type))
    if spelling is None or custom_operator_for(node.domain, node.op_type):
        return [node]
    speller = _Speller(node, opset, names)
    try:
        _check_signature(spelling, node)
        spelling(speller, *node.inputs, **node.attributes)
    except (TypeError, ValueError) as error:
        raise InvalidModel(f"{node}: its inputs and attributes do not fit: {error}") from error
    *first, last = speller.nodes
    return [*first, replace(last, name=node.name, outputs=speller.outputs)]


def _check_signature(spelling: _Spelling, node: Node) -> None:
    signature = inspect.signature(spelling)
    given = signature.bind(node, *node.inputs, **node.attributes).arguments
    for name, value in given.items():
        if value is None and signature.parameters[name].default is not None:
            raise TypeError(f"the input '{name}' is missing")


def _ints(*numbers: int) -> Array:
    return np.array(numbers, np.int64)


def _affine(s: _Speller, x: Value, /, *, alpha: float = 1, beta: float = 0) -> None:
    s.add("Add", s.scaled(x, alpha), s.like(x, beta))


def _scale(s: _Speller, x: Value, /, *, scale: float = 1) -> None:
    s.scaled(x, scale)


def _image_scaler(
    s: _Speller, x: Value, /, *, scale: float = 1, bias: Sequence[float] = ()
) -> None:
    s.add("Add", s.scaled(x, scale), s.like(x, np.reshape(bias or 0, (-1, 1, 1))))


def _scaled_tanh(s: _Speller, x: Value, /, *, alpha: float, beta: float) -> None:
    s.scaled(s.add("Tanh", s.scaled(x, beta)), alpha)


def _parametric_softplus(s: _Speller, x: Value, /, *, alpha: float, beta: float) -> None:
    s.scaled(s.add("Softplus", s.scaled(x, beta)), alpha)


def _crop(s: _Speller, x: Value, /, *, border: Sequence[int], scale: Sequence[int] = ()) -> None:
    if len(border) != 4 or len(scale) not in (0, 2) or min(*border, *scale) < 0:
        raise ValueError("border must be 4 sizes, and scale 2 or none")
    left, top, right, bottom = border
    ends = (top + scale[0], left + scale[1]) if scale else (-bottom or _END, -right or _END)
    cropped = s.add("Slice", x, _ints(top, left), _ints(*ends), _ints(2, 3))
    if scale:  # Slice would shorten a crop that does not fit, and this refuses it
        s.reshaped(cropped, 0, 0, *scale)


def _dynamic_slice(
    s: _Speller, x: Value, starts: Value, ends: Value, axes: Value | None = None, /
) -> None:
    s.add("Slice", x, starts, ends, axes, since=10)


def _mean_variance_normalization(
    s: _Speller,
    x: Value,
    /,
    *,
    across_channels: int = 0,
    normalize_variance: int = 1,
    axes: Sequence[int] = (0, 2, 3),
) -> None:
    axes = (0, 1, 2, 3) if across_channels else axes
    if normalize_variance:
        s.add("MeanVarianceNormalization", x, axes=axes, since=9)
    else:
        s.add("Sub", x, s.add("ReduceMean", x, _ints(*axes)))


def _copy(s: _Speller, x: Value, /) -> None:
    s.add("Identity", x)


def _distances(s: _Speller, a: Value, b: Value, /, *, metric: str = "sqeuclidean") -> None:
    if metric not in ("euclidean", "sqeuclidean"):
        raise Unsupported(f"{s.node}: the metric {metric!r} is not implemented")
    of_a, of_b = (s.add("ReduceSumSquare", rows, _ints(1)) for rows in (a, b))
    partial = s.add("Gemm", a, b, of_a, alpha=-2.0, transB=1)
    # Rounding can take the square of a short distance below 0.
    squares = s.add("Relu", s.add("Add", partial, s.add("Transpose", of_b)))
    if metric == "euclidean":
        s.add("Sqrt", squares)


def _conv_transpose(
    s: _Speller,
    x: Value,
    weights: Value,
    pads: Value | None = None,
    bias: Value | None = None,
    /,
    **attributes: Any,
) -> None:
    full = s.add("ConvTranspose", x, weights, bias, **attributes)
    if pads is not None and attributes.get("auto_pad", "NOTSET") == "NOTSET":
        for_all_axes = s.add("Pad", s.reshaped(pads, 2, -1), _ints(0, 2, 0, 0), since=11)
        s.add("Pad", full, s.add("Neg", s.reshaped(for_all_axes, -1)), since=11)


def _expand_dims(s: _Speller, x: Value, axis: Value, /) -> None:
    s.add("Unsqueeze", x, s.reshaped(s.as_indices(axis), 1), since=13)


def _gather_nd(s: _Speller, x: Value, indices: Value, /) -> None:
    s.add("GatherND", x, s.as_indices(indices), since=11)


def _grid_sample(
    s: _Speller,
    x: Value,
    grid: Value,
    /,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> None:
    mode = str.removeprefix(mode, "bi") if s.opset >= 20 else mode
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    s.add("GridSample", x, grid, since=16, **options)


def _matmul_of_shorts(s: _Speller, a: Value, b: Value, /) -> None:
    s.add("MatMul", *(s.add("Cast", x, to=ElementType.INT32) for x in (a, b)), since=9)


def _pad(
    s: _Speller, x: Value, pads: Value, value: Value | None = None, /, *, mode: str = "constant"
) -> None:
    s.add("Pad", x, s.reshaped(pads, -1), value and s.reshaped(value), mode=mode, since=11)


def _range(s: _Speller, start: Value, limit: Value, delta: Value | None = None, /) -> None:
    s.add("Range", *map(s.reshaped, (start, limit, delta or s.like(start, 1))), since=11)


def _trilu(s: _Speller, x: Value, k: Value | None = None, /, *, upper: int = 1) -> None:
    s.add("Trilu", x, k and s.reshaped(k), upper=upper, since=14)


def _unique(s: _Speller, x: Value, /) -> None:
    s.add("Unique", x, sorted=0, since=11)
    s.outputs = (*s.outputs[:1], None, *s.outputs[1:])  # it has no use for first occurrences


SPELLINGS: dict[tuple[str, str], _Spelling] = {
    ("", "Affine"): _affine,
    ("", "Crop"): _crop,
    ("", "DynamicSlice"): _dynamic_slice,
    ("", "ImageScaler"): _image_scaler,
    ("", "MeanVarianceNormalization"): _mean_variance_normalization,
    ("", "MemcpyFromHost"): _copy,
    ("", "MemcpyToHost"): _copy,
    ("", "ParametricSoftplus"): _parametric_softplus,
    ("", "Scale"): _scale,
    ("", "ScaledTanh"): _scaled_tanh,
    (MICROSOFT, "CDist"): _distances,
    (MICROSOFT, "ConvTransposeWithDynamicPads"): _conv_transpose,
    (MICROSOFT, "ExpandDims"): _expand_dims,
    (MICROSOFT, "GatherND"): _gather_nd,
    (MICROSOFT, "GridSample"): _grid_sample,
    (MICROSOFT, "MatMulInteger16"): _matmul_of_shorts,
    (MICROSOFT, "Pad"): _pad,
    (MICROSOFT, "Range"): _range,
    (MICROSOFT, "Trilu"): _trilu,
    (MICROSOFT, "Unique"): _unique,
}
"""Each applies at the opsets in which ONNX has no schema of that name."""
