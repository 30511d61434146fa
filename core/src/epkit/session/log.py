"""ONNX Runtime's log levels, on the `epkit` logger of the standard library."""

import logging
import sys
import warnings
from collections.abc import Callable
from typing import TypeAlias

from epkit_api import InvalidArgument

LogCallback: TypeAlias = Callable[[int, str, str, str, str], object]
"""Takes the severity, the category, the log id, the place in the code, and the message."""

_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)
_logger = logging.getLogger("epkit")


class Log:
    """One session's log. A severity of -1 follows the logger, and any other overrides it."""

    def __init__(self, severity: int, logid: str) -> None:
        self._least = _logger.getEffectiveLevel() if severity == -1 else _level(severity)
        self._logid = logid

    def shows(self, level: int) -> bool:
        return level >= self._least

    def write(self, level: int, message: str) -> None:
        if not self.shows(level):
            return
        file, line, *_ = _logger.findCaller(stacklevel=2)
        text = f"[{self._logid}] {message}" if self._logid else message
        record = _logger.makeRecord(
            _logger.name, level, file, line, text, (), None, extra={"logid": self._logid}
        )
        if _logger.hasHandlers():
            _logger.handle(record)
        else:  # logging's own last resort drops all that is below a warning
            print(f"epkit: {text}", file=sys.stderr)

    def warn(self, message: str) -> None:
        if self.shows(logging.WARNING):
            warnings.warn(message, RuntimeWarning, stacklevel=2)


class _CallbackHandler(logging.Handler):
    def __init__(self, callback: LogCallback) -> None:
        super().__init__()
        self._callback = callback

    def emit(self, record: logging.LogRecord) -> None:
        severity = sum(level <= record.levelno for level in _LEVELS[1:])
        logid, place = getattr(record, "logid", ""), f"{record.filename}:{record.lineno}"
        try:
            self._callback(severity, record.name, logid, place, record.getMessage())
        except Exception:
            self.handleError(record)


def set_default_logger_severity(severity: int) -> None:
    """0 is verbose, 1 informs, 2 warns, 3 is for errors and 4 for fatal ones."""
    _logger.setLevel(_level(severity))


def set_default_logger_verbosity(verbosity: int) -> None:
    """Changes nothing: there is one degree of verbosity."""


def set_default_logger_callback(callback: LogCallback | None, severity: int = 2) -> None:
    """Hand each message to `callback`, in place of any earlier one."""
    level = _level(severity)
    for handler in [h for h in _logger.handlers if isinstance(h, _CallbackHandler)]:
        _logger.removeHandler(handler)
    if callback is not None:
        _logger.addHandler(_CallbackHandler(callback))
        _logger.setLevel(level)


def _level(severity: int) -> int:
    if severity not in range(len(_LEVELS)):
        raise InvalidArgument(f"a log severity is 0 (verbose) to 4 (fatal), got {severity!r}")
    return _LEVELS[severity]
