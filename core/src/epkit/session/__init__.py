"""The API that users call, spelt as ONNX Runtime spells it."""
