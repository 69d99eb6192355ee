"""Crop and resize, augmentations and policies."""
