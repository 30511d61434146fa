"""The quick decorator makes what the standard one would."""

import copy
import dataclasses
import inspect
import pickle
from dataclasses import FrozenInstanceError, field, replace

import numpy as np
import pytest

from epkit_api import TensorType, records


def defined(decorator, **options):
    class Thing:
        first: int
        second: str = "b"
        items: tuple = field(default_factory=tuple, repr=False)
        note: int = field(default=0, compare=False, kw_only=True)
        own: list = field(default_factory=list, init=False, compare=False)
        count: int = field(default=3, init=False)

        def __post_init__(self):
            self.own.append(self.first)

    return decorator(**options)(Thing)


def outcome(action, *arguments):
    try:
        return action(*arguments)
    except (TypeError, AttributeError) as error:
        return type(error)


def behaviour(kind):
    one = kind(first=1, note=2)
    actions = [
        lambda: [(p.name, p.kind) for p in inspect.signature(kind).parameters.values()],
        lambda: (repr(one), dataclasses.asdict(one), one.own is kind(first=1).own),
        lambda: [one == other for other in (one, kind(first=1), kind(first=2), (1, "b", (), 3))],
        lambda: hash(one) == hash(kind(first=1)),
        lambda: repr(kind(1, "c", (2,))),
        lambda: kind(),
        lambda: kind(first=1, count=2),
        lambda: repr(replace(one, second="c")),
        lambda: repr(copy.deepcopy(one)),
        lambda: setattr(one, "first", 5),
        lambda: delattr(one, "second"),
        lambda: hasattr(one, "__dict__"),
    ]
    return [outcome(action) for action in actions]


@pytest.mark.parametrize("option", ["eq", "kw_only", "slots", "repr"])
@pytest.mark.parametrize("chosen", [False, True])
@pytest.mark.parametrize("frozen", [False, True])
def test_it_behaves_as_the_standard_one(option, chosen, frozen):
    quick, standard = (
        behaviour(defined(decorator, frozen=frozen, **{option: chosen}))
        for decorator in (records.dataclass, dataclasses.dataclass)
    )
    if option == "repr" and not chosen:  # it holds an address
        quick, standard = ([" at 0x" in str(each) for each in all_] for all_ in (quick, standard))
    assert quick == standard


@pytest.mark.parametrize("decorator", [records.dataclass, dataclasses.dataclass])
def test_a_frozen_one_may_be_extended(decorator):
    @decorator(frozen=True)
    class Longer(defined(records.dataclass, frozen=True)):
        more: int = 4

    assert (Longer(1).first, Longer(1).more) == (1, 4)
    with pytest.raises(FrozenInstanceError):
        Longer(1).first = 2


def test_a_frozen_one_with_slots_is_pickled():
    type_ = TensorType(np.dtype(np.float32), (2, 3))
    assert pickle.loads(pickle.dumps(type_)) == type_
