"""`epkit.ScaledDotProduct(query, key, value, keep?, bias?; scale, fill, nan_to_zero)`.

It is softmax(where(keep, query @ key * scale, fill) + bias) @ value, of rank 2 to 4, with the key
already transposed. With `nan_to_zero`, probabilities that are NaN count as 0.
"""

import math

import numpy as np

from epkit_api.graph import Node
from epkit_api.toolkit.patterns import Anything, Either, Match, Number, Op, Rule
from epkit_api.toolkit.raising.raised import raised

_query, _key, _value, _keep, _bias = (Anything() for _ in range(5))
_query_factor, _key_factor, _factor, _divisor, _fill = (Number() for _ in range(5))

_product = Op(
    "MatMul",
    Either(Op("Mul", _query, _query_factor), _query),
    Either(Op("Mul", _key, _key_factor), _key),
)
_scaled = Either(Op("Mul", _product, _factor), Op("Div", _product, _divisor), _product)
_kept = Either(Op("Where", _keep, _scaled, _fill), _scaled)
_softmax = Op("Softmax", Either(Op("Add", _kept, _bias), _kept))
_guarded = Op("Where", Op("IsNaN", _softmax), Number(0), _softmax)
_attention = Op("MatMul", Either(_guarded, _softmax), _value)


def _raise(match: Match) -> Node | None:
    query, key, value = match[_query], match[_key], match[_value]
    scores, result = match[_product].shape, match[_attention].shape
    if scores is None or result is None or query.dtype != np.float32 or not match.is_closed():
        return None
    rank = len(scores)
    if not 2 <= rank <= 4 or any(
        len(operand.shape or ()) != rank for operand in (query, key, value)
    ):
        return None
    # No mask, and no value, may add to the batch of the scores.
    if (
        match[_softmax].shape != scores
        or match[_guarded if match.get(_guarded) else _softmax].shape != scores
    ):
        return None
    if result[:-1] != scores[:-1] or match.node(_softmax).attributes["axis"] not in (-1, rank - 1):
        return None
    factors = math.prod(match.number(n, 1.0) for n in (_query_factor, _key_factor, _factor))
    scale = factors / (match.number(_divisor, 1.0) or math.nan)
    if not 2**-64 < abs(scale) < 2**64:
        return None
    return raised(
        match,
        "ScaledDotProduct",
        [query, key, value, match.get(_keep), match.get(_bias)],
        scale=scale,
        fill=match.number(_fill, 0.0),
        nan_to_zero=match.get(_guarded) is not None,
    )


RULES: list[Rule] = [(_attention, _raise)]
