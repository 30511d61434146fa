"""ONNX Runtime's plugin ABI, in both directions."""

from epkit_bridge.export import export_to_onnxruntime

__all__ = ["export_to_onnxruntime"]
