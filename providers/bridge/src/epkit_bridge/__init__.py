"""ONNX Runtime's plugin ABI, in both directions."""
