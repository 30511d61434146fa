"""Every provider that this process knows, usable or not."""

from collections.abc import Sequence
from dataclasses import dataclass

from epkit.providers.registry import Entry, registry
from epkit_api import ProviderDevice


@dataclass(frozen=True)
class DeviceReport:
    type: str
    vendor: str
    vendor_id: int
    device_id: int
    metadata: dict[str, str]
    options: dict[str, str]
    """The provider options that select it."""


@dataclass(frozen=True)
class OptionReport:
    name: str
    type: str
    default: object
    choices: Sequence[object]
    help: str


@dataclass(frozen=True, kw_only=True)
class ProviderReport:
    name: str
    short_name: str
    origin: str
    vendor: str
    version: str
    usable: bool
    default: bool
    """Whether a session takes it if given no list."""
    cause: str
    cure: str
    devices: list[DeviceReport]
    options: list[OptionReport]


def inventory() -> list[ProviderReport]:
    """The usable providers come first."""
    return sorted(map(_provider, registry().entries), key=lambda report: not report.usable)


def _provider(entry: Entry) -> ProviderReport:
    factory, problem = entry.factory, entry.problem
    return ProviderReport(
        name=entry.name,
        short_name=factory.short_name if factory else entry.name,
        origin=entry.origin,
        vendor=factory.vendor if factory else "",
        version=factory.version if factory else "",
        usable=problem is None,
        default=problem is None and (entry.is_fallback or any(d.automatic for d in entry.devices)),
        cause=problem.cause if problem else "",
        cure=problem.cure if problem else "",
        devices=[_device(device) for device in entry.devices],
        options=[
            OptionReport(o.name, o.type.__name__, o.default, list(o.choices), o.help)
            for o in (factory.options if factory else ())
        ],
    )


def _device(device: ProviderDevice) -> DeviceReport:
    hardware = device.hardware
    return DeviceReport(
        hardware.type.name,
        hardware.vendor,
        hardware.vendor_id,
        hardware.device_id,
        {**hardware.metadata, **device.metadata},
        dict(device.options),
    )
