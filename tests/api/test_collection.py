import gc
import weakref

import pytest

from epkit_api import collection
from epkit_api.collection import first_unscanned, young_collection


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


def test_a_large_plan_ages_at_once_a_few_times_and_leaves_no_garbage(monkeypatch):
    class Cycle:
        pass

    def is_old_after_planning():
        gc.collect()
        with young_collection():
            kept, cycle = [[] for _ in range(20_000)], Cycle()
            cycle.itself, garbage = cycle, weakref.ref(cycle)
            del cycle
        is_old = any(item is kept for item in gc.get_objects(2))
        assert garbage() is None or not is_old
        return is_old

    monkeypatch.setattr(collection, "_agings_left", 2)
    gc.freeze()
    try:
        assert not is_old_after_planning() and gc.get_freeze_count()
    finally:
        gc.unfreeze()
    monkeypatch.setattr(gc, "get_freeze_count", lambda: 0)  # Python 3.12 freezes some of its own
    assert [is_old_after_planning(), is_old_after_planning()] == [True, False]


def test_only_the_first_plan_ages_unscanned(monkeypatch):
    def scans_and_age():
        gc.collect()
        scans = []
        gc.callbacks.append(lambda phase, info: scans.append(phase))
        try:
            with first_unscanned():
                kept = [[] for _ in range(3000)]
        finally:
            gc.callbacks.pop()
        return bool(scans), any(item is kept for item in gc.get_objects(2))

    monkeypatch.setattr(collection, "_is_first", True)
    monkeypatch.setattr(gc, "get_freeze_count", lambda: 0)
    assert [scans_and_age(), scans_and_age()] == [(False, True), (True, False)]
    assert gc.isenabled()
