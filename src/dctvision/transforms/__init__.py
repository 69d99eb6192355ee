"""Crop and resize, augmentations and policies."""

from dctvision.transforms import ops as ops
