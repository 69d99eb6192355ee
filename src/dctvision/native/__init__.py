"""The tools that kernels are written with: compilation, vectors, memory and hashing."""
