"""Thin layers over NVIDIA's libraries. They hold no policy, and no other module imports those."""
