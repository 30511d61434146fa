"""Buffers that live together never overlap, whatever sizes they turn out to have."""

import itertools
import random

import pytest

from epkit_api import dims
from epkit_api.toolkit.memory_plan import Lifetime, MemoryPlan


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("is_centred", [False, True])
def test_no_overlap(seed, is_centred):
    rng, n = random.Random(seed), dims.symbol()
    buffers = [
        Lifetime(rng.choice([0, 100, n, n * n, n // 3 + 70]), first, first + rng.choice([0, 1, 9]))
        for first in rng.choices(range(30), k=40)
    ]
    table = dims.DimTable()
    plan = MemoryPlan(buffers, dims.Facts().estimate, table)
    most_alive = max(sum(b.first <= step <= b.last for b in buffers) for step in range(30))
    assert len(set(plan.slots)) == most_alive
    for size in (0, 1, 13, 5000):
        sizes = {dims.as_symbol(n): size}
        offsets = (plan.centred_offsets if is_centred else plan.offsets)(table.compile()(sizes))
        spans = [
            (offsets[slot], offsets[slot] + dims.evaluate(buffer.size, sizes))
            for buffer, slot in zip(buffers, plan.places if is_centred else plan.slots, strict=True)
        ]
        assert all(start % 64 == 0 and end <= offsets[-1] for start, end in spans)
        for (a, one), (b, other) in itertools.combinations(zip(buffers, spans, strict=True), 2):
            if a.first <= b.last and b.first <= a.last:
                assert one[1] <= other[0] or other[1] <= one[0]


def test_buffers_of_one_slot_have_the_same_middle():
    table, sizes = dims.DimTable(), [1024, 4096, 256]
    plan = MemoryPlan([Lifetime(size, i, i) for i, size in enumerate(sizes)], int, table)
    offsets = plan.centred_offsets(table.compile()({}))
    assert [offsets[i] + size // 2 for i, size in zip(plan.places, sizes, strict=True)] == [
        2048
    ] * 3
