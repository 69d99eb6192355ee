"""What an exported model records about its input and its outputs."""

from typing import Any

from dctvision.models.classifier import Classifier
from dctvision.models.sizes import Size, sides
from dctvision.models.timm_models import CROP_MODES
from dctvision.transforms.crop import Crop

SIGN = "exif_transpose"
"""A key that every export of ours has, which shows that --overwrite may replace the file."""


def describe_input(size: Size, crop: Crop) -> dict[str, Any]:
    """How evaluation frames a picture, in timm's terms, so that timm's transform does the same."""
    return {
        "input_size": [3, *sides(size)],
        "interpolation": "bilinear",
        "crop_pct": crop.center,
        "crop_mode": CROP_MODES[_fit(crop)],
    }


def describe_training(model: Classifier, crop: Crop) -> dict[str, Any]:
    """The classes, and the framing in our own terms, which can say more than timm's."""
    framing = {"fit": _fit(crop), "center_crop": crop.center, "levels": crop.levels}
    return {
        "label_names": model.classes,
        "framing": framing,
        "training_flip": crop.flip,
        "antialias": True,
        SIGN: True,
    }


def _fit(crop: Crop) -> str:
    """The crop's fit. Block-aligned boxes follow the picture's shape, so count as a stretch."""
    return "pad" if crop.pad else "stretch" if crop.stretch or crop.blocks else "crop"
