"""IOBinding: inputs and outputs in the memory that the user chooses."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

from epkit.memory.value import ElementType, OrtValue, check_writable, checked_shape, element_dtype
from epkit.providers.device_memory import DeviceMemory
from epkit.providers.memory_info import named_memory
from epkit.session.arrangement import Arrangement, KeptArrangement, Target
from epkit.session.feeds import Feeds
from epkit_api import HOST, DeviceTensor, InvalidArgument
from epkit_api.contract.options import suggestion
from epkit_api.toolkit.ownership import copied


class _Session(Protocol):
    def _bindable(self) -> tuple[Collection[str], Collection[str]]: ...


class IOBinding:
    """It serves one run at a time. Bound inputs are read afresh by each run."""

    def __init__(self, session: _Session) -> None:
        self._input_names, self._output_names = session._bindable()
        self.inputs: dict[str, Any] = {}
        self.targets: dict[str, Target] = {}
        self.results: dict[str, OrtValue] = {}
        self._rebound: set[str] = set()
        self._numbering: Mapping[str, int] | None = None
        self._numbered: dict[int, Target] = {}
        self._names: dict[int, str] = {}
        self._latest: KeptArrangement | None = None
        self._homes: dict[tuple[str, int], DeviceMemory | None] = {}

    def numbered(
        self, numbering: Mapping[str, int], indices_of: Callable[[list[str]], list[int]]
    ) -> Mapping[int, Target]:
        """For the session: the targets by its own `numbering`, which `indices_of` applies."""
        if numbering is not self._numbering:
            if not self.targets:
                raise InvalidArgument("no output is bound. Call bind_output first")
            self._names = dict(zip(indices_of(list(self.targets)), self.targets, strict=True))
            self._numbered = dict(zip(self._names, self.targets.values(), strict=True))
            self._numbering = numbering
        return self._numbered

    def arrange(
        self, checker: Feeds, feeds: Mapping[str, Any], targets: Mapping[int, Target]
    ) -> Arrangement:
        """For the session. It is the last run's arrangement, as long as that can be kept."""
        latest, self._latest = self._latest, None  # an error may leave it half changed
        is_alike = latest is not None and latest.targets is targets
        if latest is None or not (is_alike and latest.follows(checker, feeds, self._rebound)):
            latest = KeptArrangement(checker, feeds, targets)
        self._rebound.clear()
        self._latest = latest
        return latest

    def keep(self, made: Mapping[int, OrtValue]) -> None:
        """For the session: the outputs that were bound to no tensor."""
        self.results.update(zip(map(self._names.__getitem__, made), made.values(), strict=True))

    def bind_cpu_input(self, name: str, arr_on_cpu: object) -> None:
        self._rebound.add(_known("input", name, self._input_names))
        self.inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Bind contiguous memory by its address. The caller keeps it alive."""
        home = self._home(device_type, device_id)
        self.bind_ortvalue_input(name, _at(home, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        check_writable(ortvalue.tensor, f"the tensor bound to '{name}'")
        self._aim(name, ortvalue.tensor)
        self.results[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """With no address, each run makes a new tensor on that device."""
        if buffer_ptr is None:
            home = self._home(device_type, device_id)
            self._aim(name, home.info if home else HOST)
            self.results.pop(name, None)
        elif element_type is None or shape is None:
            raise InvalidArgument(
                "an output bound by its address needs an element_type and a shape"
            )
        else:
            value = _at(self._home(device_type, device_id), element_type, shape, buffer_ptr)
            self.bind_ortvalue_output(name, value)

    def get_outputs(self) -> list[OrtValue]:
        """The last run's outputs, in the order in which they were bound."""
        try:
            return list(map(self.results.__getitem__, self.targets))
        except KeyError as error:
            message = f"'{error.args[0]}' has no value yet. Call run_with_iobinding first"
            raise InvalidArgument(message) from None

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            value.numpy() if isinstance(value.item, DeviceTensor) else copied(value.item)
            for value in self.get_outputs()
        ]

    def clear_binding_inputs(self) -> None:
        self.inputs.clear()
        self._latest = None

    def clear_binding_outputs(self) -> None:
        self.targets.clear()
        self.results.clear()
        self._numbered, self._numbering, self._latest = {}, None, None

    def synchronize_inputs(self) -> None:
        """Wait for the devices of the bound inputs, which another library may still be filling."""
        values = [value for value in self.inputs.values() if isinstance(value, OrtValue)]
        for home in {value.home for value in values if value.home}:
            home.synchronize()

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for: a run returns when its outputs are complete."""

    def _aim(self, name: str, target: Target) -> None:
        if self.targets.get(_known("output", name, self._output_names)) is not target:
            self._numbering = None
            self.targets[name] = target

    def _home(self, device_type: str, device_id: int) -> DeviceMemory | None:
        key = device_type, device_id
        if key not in self._homes:
            self._homes[key] = named_memory(device_type, device_id)
        return self._homes[key]


def _known(kind: str, name: str, names: Collection[str]) -> str:
    if name not in names:
        hint = suggestion(name, sorted(names))
        raise InvalidArgument(f"the model has no {kind} '{name}'. {hint}")
    return name


def _at(
    home: DeviceMemory | None, element_type: ElementType, shape: Sequence[int], address: int
) -> OrtValue:
    dtype = element_dtype(element_type)
    tensor = DeviceTensor(home.info if home else HOST, address, dtype, checked_shape(shape))
    if dtype.hasobject:
        raise InvalidArgument("strings cannot be bound by their address")
    if (address <= 0 or address % dtype.alignment) and tensor.size:
        raise InvalidArgument(f"{address:#x} is not the address of {dtype} elements")
    return OrtValue(tensor, home) if home else OrtValue(tensor.as_array())
