"""The provider for NVIDIA GPUs."""
