"""Qualcomm's NPU, through Qualcomm's own ONNX Runtime plugin."""
