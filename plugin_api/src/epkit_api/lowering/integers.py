"""Small tensors of integers that follow from sizes."""

from dataclasses import replace

from epkit_api.dims import Dim
from epkit_api.lowering.copies import scalar
from epkit_api.lowering.elements import INT64
from epkit_api.lowering.emitter import Emitter
from epkit_api.toolkit.views import View


def counted(builder: Emitter, count: Dim, start: Dim = 0, step: Dim = 1, *, inner: int = 0) -> View:
    """start, start + step and so on, with `inner` axes of size 1 after their own."""
    output = builder.new((count,), INT64)
    builder.sequence(output, start, step)
    return replace(output, shape=(count, *[1] * inner), strides=(1,) * (1 + inner))


def integer(builder: Emitter, dim: Dim) -> View:
    if isinstance(dim, int):
        return scalar(builder, dim, INT64)
    return replace(counted(builder, 1, dim, 0), shape=(), strides=())
