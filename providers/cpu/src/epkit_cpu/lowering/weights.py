"""Constants in the form that kernels read. Each is made once, and shared while it is in use."""

import weakref
from collections.abc import Callable, Hashable

from epkit_api import Array

_in_use: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()


def shared(key: Hashable, make: Callable[[], Array]) -> Array:
    """`key` must say all that the result depends on: the constants' own keys, and the form."""
    array = _in_use.get(key)
    if array is None:
        array = make()
        array.flags.writeable = False
        _in_use[key] = array
    return array
