"""Whole jobs. Each is one call from Python, and one command."""
