"""A GPU made of the host, for the provider's real plans and the real text of its kernels.

It takes the place of the driver, NVRTC, cuBLAS and cuDNN, and is stricter than they are.
"""

from epkit_api import DeviceType, HardwareDevice
from epkit_cuda.discovery import NVIDIA
from epkit_cuda.nvidia.inventory import Card, Inventory
from epkit_cuda.plugin import CudaFactory
from tests.cuda.stand_in.compiler import HostCompiler
from tests.cuda.stand_in.cublas import HostCublas
from tests.cuda.stand_in.cublaslt import HostCublasLt
from tests.cuda.stand_in.cudnn import HostCudnn
from tests.cuda.stand_in.driver import HostDriver


class HostStack:
    def __init__(self, capabilities):
        self.cards = [Card("Stand-in", capability, "", 2**30) for capability in capabilities]
        self.driver = HostDriver()
        self.nvrtc = HostCompiler()
        self.cublas, self.cudnn = HostCublas(self.driver), HostCudnn(self.driver)
        self.cublaslt = HostCublasLt(self.driver)

    def inventory(self):
        return Inventory(13000, self.cards)


class HostFactory(CudaFactory):
    def __init__(self, *capabilities):
        super().__init__()
        self.stack = HostStack(capabilities or [80])

    def discover_hardware(self):
        return [HardwareDevice(type=DeviceType.GPU, vendor_id=NVIDIA)]
