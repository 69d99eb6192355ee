"""Typed settings and their defaults. Nothing here imports PyTorch, so `--help` is instant."""
