"""What an exported model records about its input and its outputs."""

from typing import Any

from dctvision.models.classifier import Classifier
from dctvision.models.sizes import Size, sides
from dctvision.transforms.crop import Crop

SIGN = "exif_transpose"
"""A key that every export of ours has, by which we know a file that we may replace."""


def describe_input(size: Size, crop: Crop) -> dict[str, Any]:
    """How evaluation frames a picture, in timm's terms, so that timm's transform does the same."""
    return {
        "input_size": [3, *sides(size)],
        "interpolation": "bilinear",
        "crop_pct": crop.center,
        "crop_mode": "squash" if crop.stretch or crop.blocks else "center",
    }


def describe_training(model: Classifier, crop: Crop) -> dict[str, Any]:
    """What timm has no terms for."""
    return {"label_names": model.classes, "antialias": True, SIGN: True}
