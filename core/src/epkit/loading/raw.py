"""Reading a tensor from where its raw bytes lie."""

from epkit.loading.storage import Span
from epkit_api.graph import Array, DType
from epkit_api.storing import storable
from epkit_api.toolkit.raw import from_raw


@storable
def from_span(span: Span, dtype: DType, shape: tuple[int, ...]) -> Array:
    return from_raw(span.storage.read(span.offset, span.length), dtype, shape)
