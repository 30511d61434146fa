"""The steps of a plan that have work, and how their arguments follow from sizes and addresses."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from epkit_api.dims import DimTable
from epkit_api.graph import Array
from epkit_api.lowering.plan.steps import Plan, Pointer, Step

SCRATCH, FAULT, FIRST_INPUT = 1, 2, 3
"""Among a run's places, counted from 1. The outputs follow the inputs."""


class Terms(NamedTuple):
    """Each word is the sum of four. For the last three, 0 stands for none."""

    dims: Array
    """Which of the table's numbers."""
    weights: Array
    slots: Array
    """The start of which slot of the scratch memory, from 1 on."""
    bases: Array
    """Which of the run's places."""


class Lineup:
    """Most sizes share one. Its words are each step's work, and then that step's arguments."""

    def __init__(self, steps: Sequence[Step], terms: Terms) -> None:
        self.steps, self.terms = steps, terms
        lengths = [1 + len(step.arguments) for step in steps]
        starts = itertools.accumulate(lengths, initial=0)
        self.arguments = [slice(start + 1, stop) for start, stop in itertools.pairwise(starts)]
        """Where each step's are."""
        self.works = np.array([place.start - 1 for place in self.arguments], np.intp)
        """Where each step's is."""
        self._owners = np.repeat(np.arange(len(steps)), lengths)

    @classmethod
    def of(
        cls, plan: Plan, weights: Sequence[int], slots: Sequence[int], table: DimTable
    ) -> "Lineup":
        """With all of the plan's steps. `weights` holds addresses."""
        words = [item for step in plan.steps for item in (step.work, *step.arguments)]
        dims = table.indices([item.offset if isinstance(item, Pointer) else item for item in words])
        terms = Terms(np.array(dims, np.int64), *np.zeros((3, len(words)), np.int64))
        firsts = {"fault": FAULT, "input": FIRST_INPUT, "output": FIRST_INPUT + len(plan.inputs)}
        for at, item in enumerate(words):
            if not isinstance(item, Pointer):
                continue
            if item.home == "weight":
                terms.weights[at] = weights[item.number]
            elif item.home == "scratch":
                terms.bases[at], terms.slots[at] = SCRATCH, 1 + slots[item.number]
            else:
                terms.bases[at] = firsts[item.home] + item.number
        return cls(plan.steps, terms)

    def only(self, flags: Sequence[bool] | Array) -> tuple["Lineup", Array]:
        """The steps whose flags are set, and where their words are among these."""
        words = np.asarray(flags, bool)[self._owners].nonzero()[0]
        terms = Terms(*(term[words] for term in self.terms))
        return Lineup(list(itertools.compress(self.steps, flags)), terms), words

    def changed(self, words: Array, others: Array) -> set[int]:
        """The steps whose work or arguments differ between two runs."""
        return set(self._owners[words != others].tolist())
