"""The table of labels: what folders and manifests say about each image."""
