"""Running a plugin's compiled groups."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from epkit_api import Constant, DeviceTensor, ProviderError, RunContext, RunError, Tensor, Value
from epkit_api.graph import DType
from epkit_bridge.host.computing import KernelContext
from epkit_bridge.host.graphs import ShownGraph
from epkit_bridge.host.instance import Instance, Kernel
from epkit_bridge.host.status import check
from epkit_bridge.host.tensors import ShownTensor


class Step(NamedTuple):
    kernel: Kernel
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    dtypes: Sequence[DType]
    weights: Mapping[Value, ShownTensor]
    """Those that the plugin takes at each run."""

    @classmethod
    def of(
        cls, kernel: Kernel, graph: ShownGraph, place: Callable[[Constant], ShownTensor]
    ) -> "Step":
        inputs, outputs = (
            [shown.value for shown in ends] for ends in (graph.inputs, graph.outputs)
        )
        dtypes = [value.dtype for value in outputs if value.dtype is not None]
        weights = {value: place(value.constant) for value in inputs if value.constant}
        return cls(kernel, inputs, outputs, dtypes, weights)


class PluginProgram:
    def __init__(
        self,
        instance: Instance,
        steps: Sequence[Step],
        inputs: Sequence[Value],
        outputs: Sequence[Value],
    ) -> None:
        self._instance, self._steps, self._inputs, self._outputs = instance, steps, inputs, outputs
        self._places = {value: index for index, value in enumerate(outputs)}
        self.saved: bytes | None = None
        """Its stored form, which is kept only until it is saved or run."""
        instance.borrowed.append([step.weights for step in steps])
        for step in steps:
            instance.start(step.kernel)

    def __call__(self, inputs: Sequence[Tensor], context: RunContext) -> list[Tensor]:
        self.saved = None
        known = dict(zip(self._inputs, inputs, strict=True))
        with self._instance.running():
            for step in self._steps:
                context.cancel.raise_if_set()
                known.update(zip(step.outputs, self._compute(step, known, context), strict=True))
        return [known[value] for value in self._outputs]

    def _compute(self, step: Step, known: Mapping[Value, Tensor], run: RunContext) -> list[Tensor]:
        instance, kernel = self._instance, step.kernel

        def make_output(index: int, shape: tuple[int, ...]) -> Tensor:
            place, dtype = self._places.get(step.outputs[index]), step.dtypes[index]
            return run.empty(shape, dtype) if place is None else run.output(place, shape, dtype)

        context = KernelContext(
            [step.weights.get(value) or self._shown(known[value]) for value in step.inputs],
            len(step.outputs),
            make_output,
            run,
            instance.memory,
            instance.allocators.of,
            instance.factory.logger,
        )
        status = kernel.native.Compute(kernel.native, kernel.state[0], context.pointer)
        check(status, f"{instance.factory.name} failed to run", RunError)
        results = [context.result(index) for index in range(len(step.outputs))]
        written = [result for result in results if result is not None]
        if len(written) < len(results):
            raise ProviderError(f"{instance.factory.name} left an output unwritten")
        return written

    def _shown(self, tensor: Tensor) -> ShownTensor:
        if isinstance(tensor, DeviceTensor):
            return ShownTensor(tensor, self._instance.memory)
        return ShownTensor.of(tensor)
