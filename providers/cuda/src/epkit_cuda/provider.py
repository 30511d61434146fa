"""The provider."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from epkit_api import (
    HOST,
    Capability,
    Graph,
    InvalidArgument,
    MemoryInfo,
    Program,
    ProviderConfig,
    ProviderError,
    ProviderUnavailable,
    RunContext,
    SavingProvider,
    Unsupported,
)
from epkit_api.inference import Simplifier
from epkit_cuda import compatibility
from epkit_cuda.capability import capability_of_graph
from epkit_cuda.discovery import memory_of_card
from epkit_cuda.lowering.builder import Target
from epkit_cuda.lowering.partition import lower_partition
from epkit_cuda.nvidia.stack import Stack
from epkit_cuda.options import capability_of
from epkit_cuda.plan import storage
from epkit_cuda.plan.steps import Bundle
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.executable import Executable
from epkit_cuda.runtime.streams import CudaStream


class CudaProgram:
    def __init__(self, bundle: Bundle, executable: Executable | None, *, is_kept: bool) -> None:
        """A loaded program is never saved, and lets go of the host's copy of its weights."""
        self.bundle, self._executable = bundle if is_kept else None, executable
        self.on_host = [value.contents is not None for value in bundle.plans[0].inputs]
        self.steps = Counter(step.kind for step in bundle.plans[0].steps)

    def __call__(self, inputs: Sequence[Any], context: RunContext) -> Sequence[Any]:
        if self._executable is None:
            raise ProviderError("this CUDA program was compiled only to be saved")
        return self._executable(inputs, context)


class CudaProvider(SavingProvider):
    folds_shapes = True

    def __init__(self, config: ProviderConfig, stack: Stack, device: Device | None) -> None:
        """With no device it only compiles, for the option `arch`."""
        options, self._stack, self._device = config.options, stack, device
        assert config.evaluate is not None
        # Shape arithmetic is folded even with optimizations off: no plan could be made otherwise.
        self._simplifier = Simplifier(evaluate=config.evaluate)
        self._replays = options["enable_cuda_graph"]
        self._target = Target(
            capability=capability_of(options["arch"]) if options["arch"] else _own(device),
            tf32=options["use_tf32"],
            cudnn=options["use_cudnn"] and (device is None or _has_cudnn(stack)),
            fuse=config.optimize,
        )
        self.memory = memory_of_card(options["device_id"])
        if device and not compatibility.runs_on(self._target.capability, _own(device)):
            raise InvalidArgument(f"cuda: {options['arch']} does not run on this sm_{_own(device)}")
        if config.compile_only:  # or every partition would fail, and be left to the next provider
            self._check_target()
        if device and options["user_compute_stream"] is not None:
            self.stream = CudaStream(device, options["user_compute_stream"])

    def get_capability(self, graph: Graph) -> Capability:
        return capability_of_graph(graph, self._simplifier, self._target)

    def compile(self, partition: Graph) -> Program:
        bundle = lower_partition(partition, self._simplifier, self._target, self._cubin)
        return CudaProgram(bundle, self._executable(bundle), is_kept=True)

    def input_memories(self, partition: Graph, program: Program) -> Sequence[MemoryInfo]:
        assert isinstance(program, CudaProgram)
        return [HOST if on_host else self.memory for on_host in program.on_host]

    def describe(self, program: Program) -> str:
        assert isinstance(program, CudaProgram)
        steps = ", ".join(f"{count} {kind}" for kind, count in sorted(program.steps.items()))
        return f"{self._device.card.name if self._device else 'no card'}; steps: {steps or 'none'}"

    def compatibility_info(self) -> str:
        try:
            version = self._stack.nvrtc.version
        except ProviderUnavailable:  # then nothing gets compiled, and `compile` says why
            version = "none"
        return compatibility.describe(self._target.capability, version)

    def save(self, program: Program) -> bytes:
        if not isinstance(program, CudaProgram) or program.bundle is None:
            raise Unsupported("a loaded CUDA program cannot be saved again")
        return storage.to_bytes(program.bundle)

    def load(self, partition: Graph, data: bytes) -> Program:
        bundle = storage.from_bytes(data)
        return CudaProgram(bundle, self._executable(bundle), is_kept=False)

    def _cubin(self, text: str) -> bytes:
        self._check_target()
        return self._stack.nvrtc.compile(text, self._target.capability).cubin

    def _check_target(self) -> None:
        nvrtc, capability = self._stack.nvrtc, self._target.capability
        if capability not in nvrtc.capabilities:
            known = ", ".join(f"sm_{each}" for each in nvrtc.capabilities)
            raise Unsupported(f"NVRTC {nvrtc.version} has no sm_{capability}. It has {known}")

    def _executable(self, bundle: Bundle) -> Executable | None:
        return Executable(self._device, bundle, replays=self._replays) if self._device else None


def _own(device: Device | None) -> int:
    assert device is not None
    return device.card.capability


def _has_cudnn(stack: Stack) -> bool:
    try:
        _ = stack.cudnn
    except ProviderUnavailable:
        return False
    return True
