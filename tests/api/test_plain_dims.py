import itertools
import json

import pytest

from epkit_api import InvalidArgument
from epkit_api.dims import (
    Facts,
    as_symbol,
    at_least,
    broadcast,
    equal,
    evaluate,
    maximum,
    minimum,
    symbol,
    symbols_of,
)
from epkit_api.dims.plain import DimReader, DimWriter


def stored(*plain):
    return json.loads(json.dumps(plain))


def sizes(symbols, numbers):
    return dict(zip(map(as_symbol, symbols), numbers, strict=True))


def test_expressions_keep_their_values():
    a, b, c = symbol("n"), symbol("n"), symbol(signed=True)
    dims = [a, b, c, 7, a * a * b - 3, (a + 5) // 3, c // b, minimum(a, c), maximum(c, 0) % 4]
    dims.append(broadcast(a, b) * minimum(a // 2, 9))
    writer = DimWriter()
    plain, table = stored(writer.dims(dims), writer.table)
    loaded = DimReader(table).dims(plain)
    assert symbols_of(loaded).isdisjoint(symbols_of(dims))
    for numbers in itertools.product([0, 1, 30], [0, 1, 4], [-7, 0, 5]):
        old, new = sizes(dims[:3], numbers), sizes(loaded[:3], numbers)
        assert [evaluate(dim, new) for dim in loaded] == [evaluate(dim, old) for dim in dims]


def test_facts_keep_their_assumptions_and_their_complaints():
    a, b = symbol(), symbol()
    facts = Facts(symbols_of([a, b]))
    assert facts.assume(equal(a, b))
    facts.require(at_least(a, 3), "the node", "{} has shape {}", "x", (a, 2))
    writer = DimWriter()
    plain, dims, table = stored(writer.facts(facts), writer.dims([a, b]), writer.table)
    reader = DimReader(table)
    loaded, symbols = reader.facts(plain), reader.dims(dims)
    assert loaded.check(sizes(symbols, [4, 4]))
    assert not loaded.check(sizes(symbols, [1, 4]))
    with pytest.raises(InvalidArgument, match=r"the node: x has shape \[1, 2\]"):
        loaded.check(sizes(symbols, [1, 1]))


def test_a_stored_name_is_never_a_function():
    with pytest.raises(KeyError):
        DimReader([["print", 1, 2]])
