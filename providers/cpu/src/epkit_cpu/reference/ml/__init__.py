"""The machinery behind the operators of ai.onnx.ml."""
