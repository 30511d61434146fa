"""AMD's runtime, as seen from outside its process."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from epkit_api import ProviderUnavailable
from epkit_api.toolkit.worker import Process, RemoteError, Worker, WorkerLost
from epkit_api.toolkit.worker_errors import blaming_worker
from epkit_vitisai.installation import CURE, Installation

NAME = "VitisAIExecutionProvider"
_SERVER = Path(__file__).with_name("server.py")
_START_SECONDS = 120


class Source(NamedTuple):
    """Which runtime to start."""

    installation: Installation
    ep_name: str
    ep_library: str


class Runtime:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.worker = Worker(source.installation.python, _SERVER, source.installation.environment())
        self._loaded = self.worker.handle()

    @contextlib.contextmanager
    def turn(self, doing: str, cancelled: Callable[[], bool] = bool) -> Iterator[Process]:
        with blaming_worker(NAME, doing), self.worker.turn(cancelled) as process:
            if not process.holds(self._loaded):
                self.start(process)
            yield process

    def start(self, process: Process) -> str:
        request = ["start", self._source.ep_name, self._source.ep_library]
        return str(process.call(request, timeout=_START_SECONDS, makes=[self._loaded]))


@functools.cache
def version_of(source: Source) -> str:
    """Start the runtime once, to see that it has the provider."""
    runtime, python = Runtime(source), source.installation.python
    try:
        with contextlib.closing(runtime.worker), runtime.worker.turn() as process:
            return runtime.start(process)
    except WorkerLost as error:
        raise ProviderUnavailable(f"{python} {error}, loading AMD's runtime", CURE) from error
    except RemoteError as error:
        raise ProviderUnavailable(f"{python} lacks AMD's runtime: {error}", CURE) from error
