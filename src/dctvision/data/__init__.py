"""Data sets, manifests, the order of an epoch, and the loaders."""
