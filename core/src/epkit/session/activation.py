"""Creating a session's providers, each in this process or in a child."""

from collections.abc import Sequence
from dataclasses import replace

from epkit.providers.isolation_options import ISOLATION_OPTIONS, Timeouts
from epkit.providers.selection import ActiveProvider, Request, create_in_process, typed_options
from epkit_api import ProviderConfig, ProviderUnavailable
from epkit_api.failures import warn_caller


def activate(requests: Sequence[Request], config: ProviderConfig) -> list[ActiveProvider]:
    """Create the providers. An unusable one is skipped with a warning, if a later one is usable."""
    active = []
    skipped: list[ProviderUnavailable] = []
    for request in requests:
        try:
            active.append(_create(request, config))
        except ProviderUnavailable as problem:
            prefix = (
                f"{request.entry.name} is not available: " if request.entry.is_installed else ""
            )
            skipped.append(ProviderUnavailable(prefix + problem.cause, problem.cure))
            continue
        for unusable in skipped:
            warn_caller(f"{unusable} ({request.entry.name} comes next)")
        skipped = []
    if skipped and not any(provider.is_fallback for provider in active):
        raise skipped[0]
    for unusable in skipped:  # the user prefers the fallback to these anyway
        warn_caller(str(unusable))
    return active


def _create(request: Request, config: ProviderConfig) -> ActiveProvider:
    entry, factory = request.entry, request.entry.factory
    if factory is None:
        raise entry.problem or ProviderUnavailable("it failed to load")
    # A misspelt option is an error even where the provider would be skipped.
    options = typed_options(factory, request.options)
    isolation = {option.name: options.pop(option.name) for option in ISOLATION_OPTIONS}
    config = replace(config, devices=request.devices, options=options)
    if not isolation["isolate"]:
        return create_in_process(request, factory, config)
    from epkit.isolation.proxies import create_isolated  # few sessions need it

    return create_isolated(request, factory, config, Timeouts.of(isolation))
