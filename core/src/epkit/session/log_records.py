"""The side of the log that needs `logging`."""

import logging
import sys

from epkit.session.log import LEVELS, LogCallback

logger = logging.getLogger("epkit")


def emit(level: int, logid: str, message: str) -> None:
    """Whatever the logger's own level, since a session may override that."""
    file, line, *_ = logger.findCaller(stacklevel=3)
    text = f"[{logid}] {message}" if logid else message
    if logger.hasHandlers():
        extra = {"logid": logid}
        logger.handle(
            logger.makeRecord(logger.name, level, file, line, text, (), None, extra=extra)
        )
    else:  # logging's own last resort drops all that is below a warning
        print(f"epkit: {text}", file=sys.stderr)


def replace_callback(callback: LogCallback | None) -> None:
    for handler in [h for h in logger.handlers if isinstance(h, _CallbackHandler)]:
        logger.removeHandler(handler)
    if callback is not None:
        logger.addHandler(_CallbackHandler(callback))


class _CallbackHandler(logging.Handler):
    def __init__(self, callback: LogCallback) -> None:
        super().__init__()
        self._callback = callback

    def emit(self, record: logging.LogRecord) -> None:
        severity = sum(level <= record.levelno for level in LEVELS[1:])
        logid, place = getattr(record, "logid", ""), f"{record.filename}:{record.lineno}"
        try:
            self._callback(severity, record.name, logid, place, record.getMessage())
        except Exception:
            self.handleError(record)
