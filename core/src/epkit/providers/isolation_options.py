"""The options that core adds to every provider's own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from epkit_api import InvalidArgument, Option

_RUN = Option("isolate_timeout", float, 60.0, "Seconds that a run may take there; 0 for no limit.")
_SETUP = Option("isolate_setup_timeout", float, 900.0, "The same for starting and compiling.")
ISOLATION_OPTIONS = (
    Option("isolate", bool, False, "Run the provider in a child process."),
    _RUN,
    _SETUP,
)


class Timeouts(NamedTuple):
    run: float
    setup: float

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Timeouts":
        for name in (_RUN.name, _SETUP.name):
            if not options[name] >= 0:
                raise InvalidArgument(f"'{name}' must be 0 or more, got {options[name]}")
        return cls(options[_RUN.name], options[_SETUP.name])
