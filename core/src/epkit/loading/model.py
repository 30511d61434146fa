"""Loading a model, from its path or its bytes."""

import os
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any

from epkit.loading import files
from epkit.loading.attachment import detach
from epkit.loading.external import ExternalData
from epkit.loading.storage import BytesLike, Memory, Range, Span, Storage
from epkit_api.graph import Array, Constant, Graph, Value
from epkit_api.records import record


@record
class Model:
    graph: Graph
    defaults: Mapping[str, Constant]
    """What an input holds unless it is fed."""
    outputs: tuple[Value, ...]
    """The declared name and type of each of `graph.outputs`."""
    path: Path | None
    denotations: Mapping[str, tuple[str, ...]]
    """For each input, what each axis stands for, such as DATA_BATCH, or an empty string."""
    opsets: Mapping[str, int]
    """The version of each imported domain."""
    constant_nodes: tuple[str, ...]
    """The model's nodes that left none in the graph: Constants, and calls that compute nothing."""
    origin: "Origin"
    notes: Any = None
    """What a session that has rewritten the graph found in it."""


@record
class Origin:
    """What a model knows of its files. It holds none of them open."""

    checksums: Mapping[Range, int]
    """Of what has been read of the model's own file."""
    stored: Mapping[Constant, Span]
    data_locations: frozenset[str]
    """The external data that its tensors name, read or not."""

    def note_checksums(self) -> None:
        """Take those of the weights that are still unread, so that a touch harms no later read."""
        for span in list(self.stored.values()):
            span.storage.note_checksum(span.offset, span.length)


class OpenFiles:
    """A model of which nothing is parsed yet. Its files may be renamed or deleted from now on.

    External data is looked up by its location: first in `external_data`, then in `external_folder`,
    which is the model's own folder by default.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | BytesLike,
        external_data: Mapping[str, BytesLike] | None = None,
        external_folder: Path | None = None,
    ) -> None:
        self.path: Path | None = None
        self.storage: Storage
        if isinstance(source, str | os.PathLike):
            self.path = files.absolute(source)
            self.storage, self.checksums = files.open_model_file(self.path)
        else:
            self.storage, self.checksums = Memory(source), files.Checksums()
        folder = None if external_folder is None else files.absolute(external_folder)
        self.external = ExternalData(self.path, folder, external_data or {})
        self.place: Hashable = self.path, folder
        self.attachment = detach(self.storage)

    @property
    def unread_bytes(self) -> int:
        """Of the model's own file, those that no session which is alive has read."""
        return (
            self.storage.size - sum(length for _, length in [*self.checksums]) if self.path else 0
        )

    def storages(self, locations: Iterable[str]) -> dict[str, Storage]:
        """Those of the external data, and the model's own under the empty location."""
        return {"": self.storage, **{name: self.external.storage(name) for name in locations}}

    def load(self, initializers: Mapping[str, Array] | None = None) -> Model:
        """`initializers` replace those of the main graph."""
        from epkit.loading.assembly import assembled  # a start from stored plans needs no parser

        return assembled(self, initializers or {})


def load_model(
    source: str | os.PathLike[str] | BytesLike,
    *,
    external_data: Mapping[str, BytesLike] | None = None,
    external_folder: Path | None = None,
    initializers: Mapping[str, Array] | None = None,
) -> Model:
    """Read and check a model. Large weights stay in the file, or the bytes, until they are read."""
    return OpenFiles(source, external_data, external_folder).load(initializers)
