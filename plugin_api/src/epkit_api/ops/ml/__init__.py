"""The models that ai.onnx.ml operators hold in their attributes, checked and as arrays."""

DOMAIN = "ai.onnx.ml"
