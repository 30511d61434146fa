"""numpy arrays as OpenVINO tensors, without a copy."""

import numpy as np

from epkit_api import Array
from epkit_openvino.library import ov

_INT32 = np.iinfo(np.int32)


class _Writable:
    """OpenVINO wraps only arrays that claim to be writable, though it writes to no input."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self.__array_interface__ = {**array.__array_interface__, "data": (array.ctypes.data, False)}


def shareable(array: Array) -> Array:
    """An input in the form that OpenVINO takes. The caller keeps it alive during the run."""
    is_wide = array.dtype == np.int64 and array.size
    if is_wide and (array.min() < _INT32.min or array.max() > _INT32.max):
        # OpenVINO would keep the low 32 bits, and so read a Slice's "to the end" as -1.
        return np.asarray(array.clip(_INT32.min, _INT32.max))
    return array if array.flags.writeable else np.asarray(_Writable(array))


def shared(array: Array) -> ov.Tensor:
    return ov.Tensor(array, shared_memory=True)
