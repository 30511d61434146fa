"""The steps of a plan that have work, and how their arguments follow from sizes and addresses.

A run has a short list of *values*: 0, the sizes that are expressions, the starts of the scratch
memory's slots, and then the addresses of that memory, the fault cell, the inputs and the outputs.
Each *word* that a step takes is a constant plus three of them.
"""

import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from epkit_api.dims import Dim
from epkit_api.graph import Array
from epkit_api.lowering.plan.steps import Plan, Pointer, Step
from epkit_api.toolkit.columns import where

Values: TypeAlias = Sequence[int]
"""They are never changed."""

_FEW_VALUES = 8
_steps_of = operator.itemgetter(1)


class Lineup:
    """Most sizes share one. Its words are each step's work, and then that step's arguments."""

    def __init__(self, steps: Sequence[Step], constants: Array, terms: Array) -> None:
        """The three rows of `terms` number the values that each word adds. The first has sizes."""
        self.steps, self.constants, self.terms = steps, constants, terms
        lengths = [1 + len(step.arguments) for step in steps]
        starts = itertools.accumulate(lengths, initial=0)
        self.arguments = [slice(start + 1, stop) for start, stop in itertools.pairwise(starts)]
        """Where each step's are. Its work is just before them."""
        self._owners = np.repeat(np.arange(len(steps)), lengths)
        self._readers: dict[int, tuple[Array, set[int]]] = {}
        self._compared: tuple[Values, Values, list[int]] = (), (), []

    @classmethod
    def of(
        cls, plan: Plan, weights: Sequence[int], sizes: Mapping[Dim, int], slots: Sequence[int]
    ) -> "Lineup":
        """With all of the plan's steps. `sizes` numbers the values that are expressions."""
        first_slot = 1 + len(sizes)
        scratch = first_slot + max(slots, default=-1) + 1
        firsts = {"fault": scratch + 1, "input": scratch + 2}
        firsts["output"] = firsts["input"] + len(plan.inputs)
        words = [item for step in plan.steps for item in (step.work, *step.arguments)]
        dims = [item.offset if isinstance(item, Pointer) else item for item in words]
        constants = [dim if isinstance(dim, int) else 0 for dim in dims]
        terms = [[sizes.get(dim, 0) for dim in dims], [0] * len(words), [0] * len(words)]
        for at, item in enumerate(words):
            if not isinstance(item, Pointer):
                continue
            if item.home == "weight":
                constants[at] += weights[item.number]
            elif item.home == "scratch":
                terms[1][at], terms[2][at] = first_slot + slots[item.number], scratch
            else:
                terms[2][at] = firsts[item.home] + item.number
        return cls(plan.steps, np.array(constants, np.int64), np.array(terms, np.intp))

    def only(self, flags: Sequence[bool]) -> "Lineup":
        """The steps whose flags are set."""
        kept = np.array(flags, bool)[self._owners]
        steps = list(itertools.compress(self.steps, flags))
        return Lineup(steps, self.constants[kept], np.ascontiguousarray(self.terms[:, kept]))

    def words(self, values: Values) -> Array:
        words: Array = np.array(values, np.int64).take(self.terms).sum(0) + self.constants
        return words

    def rewrite(self, words: Array, old: Values, new: Values) -> None:
        """Make the words for the `old` values into those for the `new`."""
        changed = self._differences(old, new)
        if len(changed) > _FEW_VALUES or not old:
            words[:] = self.words(new)
            return
        for index in changed:
            places, steps = self._readers_of(index)
            if len(places) == 1:  # ten times as fast as by an array of places
                words[places.item()] += new[index] - old[index]
            elif steps:
                words[places] += new[index] - old[index]

    def changed(self, old: Values, new: Values) -> set[int]:
        """The steps whose work or arguments may differ between two runs."""
        readers = map(self._readers_of, self._differences(old, new))
        return set().union(*map(_steps_of, readers))

    def _differences(self, old: Values, new: Values) -> list[int]:
        """Whoever asks what has changed tends to rewrite next."""
        latest = self._compared
        if latest[0] is not old or latest[1] is not new:
            latest = self._compared = old, new, where(map(operator.ne, old, new))
        return latest[2]

    def _readers_of(self, index: int) -> tuple[Array, set[int]]:
        """The words that add a value, and their steps."""
        if index not in self._readers:
            places = (self.terms == index).any(0).nonzero()[0]
            self._readers[index] = places, set(self._owners[places].tolist())
        return self._readers[index]
