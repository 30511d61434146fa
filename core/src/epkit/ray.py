"""A predictor for Ray Data's `map_batches`. It needs the extra `ray`."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from epkit.providers.selection import ProviderSpec, default_requests
from epkit.session.options import SessionOptions
from epkit.session.session import InferenceSession
from epkit_api import Array, DeviceType

Batch: TypeAlias = Mapping[str, Array]


class Predictor:
    """Ray makes one in each actor. Columns feed the inputs of their names, and outputs are added.

    A subclass may override `feeds` and `columns`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[ProviderSpec] | None = None,
        output_names: Sequence[str] | None = None,
    ) -> None:
        options = (sess_options or SessionOptions()).snapshot()
        if (resources := _actors_resources()) is not None:
            # Ray only counts what it reserves. An actor would otherwise take every core, and a GPU.
            cpus = max(1, int(resources.get("CPU", 0)))
            options.intra_op_num_threads = options.intra_op_num_threads or cpus
            if not (resources.get("GPU") or providers or options.has_providers()):
                options.providers = default_requests(without=DeviceType.GPU)
        self.session = session = InferenceSession(model, options, providers)
        self.output_names = output_names or [arg.name for arg in session.get_outputs()]
        inputs = session.get_inputs() + session.get_overridable_initializers()
        self.input_names = [arg.name for arg in inputs]

    def __call__(self, batch: Batch) -> dict[str, Array]:
        feeds = self.feeds(batch)
        results = self.session.run(self.output_names, feeds)
        return self.columns(batch, feeds, dict(zip(self.output_names, results, strict=True)))

    def feeds(self, batch: Batch) -> Batch:
        """The model's inputs for a batch."""
        return {name: _stacked(batch[name]) for name in self.input_names if name in batch}

    def columns(self, batch: Batch, feeds: Batch, outputs: Batch) -> dict[str, Array]:
        """The batch to hand on."""
        return {**batch, **outputs}


def _actors_resources() -> Mapping[str, float] | None:
    """What Ray has reserved for this process, or None if it is no worker of Ray's."""
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return None
    context = ray.get_runtime_context()
    return context.get_assigned_resources() if context.worker.mode == ray.WORKER_MODE else None


def _stacked(column: Array) -> Array:
    """A column of lists arrives as an array of arrays."""
    is_nested = column.dtype.hasobject and column.size and isinstance(column[0], np.ndarray)
    return np.stack(list(column)) if is_nested else column
