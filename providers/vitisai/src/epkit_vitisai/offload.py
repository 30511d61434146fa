"""Proof that a partition reached the NPU. AMD's runtime uses the CPU in silence when it did not."""

import json
from pathlib import Path

import onnx

from epkit_api import ProviderError
from epkit_vitisai.installation import REPORT_NAME

_ON_NPU = ("NPU", "VAIML")
_ON_CPU = ("CPU", "VITIS_EP_CPU")


def prove_offload(context_model: bytes, cache_folder: Path, *, needs_report: bool) -> str:
    """The evidence in words, or else an error. A report, where there is one, has the last word."""
    nodes = onnx.ModelProto.FromString(context_model).graph.node
    compiled = sum(node.op_type == "EPContext" for node in nodes)
    if not compiled:
        raise ProviderError("AMD's runtime compiled no node, and would run them all on the CPU")
    counts = _reported(cache_folder / REPORT_NAME)
    if counts is None:
        if needs_report:
            raise ProviderError(
                "AMD's runtime left no readable report of what reached the NPU. "
                "offload_proof=context accepts its compiled model as proof instead"
            )
        return f"{compiled} compiled, {len(nodes) - compiled} on the worker's CPU; no NPU report"
    on_npu, on_cpu = (sum(counts.get(name, 0) for name in names) for names in (_ON_NPU, _ON_CPU))
    if on_npu <= 0:
        raise ProviderError(f"AMD's runtime reports no node on the NPU, and {on_cpu} on the CPU")
    return f"{on_npu} nodes on the NPU, {on_cpu} on the worker's CPU"


def _reported(path: Path) -> dict[str, int] | None:
    try:
        rows = json.loads(path.read_bytes())["deviceStat"]
        return {row["name"]: int(row.get("nodeNum", 0)) for row in rows}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
