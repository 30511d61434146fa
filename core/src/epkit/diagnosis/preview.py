"""The placement that a session would have, on a device that this machine lacks."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from epkit.planning.placement import Placement
from epkit.providers.selection import Request, typed_options
from epkit.session.engine import Engine
from epkit.session.options import SessionOptions
from epkit.session.setup import Setup, open_model


def names_a_target(request: Request) -> bool:
    """Whether its options describe a device, so that it needs none to compile."""
    factory = request.entry.factory
    return factory is not None and factory.has_target(typed_options(factory, request.options))


class Preview:
    """It compiles, so that it shows the partitions that would fail to. It runs nothing."""

    def __init__(
        self, model: str | os.PathLike[str], options: SessionOptions, requests: Sequence[Request]
    ) -> None:
        setup = Setup(open_model(model, options), options, requests, compile_only=True)
        self._engine = Engine(setup)

    def plan_for(self, feeds: Mapping[str, Any]) -> None:
        self._engine.foresee(feeds)

    def placement(self) -> Placement:
        return self._engine.placement()
