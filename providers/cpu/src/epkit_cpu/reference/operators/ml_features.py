"""The operators of ai.onnx.ml that select, scale and encode the features of a tensor."""

import math

import numpy as np

from epkit_api.graph import Array, DType, Node
from epkit_api.ops.ml import DOMAIN
from epkit_api.ops.ml.features import NORMS, read_categories, read_imputed_values, read_translation
from epkit_api.ops.semantics.tables import FLOAT, choice, table
from epkit_cpu.reference.common.lookup import Lookup
from epkit_cpu.reference.common.prepared import prepared, prepared_by_dtype
from epkit_cpu.reference.registry import implements


@implements("ArrayFeatureExtractor", domain=DOMAIN)
def array_feature_extractor(node: Node, x: Array, indices: Array) -> Array:
    """skl2onnx's radius neighbours use the index -1, so it counts from the end."""
    indices, count = indices.ravel(), x.shape[-1]
    stray = indices[(indices < -count) | (indices >= count)]
    if len(stray):
        raise IndexError(f"index {stray[0]} is out of range for {count} features")
    return np.atleast_2d(x).take(indices, axis=-1)


@implements("Binarizer", domain=DOMAIN)
def binarizer(node: Node, x: Array) -> Array:
    threshold = node.attributes["threshold"]
    if x.dtype.kind == "i" and math.isfinite(threshold):
        threshold = math.floor(threshold)  # compared as floats, large integers would be rounded
    return np.asarray(x > threshold).astype(x.dtype)


@implements("Normalizer", domain=DOMAIN)
def normalizer(node: Node, x: Array) -> Array:
    norm = choice(node, "norm", NORMS)
    wide = x.astype(np.float64)  # the squares of floats may overflow or vanish
    if norm == "MAX":
        divisors = wide.max(axis=-1, initial=-np.inf)
    elif norm == "L1":
        divisors = np.abs(wide).sum(axis=-1)
    else:
        divisors = np.sqrt(np.einsum("...i,...i->...", wide, wide))
    wide /= np.where(divisors == 0, 1, divisors)[..., None]
    return wide.astype(np.float32)


@prepared
def _offset_and_scale(node: Node) -> tuple[Array, Array]:
    offset, scale = table(node, "offset", FLOAT), table(node, "scale", FLOAT)
    return offset if len(offset) else np.zeros(1, FLOAT), scale if len(scale) else np.ones(1, FLOAT)


@implements("Scaler", domain=DOMAIN)
def scaler(node: Node, x: Array) -> Array:
    offset, scale = _offset_and_scale(node)
    scaled = (x - _per_feature(offset, x, "offsets")) * _per_feature(scale, x, "scales")
    return np.asarray(scaled, np.float32)


_imputed_values = prepared_by_dtype(read_imputed_values)


@implements("Imputer", domain=DOMAIN)
def imputer(node: Node, x: Array) -> Array:
    values = _per_feature(_imputed_values(node, x.dtype), x, "imputed values")
    marker = node.attributes[
        "replaced_value_int64" if x.dtype.kind == "i" else "replaced_value_float"
    ]
    return np.where(np.isnan(x) if math.isnan(marker) else x == marker, values, x)


def _per_feature(values: Array, x: Array, what: str) -> Array:
    if len(values) == 1:
        return values.reshape(())
    features = math.prod(x.shape[-1:])
    if len(values) != features:
        raise ValueError(f"it has {len(values)} {what}, but the input has {features} features")
    return values


@prepared_by_dtype
def _translation(node: Node, source: DType) -> tuple[Lookup, Array]:
    """The default comes last among the values, where the position -1 finds it."""
    keys, values, default = read_translation(node, source)
    return Lookup(keys), np.concatenate([values, default])


@implements("CategoryMapper", "LabelEncoder", domain=DOMAIN)
def translate(node: Node, x: Array) -> Array:
    keys, values = _translation(node, x.dtype)
    return values.take(keys.positions(x.ravel())).reshape(x.shape)


@prepared
def _categories(node: Node) -> tuple[Lookup, int]:
    categories = read_categories(node)
    return Lookup(categories), len(categories)


@implements("OneHotEncoder", domain=DOMAIN)
def one_hot_encoder(node: Node, x: Array) -> Array:
    (categories, count), flat = _categories(node), x.ravel()
    if flat.dtype.kind == "f":
        # NaN and huge numbers are no category, whatever integer the processor makes of them.
        positions = np.where(np.abs(flat) < 2**63, categories.positions(flat.astype(np.int64)), -1)
    else:
        positions = categories.positions(flat)
    known = np.flatnonzero(positions >= 0)
    if len(known) < len(flat) and not node.attributes["zeros"]:
        raise ValueError(f"{flat.item(int(positions.argmin()))!r} is not one of its categories")
    result = np.zeros((len(flat), count), np.float32)
    result[known, positions[known]] = 1
    return result.reshape(*x.shape, count)


@implements("FeatureVectorizer", domain=DOMAIN)
def feature_vectorizer(node: Node, *inputs: Array) -> Array:
    """An input is cut off, or padded with zeros, to the size stated for it."""
    matrices = [x.reshape(len(x), math.prod(x.shape[1:])) for x in map(np.atleast_2d, inputs)]
    widths = node.attributes.get("inputdimensions") or [x.shape[1] for x in matrices]
    result = np.zeros((len(matrices[0]), sum(widths)), np.float32)
    start = 0
    for x, width in zip(matrices, widths, strict=True):
        if len(x) != len(result):
            raise ValueError(f"the numbers of rows must agree, but are {len(result)} and {len(x)}")
        result[:, start : start + min(width, x.shape[1])] = x[:, :width]
        start += width
    return result
