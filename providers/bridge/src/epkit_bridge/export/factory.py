"""A provider's factory as an OrtEpFactory."""

import re
from collections.abc import Callable, Mapping, Sequence

from epkit_api import (
    DeviceType,
    HardwareDevice,
    ProviderConfig,
    ProviderDevice,
    ProviderFactory,
    ProviderUnavailable,
    Unsupported,
    parse_options,
)
from epkit_api.inference import Evaluate
from epkit_bridge.abi import CData, Compatibility, ffi
from epkit_bridge.abi.vendors import vendor_from_abi
from epkit_bridge.export.api import Api, Callbacks, text_of
from epkit_bridge.export.provider import ExportedProvider
from epkit_bridge.export.running import Host
from epkit_bridge.export.shim import Labelled, point_at_shim


class ExportedFactory:
    """It offers ONNX Runtime one device, the CPU, since that is where the tensors are exchanged."""

    def __init__(
        self, name: str, factory: ProviderFactory, defaults: Mapping[str, str], evaluate: Evaluate
    ) -> None:
        self.name, self.factory, self.defaults, self._evaluate = name, factory, defaults, evaluate
        self.problem: ProviderUnavailable | None = None
        """Why it offered no device."""
        self._labelled = Labelled("OrtEpFactory", name, factory.vendor, _semantic(factory.version))
        self._hardware: list[HardwareDevice] = []
        self._providers: dict[CData, ExportedProvider] = {}

    def struct_for(self, api: Api) -> CData:
        struct = self._labelled.struct
        if struct.CreateEp:  # it is being registered again
            return struct
        self._api, self._callbacks = api, Callbacks(api, self.factory.name)
        checked, plain = self._callbacks.checked, self._callbacks.plain
        point_at_shim(struct, "GetVendor", "epkit_vendor")
        point_at_shim(struct, "GetVersion", "epkit_version")
        point_at_shim(struct, "ReleaseAllocator", "epkit_keep_one")
        plain(struct, "GetVendorId", lambda: 0)
        plain(struct, "IsStreamAware", lambda: False)
        plain(struct, "ReleaseEp", self._release)
        checked(struct, "GetSupportedDevices", self._offer_device)
        checked(struct, "CreateEp", self._create)
        for slot in ("CreateAllocator", "CreateDataTransfer", "CreateSyncStreamForDevice"):
            checked(struct, slot, _answering(ffi.NULL))
        not_ours = _answering(Compatibility.NOT_APPLICABLE)
        checked(struct, "ValidateCompiledModelCompatibilityInfo", not_ours)
        return struct

    def _offer_device(self, found: CData, count: int, offers: CData, _: int, used: CData) -> None:
        devices = list(found[0:count])
        self._hardware = [_hardware(self._api, device) for device in devices]
        used[0], self.problem = 0, None
        try:
            self._hardware += self.factory.discover_hardware()
            self._devices(self._options({}))
        except ProviderUnavailable as problem:
            cause = f"{self.factory.name} is not available: {problem.cause}"
            self.problem = ProviderUnavailable(cause, problem.cure)
            return
        cpu = devices[[device.type for device in self._hardware].index(DeviceType.CPU)]
        create = self._api.ep.CreateEpDevice
        self._api.check(create(self._labelled.struct, cpu, ffi.NULL, ffi.NULL, offers))
        used[0] = 1

    def _create(self, *arguments: CData) -> None:
        *_, session_options, _logger, result = arguments
        api, prefix = self._api, f"ep.{self.name.lower()}."
        pairs = api.get("GetSessionOptionsConfigEntries", session_options)
        with api.owning(pairs, "KeyValuePairs"):
            entries = api.pairs(pairs)
        if entries.get("ep.context_enable") == "1":
            raise Unsupported("an exported provider writes no compiled models. Use `epkit compile`")
        own = {k.removeprefix(prefix): v for k, v in entries.items() if k.startswith(prefix)}
        options = self._options(own)
        config = ProviderConfig(
            devices=self._devices(options),
            options=options,
            session_config=entries,
            evaluate=self._evaluate,
        )
        provider = ExportedProvider(api, self.name, Host(self.factory, config, self._evaluate))
        self._providers[provider.struct] = provider
        result[0] = provider.struct

    def _release(self, struct: CData) -> None:
        self._providers.pop(struct).close()

    def _options(self, given: Mapping[str, str]) -> dict[str, object]:
        return typed_options(self.factory, {**self.defaults, **given})

    def _devices(self, options: Mapping[str, object]) -> Sequence[ProviderDevice]:
        devices = self.factory.get_devices_for_options(self._hardware, options)
        devices = devices or self.factory.get_supported_devices(self._hardware)
        if not devices:
            raise ProviderUnavailable("it supports no device here")
        return devices


def typed_options(factory: ProviderFactory, given: Mapping[str, str]) -> dict[str, object]:
    names = {option.name for option in factory.options}
    free = {k: v for k, v in given.items() if factory.takes_any_option and k not in names}
    checked = {name: value for name, value in given.items() if name not in free}
    return {**free, **parse_options(factory.options, checked, factory.short_name)}


def _semantic(version: str) -> str:
    """ONNX Runtime insists on major.minor.patch."""
    return ".".join(str(int(part)) for part in [*re.findall("[0-9]+", version), 0, 0, 0][:3])


def _answering(answer: object) -> Callable[..., None]:
    """A function that writes `answer` through its last parameter."""

    def write(*arguments: CData) -> None:
        arguments[-1][0] = answer

    return write


def _hardware(api: Api, device: CData) -> HardwareDevice:
    table = api.table
    return HardwareDevice(
        type=DeviceType(table.HardwareDevice_Type(device)),
        vendor=text_of(table.HardwareDevice_Vendor(device)),
        vendor_id=vendor_from_abi(table.HardwareDevice_VendorId(device)),
        device_id=table.HardwareDevice_DeviceId(device),
        metadata=api.pairs(table.HardwareDevice_Metadata(device)),
    )
