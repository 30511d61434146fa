"""Races on an NVIDIA GPU: exported networks, and text generation."""
