"""The provider that a session gets."""

import hashlib
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

from epkit_api import (
    Capability,
    Graph,
    InvalidArgument,
    ProfileEvent,
    Program,
    ProviderConfig,
    SavingProvider,
    Unsupported,
)
from epkit_api.toolkit.export import to_onnx
from epkit_vitisai import compatibility
from epkit_vitisai.claims import claim
from epkit_vitisai.compiled import Compiled
from epkit_vitisai.npus import PHOENIX
from epkit_vitisai.offload import prove_offload
from epkit_vitisai.options import checked, for_vendor
from epkit_vitisai.program import NpuProgram
from epkit_vitisai.refusals import is_passable
from epkit_vitisai.runtime import Runtime, Source


class VitisAiProvider(SavingProvider):
    static_shapes = True
    unshared_dequantizers = True

    def __init__(self, config: ProviderConfig, source: Source) -> None:
        self._config, self._options = config, checked(config.options)
        self._vendor_options = for_vendor(self._options)
        self._is_phoenix = config.devices[0].metadata["family"] == PHOENIX
        if self._is_phoenix:
            self._vendor_options.setdefault("target", "X1")
            if "xclbin" not in self._vendor_options:
                self._vendor_options["xclbin"] = str(source.installation.phoenix_xclbin())
        elif "xclbin" in self._vendor_options:
            raise InvalidArgument(f"vitisai: 'xclbin' is only for {PHOENIX}")
        files = [self._vendor_options.get(name) for name in ("config_file", "xclbin")]
        self._files_digest = compatibility.digest_of(filter(None, files))
        self._runtime = Runtime(source)
        self._programs: weakref.WeakSet[NpuProgram] = weakref.WeakSet()
        self._profile: _Profile | None = None

    def get_capability(self, graph: Graph) -> Capability:
        floats = bool(self._options["bf16"] or self._options["config_file"])
        return claim(graph, floats=floats, int8_only=self._is_phoenix)

    def compile(self, partition: Graph) -> Program:
        for value in partition.inputs + partition.outputs:
            if not is_passable(value):
                raise Unsupported(f"a {value.type} cannot pass to or from AMD's runtime")
        model = to_onnx(partition).model
        data = model.SerializeToString()
        key = self._cache_key(data)
        with tempfile.TemporaryDirectory(prefix="epkit-vitisai-") as scratch:
            source, target = Path(scratch, "partition.onnx"), Path(scratch, "context.onnx")
            source.write_bytes(data)
            cache = self._options["cache_dir"] or scratch
            # The report is written only with the cache on disk, which BF16 needs too.
            settings = self._settings(key, cache_dir=cache, enable_cache_file_io_in_mem="0")
            with self._runtime.turn("compiling") as process:
                request = ["compile", str(source), str(target), settings]
                process.call(request, timeout=self._options["compile_timeout"])
            context_model = target.read_bytes() if target.exists() else b""
            needs_report = self._options["offload_proof"] == "report"
            offload = prove_offload(context_model, Path(cache, key), needs_report=needs_report)
        inputs, outputs = (
            [v.name for v in side] for side in (model.graph.input, model.graph.output)
        )
        return self._program(Compiled(inputs, outputs, key, offload, context_model))

    def describe(self, program: Program) -> str:
        assert isinstance(program, NpuProgram)
        return program.compiled.offload

    def compatibility_info(self) -> str:
        return compatibility.describe(self._config.devices[0], self._files_digest)

    def save(self, program: Program) -> bytes:
        assert isinstance(program, NpuProgram)
        return program.compiled.packed()

    def load(self, partition: Graph, data: bytes) -> Program:
        return self._program(Compiled.unpacked(data))

    def start_profiling(self, base_timestamp_ns: int) -> None:
        self._profile = _Profile(base_timestamp_ns)

    def end_profiling(self) -> Sequence[ProfileEvent]:
        profile, self._profile = self._profile, None
        if profile is None:
            return ()
        return [e for program in self._programs for e in program.end_profiling(profile.base_ns)]

    def _program(self, compiled: Compiled) -> NpuProgram:
        """A fresh compile too runs from its stored form, so that the two cannot differ."""
        settings = self._settings(compiled.cache_key)
        folder = self._profile.folder if self._profile else None
        program = NpuProgram(self._runtime, compiled, settings, self._options, folder)
        if not self._config.compile_only:
            program.load()
        self._programs.add(program)
        return program

    def _settings(self, cache_key: str, **more: str) -> dict[str, object]:
        return {
            "options": {**self._vendor_options, "cache_key": cache_key, **more},
            "threads": self._config.threads,
            "custom_ops_library": self._options["custom_ops_library"],
        }

    def _cache_key(self, model: bytes) -> str:
        """AMD's own key may come from names and shapes alone, and so mix up two sets of weights."""
        facts = [self.compatibility_info(), self._vendor_options, self._options["cache_key"]]
        digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
        digest.update(model)
        return digest.hexdigest()[:32]


class _Profile:
    def __init__(self, base_ns: int) -> None:
        self.base_ns, self.folder = base_ns, Path(tempfile.mkdtemp(prefix="epkit-vitisai-"))
        weakref.finalize(self, _remove, self.folder, os.getpid())


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a fork's exit must leave its parent's traces
        shutil.rmtree(folder, ignore_errors=True)
