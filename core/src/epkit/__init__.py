"""epkit: an ONNX runtime in which all hardware is a plugin."""
