"""A device with a memory of its own and an H100's rates, which takes nearly every node."""

import numpy as np

import epkit
from epkit_api import (
    HOST,
    Allocator,
    DataTransfer,
    DeviceTensor,
    DeviceType,
    HardwareDevice,
    MemoryInfo,
    ProviderDevice,
)
from epkit_cpu import rates as cpu_rates
from epkit_cuda import rates as cuda_rates
from tests.support.providers import NumpyFactory, NumpyProvider, claiming

CARD = "CardExecutionProvider"
MEMORY = MemoryInfo(name="Card", device_type=DeviceType.GPU, vendor_id=0xCA4D)
H100 = cuda_rates.rates_of(90)
SIXTEEN_CORES = cpu_rates.rates_of(lanes=16, threads=16, has_dot_product=True)


class _Allocator(Allocator):
    memory = MEMORY

    def __init__(self):
        self._blocks = {}

    def allocate(self, nbytes):
        block = np.empty(nbytes + 256, np.uint8)
        address = -(-block.ctypes.data // 256) * 256
        self._blocks[address] = block
        return address

    def free(self, address):
        del self._blocks[address]


class _Transfer(DataTransfer):
    def __init__(self, copies):
        self._copies = copies

    def can_copy(self, source, target):
        return {source, target} <= {HOST, MEMORY}

    def copy(self, source, target, stream):
        self._copies.append(f"{source.memory.name}>{target.memory.name}")
        np.copyto(target.as_array(), source.as_array())


class _Provider(NumpyProvider):
    memory = MEMORY


def _in_own_memory(partition, run):
    def program(inputs, context):
        arrays = [x.as_array() if isinstance(x, DeviceTensor) else x for x in inputs]
        results = run(arrays, context)
        tensors = [context.empty(result.shape, result.dtype) for result in results]
        for tensor, result in zip(tensors, results, strict=True):
            np.copyto(tensor.as_array(), result)
        return tensors

    return program


class CardFactory(NumpyFactory):
    def __init__(self, refused=("Tanh",), rates=H100):
        claim = claiming(lambda node: node.op_type not in refused)
        super().__init__(claim, name="Card", wrap=_in_own_memory)
        self.rates, self.copies = rates, []

    def get_supported_devices(self, hardware):
        card = HardwareDevice(type=DeviceType.GPU)
        return [ProviderDevice(card, automatic=True, memory=MEMORY, rates=self.rates)]

    def create_provider(self, config):
        return _Provider(self)

    def create_allocator(self, device):
        return _Allocator()

    def create_data_transfer(self):
        return _Transfer(self.copies)


def unweighed():
    """Options under which a device keeps all that it claims, however small."""
    options = epkit.SessionOptions()
    options.add_session_config_entry("epkit.disable_placement_by_cost", "1")
    return options
