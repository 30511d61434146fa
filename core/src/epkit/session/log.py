"""ONNX Runtime's log severities, on the `epkit` logger of the standard library.

`logging` takes milliseconds to import, so that waits until there is something to say.
"""

import sys
from collections.abc import Callable
from typing import TypeAlias

from epkit_api import InvalidArgument
from epkit_api.failures import warn_caller

LogCallback: TypeAlias = Callable[[int, str, str, str, str], object]
"""Takes the severity, the category, the log id, the place in the code, and the message."""

LEVELS = DEBUG, INFO, WARNING, _, _ = (10, 20, 30, 40, 50)
"""The level of `logging` for each severity."""


class Log:
    """One session's log. A severity of -1 follows the logger, and any other overrides it."""

    def __init__(self, severity: int, logid: str) -> None:
        self._least = _loggers_level() if severity == -1 else _level(severity)
        self._logid = logid

    def shows(self, level: int) -> bool:
        return level >= self._least

    def write(self, level: int, message: str) -> None:
        if self.shows(level):
            from epkit.session.log_records import emit

            emit(level, self._logid, message)

    def warn(self, message: str) -> None:
        if self.shows(WARNING):
            warn_caller(message)


def set_default_logger_severity(severity: int) -> None:
    """0 is verbose, 1 informs, 2 warns, 3 is for errors and 4 for fatal ones."""
    from epkit.session.log_records import logger

    logger.setLevel(_level(severity))


def set_default_logger_verbosity(verbosity: int) -> None:
    """Changes nothing: there is one degree of verbosity."""


def set_default_logger_callback(callback: LogCallback | None, severity: int = 2) -> None:
    """Hand each message to `callback`, in place of any earlier one."""
    from epkit.session.log_records import replace_callback

    if callback is not None:
        set_default_logger_severity(severity)
    replace_callback(callback)


def _loggers_level() -> int:
    if "logging" not in sys.modules:  # then nobody has set one
        return WARNING
    from epkit.session.log_records import logger

    return logger.getEffectiveLevel()


def _level(severity: int) -> int:
    if severity not in range(len(LEVELS)):
        raise InvalidArgument(f"a log severity is 0 (verbose) to 4 (fatal), got {severity!r}")
    return LEVELS[severity]
