"""epkit's provider for OpenVINO: Intel's CPU, GPU and NPU runtime."""
