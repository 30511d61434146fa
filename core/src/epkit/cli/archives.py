"""Inputs and outputs as .npz files. Nothing is ever pickled or unpickled."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from epkit.diagnosis.tensors import flattened, is_whole, widened
from epkit.loading import Model
from epkit_api import Array, InvalidArgument, TensorType
from epkit_api.graph import DType, MapType, OptionalType, SequenceType, Type
from epkit_api.toolkit.files import replacing

_UNNAMED = "arr_0"


def read_inputs(path: Path, model: Model) -> dict[str, Any]:
    """The file's arrays, in the types that the model takes."""
    arrays = _read(path)
    needed = [value.name for value in model.graph.inputs if value.name not in model.defaults]
    if list(arrays) == [_UNNAMED] and _UNNAMED not in needed:
        if len(needed) != 1:
            raise InvalidArgument(
                f"{path} holds one unnamed array, and the model takes {needed}. "
                "Save them by name: numpy.savez(file, name=array, ...)"
            )
        arrays = {needed[0]: arrays[_UNNAMED]}
    feeds = {v.name: _take(arrays, v.name, v.type) for v in model.graph.inputs}
    # What is left over goes along, for the session to name it and suggest what was meant.
    return {name: item for name, item in feeds.items() if item is not None} | arrays


def write_outputs(path: Path, outputs: Mapping[str, Any]) -> None:
    # numpy.savez takes names as keyword arguments, so it cannot store one called `file`.
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in flattened(outputs).items():
            key = name.replace("\0", "\\x00")  # a zip file's names end at a NUL
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, widened(array), allow_pickle=False)


def _read(path: Path) -> dict[str, Array]:
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {_UNNAMED: loaded}
        with loaded:
            members = {name: loaded[name] for name in loaded.zip.namelist()}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        # numpy's own advice is to allow pickles.
        cause = "it is another kind of file, or holds Python objects" * ("pickle" in str(error))
        raise InvalidArgument(
            f"{path} is not an .npz file of plain arrays: {cause or error}. "
            "Write it with numpy.savez, and strings as array.astype(str)"
        ) from error
    for name, member in members.items():
        if not isinstance(member, np.ndarray):
            raise InvalidArgument(f"{path} holds {name!r}, which is not an array")
    return {name.removesuffix(".npy"): array for name, array in members.items()}


def _take(arrays: dict[str, Array], name: str, type_: Type | None) -> object:
    """Remove one value's arrays, which are named as `flattened` names them."""
    if isinstance(type_, OptionalType):
        return _take(arrays, name, type_.element)
    if isinstance(type_, SequenceType):
        items: list[object] = []
        while (item := _take(arrays, f"{name}.{len(items)}", type_.element)) is not None:
            items.append(item)
        return items or None
    if isinstance(type_, MapType):
        keys, values = arrays.pop(f"{name}.keys", None), arrays.pop(f"{name}.values", None)
        if keys is None or values is None:
            return None
        if keys.ndim != 1 or keys.shape != values.shape:
            raise InvalidArgument(f"the keys and values of '{name}' must be lists of one length")
        return dict(zip(keys.tolist(), values.tolist(), strict=True))
    array = arrays.pop(name, None)
    if array is None or not isinstance(type_, TensorType) or type_.dtype is None:
        return array
    return _converted(array, type_.dtype, name)


def _converted(array: Array, dtype: DType, name: str) -> Array:
    """People save float64 and int64 by default. Floats may round; nothing else may change."""
    if array.dtype == dtype or dtype.kind == "O":
        return array
    if array.dtype.kind == dtype.kind == "V" and array.itemsize == dtype.itemsize:
        return array.view(dtype)  # how numpy saves bfloat16 and its like
    if array.dtype.kind not in "biuf":
        raise InvalidArgument(f"the input '{name}' must be {dtype}, got {array.dtype}")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    if is_whole(dtype):
        is_kept = np.array_equal(widened(converted), array)
    else:
        is_kept = np.array_equal(np.isfinite(widened(converted)), np.isfinite(array))
    if not is_kept:
        raise InvalidArgument(
            f"the input '{name}' must be {dtype}, and holds {array.dtype} numbers that do not fit"
        )
    return converted
