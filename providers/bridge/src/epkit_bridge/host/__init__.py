"""Hosting an unmodified ONNX Runtime plugin library as an epkit provider."""
