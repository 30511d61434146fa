"""An epkit provider inside stock ONNX Runtime."""

from collections.abc import Mapping

from epkit_api import ProviderFactory


def export_to_onnxruntime(
    provider: str | ProviderFactory, options: Mapping[str, object] | None = None
) -> str:
    """Register a factory, or an installed provider by its name, with this process's onnxruntime.

    Returns the name to put in `providers=[...]`. `options` are defaults, which a session's
    provider options override. Exporting the same provider again gives the same name.
    """
    # Every process with epkit imports this package, and few need cffi or onnxruntime.
    from epkit_bridge.export.registration import register

    return register(provider, options or {})
