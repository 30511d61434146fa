"""The toolkit's strided views, under the name by which this package knows them."""

from epkit_api.toolkit.views import (
    Axis,
    Buffer,
    Order,
    View,
    channels_last,
    dense_strides,
    merged_axes,
)

__all__ = ["Axis", "Buffer", "Order", "View", "channels_last", "dense_strides", "merged_axes"]
