"""Loading a bundle's code, and the libraries that it calls."""

from epkit_api.lowering.plan import Bundle
from epkit_cuda.runtime.device import Device
from epkit_cuda.step_kinds import KERNELS


class Functions(dict[str, int]):
    """The kernels by name. Their code stays loaded for as long as this lives."""


def load(device: Device, bundle: Bundle) -> Functions:
    """A library that is missing shows now, and not at the first run."""
    steps, functions = [step for plan in bundle.plans for step in plan.steps], Functions()
    with device.lock, device:
        if any(step.kind == "gemm" for step in steps):
            _ = device.cublas
        if any(step.kind == "convolution" for step in steps):
            _ = device.cudnn
        if bundle.code:
            module = device.driver.load_module(bundle.code)
            device.release_with(functions, device.driver.unload_module, module)
            names = {step.name for step in steps if step.kind in KERNELS}
            functions.update({name: device.driver.function(module, name) for name in names})
    return functions
