"""The worker's script. It runs under AMD's interpreter, with only numpy and onnxruntime."""

import importlib
import importlib.metadata
import os
from pathlib import Path
from typing import Any

from epkit_api.toolkit.worker import Call, serve

_VERSIONED = ("voe", "flexml")


class Server:
    """Each public method answers one kind of request."""

    def __call__(self, request: list[Any], call: Call) -> object:
        action, *arguments = request
        self._call = call
        return getattr(self, action)(*arguments)

    def start(self, ep_name: str, ep_library: str) -> str:
        """Load the runtime, and return its version."""
        self._ort = ort = importlib.import_module("onnxruntime")
        if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":
            ort.disable_telemetry_events()  # its builds for Windows do not read the variable
        self._ep_name = ep_name
        self._devices: list[Any] = []
        if ep_library:
            ort.register_execution_provider_library(ep_name, ep_library)
            self._devices = [d for d in ort.get_ep_devices() if d.ep_name == ep_name][:1]
        if not self._devices and (ep_library or ep_name not in ort.get_available_providers()):
            raise LookupError(f"onnxruntime {ort.__version__} offers no {ep_name}")
        versions = [f"onnxruntime {ort.__version__}"]
        for device in self._devices:
            versions.append(f"plugin {device.ep_metadata.get('version')}")
        for name in _VERSIONED:
            versions += [f"{name} {d.version}" for d in importlib.metadata.distributions(name=name)]
        return ", ".join(versions)

    def compile(self, source: str, target: str, settings: dict[str, Any]) -> None:
        """Write the EPContext model for the model at `source`."""
        options = self._ort.SessionOptions()
        options.add_session_config_entry("ep.context_enable", "1")
        options.add_session_config_entry("ep.context_embed_mode", "1")
        options.add_session_config_entry("ep.context_file_path", target)
        self._session(source, options, settings)

    def load(self, key: int, model: bytes, settings: dict[str, Any], profile_prefix: str) -> None:
        options = self._ort.SessionOptions()
        if profile_prefix:
            options.enable_profiling, options.profile_file_prefix = True, profile_prefix
        self._call.objects[key] = self._session(model, options, settings)

    def run(self, key: int, feeds: dict[str, object], outputs: list[str]) -> object:
        options = self._ort.RunOptions()
        self._call.on_cancel(lambda: setattr(options, "terminate", True))
        return self._call.objects[key].run(outputs, feeds, options)

    def end_profiling(self, key: int) -> list[object]:
        """The runtime's base timestamp, and its trace."""
        session = self._call.objects[key]
        base_ns, path = session.get_profiling_start_time_ns(), session.end_profiling()
        return [base_ns, Path(path).read_bytes() if path else b"[]"]

    def _session(self, model: str | bytes, options: Any, settings: dict[str, Any]) -> Any:
        options.intra_op_num_threads = settings["threads"]
        if settings["custom_ops_library"]:
            options.register_custom_ops_library(settings["custom_ops_library"])
        providers = None
        if self._devices:
            options.add_provider_for_devices(self._devices, settings["options"])
        else:
            providers = [(self._ep_name, settings["options"])]
        # With its fallback on, onnxruntime answers a failure by using the CPU.
        session = self._ort.InferenceSession(model, options, providers, enable_fallback=0)
        session.disable_fallback()
        if self._ep_name not in session.get_providers():
            raise RuntimeError(f"onnxruntime made the session without {self._ep_name}")
        return session


if __name__ == "__main__":
    serve(Server())
