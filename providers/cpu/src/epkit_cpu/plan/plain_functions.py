"""The functions of the steps that Python runs."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from epkit_api import Node, RunContext
from epkit_api.toolkit.control_flow import run_control_flow
from epkit_api.toolkit.staging import StagedProgram
from epkit_api.toolkit.support import storable
from epkit_cpu.plan.loops import repeat


@storable
def evaluated(
    evaluate: Callable[[Node, Sequence[Any]], Sequence[Any]],
    node: Node,
    values: Sequence[Any],
    context: RunContext,
) -> Sequence[Any]:
    return evaluate(node, values)


@storable
def with_bodies(
    node: Node, programs: dict[str, StagedProgram], values: Sequence[Any], context: RunContext
) -> list[Any]:
    if context.outputs:  # they are the outer stage's
        context = replace(context, outputs=())

    def run(program: StagedProgram, inputs: list[Any]) -> Sequence[Any]:
        context.cancel.raise_if_set()
        return program([_contiguous(item) for item in inputs], context)

    bodies = {name: functools.partial(run, program) for name, program in programs.items()}
    faster = functools.partial(repeat, programs["body"], context) if "body" in programs else None
    return run_control_flow(node, values, bodies, faster)


def _contiguous(item: Any) -> Any:
    return item.copy() if isinstance(item, np.ndarray) and not item.flags.c_contiguous else item
