"""Loading a bundle's code, and the libraries that it calls."""

from collections.abc import Mapping
from functools import partial

from epkit_api.lowering.plan import Bundle
from epkit_api.toolkit.sharing import shared
from epkit_cuda import archive
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.libraries import open_libraries
from epkit_cuda.step_kinds import KERNELS


class _Module:
    def __init__(self, device: Device, cubin: bytes) -> None:
        self.handle = device.driver.load_module(cubin)
        device.release_with(self, device.driver.unload_module, self.handle)


class Functions(dict[str, int]):
    """The kernels by name. Their code stays loaded for as long as this lives."""

    def __init__(self, device: Device, cubins: Mapping[str, bytes]) -> None:
        """Programs share a module. The device's context must be current."""
        self._modules = {
            name: shared((_Module, device, cubin), partial(_Module, device, cubin))
            for name, cubin in cubins.items()
        }
        for name, module in self._modules.items():
            self[name] = device.driver.function(module.handle, name)


def load(device: Device, bundle: Bundle) -> Functions:
    """A library that is missing shows now, and not at the first run."""
    steps = [step for plan in bundle.plans for step in plan.steps]
    with device.lock, device:
        open_libraries(device, {step.kind for step in steps})
        names = {step.name for step in steps if step.kind in KERNELS}
        return Functions(device, archive.unpacked(bundle.code, names))
