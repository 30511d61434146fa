"""Finds tensors' external data, and lets a model read nothing but its own files."""

import posixpath
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from epkit.loading import files
from epkit.loading.lookalikes import head_of, lookalike
from epkit.loading.names import quoted, text
from epkit.loading.storage import BytesLike, Memory, Span, Storage
from epkit_api.caching import cached_property
from epkit_api.errors import InvalidModel
from epkit_api.graph import Array
from epkit_api.toolkit.files import stays_inside

if TYPE_CHECKING:
    from epkit.loading.protos import pb

_READ_WHOLE_BYTES = 16 << 20
"""How much of a model's small data files is read at once. Thousands would fill the memory."""
_LONGEST_NUMBER = 20


class ExternalData:
    def __init__(
        self, model: Path | None, folder: Path | None, given: Mapping[str, BytesLike]
    ) -> None:
        self._model, self._folder = model, folder
        self._given = {posixpath.normpath(location): data for location, data in given.items()}
        self._by_location: dict[str, Storage] = {}
        self._by_path: dict[Path, Storage] = {}
        self._memory_left = _READ_WHOLE_BYTES

    def span(self, tensor: "pb.TensorProto", length: int) -> Span:
        """Where the tensor's `length` bytes lie."""
        entries = {entry.key: text(entry.value) for entry in tensor.external_data}
        location = location_of(tensor)
        if not location:
            raise InvalidModel("its data is external, but it names no location")
        offset = _number(entries, "offset")
        # Exporters write a length of 0 where they mean to give none.
        if (stated := _number(entries, "length")) not in (0, length):
            raise InvalidModel(f"its external data has {stated} bytes, but it needs {length}")
        return self._span(location, offset, length)

    def read(self, location: str, offset: int, length: int) -> Array:
        """Bytes of one of the model's files."""
        return self._span(location, offset, length).storage.read(offset, length)

    @property
    def locations(self) -> Collection[str]:
        """Those that have been asked for."""
        return self._by_location.keys()

    def read_whole(self, location: str) -> bytes:
        return self.read(location, 0, self.storage(location).size).tobytes()

    def locate(self, location: str) -> Path | None:
        """Where one of the model's files lies, unless its bytes were given."""
        self.storage(location)  # refuses whatever the model may not read
        relative = posixpath.normpath(location)
        return None if relative in self._given else self._first_match(relative)

    def places(self, location: str) -> list[Path]:
        """The files that the location may mean, even if its bytes were given."""
        relative = posixpath.normpath(location)
        if relative not in self._given and not stays_inside(relative):
            return []  # Windows would call on a server, just to look for a file on it
        return [folder / relative for folder in self._searched if files.exists(folder / relative)]

    def storage(self, location: str) -> Storage:
        if location not in self._by_location:
            self._by_location[location] = self._open(location)
        return self._by_location[location]

    def _span(self, location: str, offset: int, length: int) -> Span:
        storage = self.storage(location)
        if offset + length > storage.size:
            head = head_of(storage)
            # Weights can start with any format's signature, but they are not text.
            kind = lookalike(head) if head.isascii() and b"\0" not in head else None
            raise InvalidModel(
                f"its data ends at byte {offset + length:,} of {quoted(location)}, which has "
                f"{storage.size:,}. That file {kind or 'is truncated, or belongs to another model'}"
            )
        return Span(storage, offset, length)

    def _open(self, location: str) -> Storage:
        relative = posixpath.normpath(location)
        if relative in self._given:
            return Memory(self._given[relative])
        if not stays_inside(relative):
            raise InvalidModel(
                f"its external data {quoted(location)} lies outside the model's folder. "
                "A location must be relative, and name a plain file within that folder"
            )
        path = self._find(relative)
        if path not in self._by_path:
            whole_up_to = min(files.SMALL_FILE_BYTES, self._memory_left)
            storage = self._by_path[path] = files.open_data_file(path, whole_up_to=whole_up_to)
            self._memory_left -= storage.size if storage.size <= whole_up_to else 0
        return self._by_path[path]

    def _find(self, relative: str) -> Path:
        if not self._searched:
            raise InvalidModel(
                f"its data is in the file {quoted(relative)}, and a model given as bytes has no "
                "folder. Load it from its path, or pass `external_data` or `external_folder`"
            )
        found = self._first_match(relative)
        if found is None:
            raise InvalidModel(
                f"its external data file {quoted(relative)} is missing from "
                f"{quoted(str(self._searched[0]))}. Copy it there along with the model"
            )
        path = files.resolved(found)
        if not any(map(path.is_relative_to, self._allowed)):
            raise InvalidModel(
                f"its external data {quoted(relative)} is a link that leads outside the model's "
                "folder. Put the file itself there, or pass its bytes as `external_data`"
            )
        return path

    def _first_match(self, relative: str) -> Path | None:
        return next(iter(self.places(relative)), None)

    @cached_property
    def _model_folders(self) -> list[Path]:
        """The folder of the model's path, and that of the file which it may be a link to."""
        return [self._model.parent, files.resolved(self._model).parent] if self._model else []

    @cached_property
    def _searched(self) -> list[Path]:
        return [self._folder] if self._folder else self._model_folders

    @cached_property
    def _allowed(self) -> list[Path]:
        """Where links may lead."""
        folders = [files.resolved(folder) for folder in {*self._searched, *self._model_folders}]
        return folders + [store for folder in folders for store in _blob_stores(folder)]


def location_of(tensor: "pb.TensorProto") -> str | None:
    return {entry.key: text(entry.value) for entry in tensor.external_data}.get("location")


def _blob_stores(folder: Path) -> list[Path]:
    """Where a snapshot in a Hugging Face cache keeps its files: by repository, or cache-wide."""
    for snapshots in folder.parents:
        repository = snapshots.parent
        if snapshots.name == "snapshots" and "--" in repository.name:
            return [repository / "blobs", repository.parent / "blobs"]
    return []


def _number(entries: Mapping[str, str], key: str) -> int:
    digits = entries.get(key) or "0"
    if not (digits.isascii() and digits.isdigit() and len(digits) <= _LONGEST_NUMBER):
        raise InvalidModel(f"the {key} of its external data is {quoted(digits)}, not a byte count")
    return int(digits)
