import gc

import pytest

from epkit_api.collection import young_collection


def test_only_young_objects_are_scanned_and_the_thresholds_come_back():
    before, scanned = gc.get_threshold(), set()
    gc.callbacks.append(lambda phase, info: scanned.add(info["generation"]))
    try:
        with pytest.raises(KeyError), young_collection():
            with young_collection():
                scanned.clear()
            kept = [[] for _ in range(len(gc.get_objects()) + 200_000)]
            during = set(scanned)
            raise KeyError(len(kept))
    finally:
        gc.callbacks.pop()
    assert during and 2 not in during
    assert gc.get_threshold() == before
