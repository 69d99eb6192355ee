"""Saving a run as a model that needs no dctvision."""

from pathlib import Path

from dctvision.base.errors import unknown
from dctvision.base.files import StrPath, refuse_existing
from dctvision.models.export import export_onnx, export_timm
from dctvision.training.framing import crop_of
from dctvision.training.run import Run

_EXPORTERS = {"timm": export_timm, "onnx": export_onnx}


def export(run: StrPath, out: StrPath, format: str = "timm", *, overwrite: bool = False) -> Path:
    """Write a run's model as an RGB model: a timm folder, or an ONNX file."""
    if format not in _EXPORTERS:
        raise unknown("format", format, _EXPORTERS)
    opened = Run.open(run)
    refuse_existing(Path(out), overwrite)
    settings = opened.settings
    _EXPORTERS[format](
        opened.load_model(), crop_of(settings), settings.pipeline != "rgb", Path(out)
    )
    return Path(out)
