"""Finding installed providers. pluggy serves discovery alone; all that follows is plain objects."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import importlib_metadata
import pluggy

from epkit_api.contract.devices import HardwareDevice
from epkit_api.contract.provider import API_VERSION, ProviderFactory
from epkit_api.errors import ProviderUnavailable
from epkit_api.failures import is_shortage
from epkit_api.records import record

GROUP = "epkit"

hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)


class Hooks:
    """What the module that an entry point names may define, each marked with `@hookimpl`."""

    @_hookspec
    def epkit_provider_factories(self) -> Iterable[ProviderFactory]:
        """The plugin's factories."""
        raise NotImplementedError

    @_hookspec(firstresult=True)
    def epkit_load_provider_library(
        self, name: str, path: Path, hardware: Sequence[HardwareDevice]
    ) -> Sequence[ProviderFactory] | None:
        """The factories in a library that a user registers, or None if it is of another kind."""
        raise NotImplementedError


LibraryHost: TypeAlias = Callable[..., Sequence[ProviderFactory] | None]
"""A plugin's `epkit_load_provider_library`. It takes its arguments by keyword."""


@record
class Plugin:
    """One entry point: the factories that it gave, or why it gave none."""

    name: str
    distribution: str
    factories: tuple[ProviderFactory, ...] = ()
    problem: ProviderUnavailable | None = None
    library_host: LibraryHost | None = None


def load_plugins() -> list[Plugin]:
    """Load each entry point by itself, so that a broken one harms no other."""
    return sorted(
        map(_load, importlib_metadata.entry_points(group=GROUP)),
        key=lambda plugin: (plugin.distribution, plugin.name),
    )


def check_factory(factory: object) -> ProviderFactory:
    """Return the factory if this epkit can use it, or raise ProviderUnavailable."""
    cure = "See docs/writing-a-provider.md"
    if not isinstance(factory, ProviderFactory):
        raise ProviderUnavailable(f"{factory!r} is not an instance of ProviderFactory", cure)
    for member in ("name", "vendor", "version", "api_version"):
        if not hasattr(factory, member):
            raise ProviderUnavailable(f"{type(factory).__name__} has no '{member}'", cure)
    major, minor = factory.api_version
    if major != API_VERSION[0] or minor > API_VERSION[1]:
        older = "the provider" if major < API_VERSION[0] else "epkit"
        have = ".".join(map(str, API_VERSION))
        cause = f"{factory.name} needs provider API version {major}.{minor}, and epkit has {have}"
        raise ProviderUnavailable(cause, f"Upgrade {older}")
    return factory


def _distribution_of(entry: importlib_metadata.EntryPoint) -> str:
    """`dist.name` would import a parser of mail, which takes 5 ms."""
    if entry.dist is None:
        return entry.module
    lines = (entry.dist.read_text("METADATA") or "").partition("\n\n")[0].split("\n")
    names = (line.removeprefix("Name:").strip() for line in lines if line.startswith("Name:"))
    return next(names, None) or entry.dist.name


def _load(entry: importlib_metadata.EntryPoint) -> Plugin:
    distribution = _distribution_of(entry)
    cure = f"Reinstall or uninstall {distribution}"
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(Hooks)
    try:
        manager.register(entry.load())
        found = [f for answer in manager.hook.epkit_provider_factories() for f in answer]
        loader = manager.hook.epkit_load_provider_library
        host = loader if loader.get_hookimpls() else None
        if not found and not host:
            raise ProviderUnavailable(f"{entry.value} has no epkit_provider_factories hook", cure)
        return Plugin(entry.name, distribution, tuple(map(check_factory, found)), None, host)
    except ProviderUnavailable as problem:
        return Plugin(entry.name, distribution, problem=problem.detached())
    except (Exception, SystemExit) as error:
        if is_shortage(error):
            raise  # or the plugin would count as broken for the life of the process
        cause = f"{entry.value} failed to load: {type(error).__name__}: {error}"
        return Plugin(entry.name, distribution, problem=ProviderUnavailable(cause, cure))
