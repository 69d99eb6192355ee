"""Trained models as ONNX files."""

import json
import warnings
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor, nn

from dctvision.base.errors import InputError
from dctvision.base.files import replacing
from dctvision.dct.pixels import from_rgb
from dctvision.models.classifier import Classifier
from dctvision.models.export_notes import SIGN, describe_input, describe_training
from dctvision.models.sizes import sides
from dctvision.transforms.crop import Crop


class _ThroughTiles(nn.Module):
    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model(from_rgb(images, torch.float32))


def export_onnx(model: Classifier, crop: Crop, saw_tiles: bool, file: Path) -> None:
    """Write one file. Its input is RGB in [0, 1]; normalisation is inside."""
    _import_onnx()
    size = model.size if saw_tiles else model.pixel_size
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            (_ThroughTiles(model) if saw_tiles else model).eval(),
            (torch.rand(2, 3, *sides(size)),),
            input_names=["images"],
            output_names=["logits"],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program is not None
    notes = describe_input(size, crop) | describe_training(model, crop)
    notes |= {"mean": [0] * 3, "std": [1] * 3}
    program.model.metadata_props.update({key: json.dumps(value) for key, value in notes.items()})
    with replacing(file) as partial:
        program.save(partial, external_data=False)


def is_onnx_export(file: Path) -> bool:
    """Whether `export_onnx` wrote this file."""
    onnx = _import_onnx()
    try:
        notes = onnx.load(file, "protobuf", load_external_data=False).metadata_props
    except Exception:  # The parser's errors belong to protobuf, which only onnx depends on.
        return False
    return SIGN in [note.key for note in notes]


def _import_onnx() -> ModuleType:
    try:
        import onnx
        import onnxscript  # noqa: F401
    except ImportError:
        raise InputError("ONNX export needs: pip install 'dctvision[onnx]'") from None
    return onnx
