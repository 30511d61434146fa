"""From the provider list that a user gives to the providers of a session."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import Any, TypeAlias

from epkit.providers.device_memory import DeviceMemory, blaming, shared_arenas
from epkit.providers.isolation_options import ISOLATION_OPTIONS
from epkit.providers.registry import Entry, registry
from epkit.system.hardware import discover_hardware
from epkit_api import (
    HOST,
    DeviceType,
    EpkitError,
    FallbackFactory,
    InvalidArgument,
    Node,
    Provider,
    ProviderConfig,
    ProviderDevice,
    ProviderError,
    ProviderFactory,
    Rates,
)
from epkit_api.contract.options import parse_options
from epkit_api.failures import blamed
from epkit_api.plugins import check_factory
from epkit_api.records import dataclass, record
from epkit_api.toolkit.blas import with_thread_limit

SHARED_ARENAS = "session.use_env_allocators"

Options: TypeAlias = Mapping[str, Any]
ProviderSpec: TypeAlias = str | ProviderFactory | tuple[str | ProviderFactory, Options]


@dataclass(frozen=True)
class Request:
    """One entry of a provider list."""

    entry: Entry
    options: Options = field(default_factory=dict)
    devices: Sequence[ProviderDevice] = ()
    """Those that the user chose, if any."""
    is_unasked: bool = False
    """Whether it is in the list only because the user gave none."""

    def __reduce__(self) -> tuple[object, ...]:
        """An installed provider is pickled as its name, and any other as its factory."""
        factory = self.entry.factory
        is_own = factory is not None and self.entry.origin == type(factory).__module__
        provider = factory if is_own else self.entry.name
        return _request, (provider, self.options, self.devices, self.is_unasked)


@record
class ActiveProvider:
    """A provider that was created for a session."""

    request: Request
    factory: ProviderFactory
    config: ProviderConfig
    provider: Provider
    memory: DeviceMemory | None = None
    """None if it works on the host's."""

    @property
    def name(self) -> str:
        return self.factory.name

    @property
    def device(self) -> ProviderDevice:
        """The one that its options select, or else its first."""
        if self.memory:
            return self.memory.device
        chosen = {name: str(value) for name, value in self.config.options.items()}
        selected = (d for d in self.config.devices if d.options.items() <= chosen.items())
        return next(selected, self.config.devices[0])

    @property
    def rates(self) -> Rates | None:
        with blaming(self.name, "stating its rates"):
            rates = self.factory.get_rates(
                self.device if self.config.devices else None, self.config
            )
        if rates and not min(rates.float32, rates.memory, rates.copy_speed) > 0:
            raise ProviderError(f"{self.name} must state speeds above 0, but states {rates}")
        return rates

    @property
    def is_fallback(self) -> bool:
        return self.request.entry.is_fallback


def default_requests(without: DeviceType | None = None) -> list[Request]:
    """Real accelerators that keep the model's precision, then the fallback."""
    requests = []
    for entry in registry().entries:
        offered = () if entry.is_fallback else entry.devices
        if devices := [d for d in offered if d.automatic and d.hardware.type is not without]:
            requests.append(Request(entry, devices[0].options, is_unasked=True))
    return [*requests, Request(registry().fallback)]


def get_available_providers() -> list[str]:
    """The providers that a session takes if given no list, in order."""
    return [request.entry.name for request in default_requests()]


def parse_requests(
    providers: Sequence[ProviderSpec], provider_options: Sequence[Options] | None = None
) -> list[Request]:
    if isinstance(providers, str):
        raise InvalidArgument(f"providers must be a list, such as ['{providers}']")
    if provider_options is not None and len(provider_options) != len(providers):
        raise InvalidArgument(
            f"provider_options has {len(provider_options)} entries, and providers {len(providers)}"
        )
    requests: dict[str, Request] = {}
    for index, spec in enumerate(providers):
        is_pair = isinstance(spec, tuple | list) and len(spec) == 2
        provider, options = (
            spec if is_pair and not isinstance(spec, str | ProviderFactory) else (spec, {})
        )
        options = {**options, **(provider_options[index] if provider_options else {})}
        entry = _entry_for(provider)
        requests.setdefault(entry.name, Request(entry, options))
    return list(requests.values())


def _request(
    provider: object, options: Options, devices: Sequence[ProviderDevice], is_unasked: bool = False
) -> Request:
    return Request(_entry_for(provider), options, devices, is_unasked)


def _entry_for(provider: object) -> Entry:
    if isinstance(provider, ProviderFactory):
        return Entry(check_factory(provider).name, type(provider).__module__, provider)
    if not isinstance(provider, str):
        raise InvalidArgument(
            f"a provider is a name, a factory or a (name, options) pair, not {provider!r}"
        )
    try:
        return registry().find(provider)
    except InvalidArgument:
        # A well-formed name far from any installed one is another machine's provider, no typo.
        if not provider.endswith("ExecutionProvider") or registry().meant_by(provider):
            raise
    return Entry(provider, "", None, registry().not_installed(provider))


def typed_options(factory: ProviderFactory, given: Options) -> dict[str, Any]:
    """The factory's own options, and those that core has for every provider."""
    declared = [*factory.options, *ISOLATION_OPTIONS]
    names = {option.name for option in declared}
    free = {k: str(v) for k, v in given.items() if factory.takes_any_option and k not in names}
    checked = {name: value for name, value in given.items() if name not in free}
    return free | parse_options(declared, checked, factory.short_name)


def create_in_process(
    request: Request, factory: ProviderFactory, config: ProviderConfig
) -> ActiveProvider:
    """`config` has the typed options. Its devices are found here, unless the user chose some."""
    entry = request.entry
    try:
        devices = config.devices or _devices(entry, factory, config)
        config = replace(
            config, devices=devices, evaluate=with_thread_limit(_evaluate, config.threads)
        )
        provider = factory.create_provider(config)
        return ActiveProvider(request, factory, config, provider, _memory(entry, provider, config))
    except EpkitError:
        raise
    except Exception as error:
        raise blamed(error, f"{factory.name} failed to start") from error


def _evaluate(node: Node, inputs: Sequence[Any]) -> Sequence[Any]:
    """Given to a provider only in its own process, since a function cannot be sent to a child."""
    fallback = registry().fallback.factory
    assert isinstance(fallback, FallbackFactory)
    return fallback.evaluate(node, inputs)


def _devices(
    entry: Entry, factory: ProviderFactory, config: ProviderConfig
) -> Sequence[ProviderDevice]:
    if not entry.is_fallback:  # which should not pay for a walk over the buses
        devices = factory.get_devices_for_options(discover_hardware(), config.options)
        if devices:
            return devices
    if entry.problem and not (config.compile_only and factory.has_target(config.options)):
        raise entry.problem
    return entry.devices


def _memory(entry: Entry, provider: Provider, config: ProviderConfig) -> DeviceMemory | None:
    if provider.memory == HOST or config.compile_only:
        return None
    devices = [d for d in (*config.devices, *entry.devices) if d.memory == provider.memory]
    if not devices or entry.factory is None:
        raise ProviderError(f"{entry.name} works in {provider.memory}, which no device of its has")
    shares = config.session_config.get(SHARED_ARENAS) == "1"
    arena = shared_arenas.get(provider.memory) if shares else None
    return DeviceMemory(entry.factory, devices[0], arena, provider)
