"""epkit's provider for AMD's Ryzen AI NPU, through AMD's own runtime in a worker process."""
