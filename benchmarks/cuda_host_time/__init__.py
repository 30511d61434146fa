"""What a run on CUDA costs the host, measured against a driver that does nothing."""
