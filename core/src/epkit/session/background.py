"""The threads behind `run_async`."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from epkit.session.log_records import logger
from epkit_api.system import at_fork


def submit(run: Callable[[], list[object]], report: Callable[[list[object], str], object]) -> None:
    """Run soon, then report the results and an empty string, or none and the error."""
    _executor().submit(_serve, run, report)


def _serve(run: Callable[[], list[object]], report: Callable[[list[object], str], object]) -> None:
    try:
        results, problem = run(), ""
    except Exception as error:
        results, problem = [], f"{type(error).__name__}: {error}"
    try:
        report(results, problem)
    except Exception:
        logger.exception("the callback of run_async failed")


@functools.cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="epkit")


# A forked child has none of the threads.
at_fork(after_in_child=_executor.cache_clear)
