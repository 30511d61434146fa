"""Small helpers with which a provider behaves as epkit does: at start-up, in forks, on failure."""

from epkit_api.caching import cached_property
from epkit_api.collection import paused_collection
from epkit_api.failures import out_of_memory, warn_caller
from epkit_api.forking import fork_safe
from epkit_api.records import record
from epkit_api.storing import storable

__all__ = [
    "cached_property",
    "fork_safe",
    "out_of_memory",
    "paused_collection",
    "record",
    "storable",
    "warn_caller",
]
