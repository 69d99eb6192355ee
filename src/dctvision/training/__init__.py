"""The training loop, its methods, run folders and inference."""
