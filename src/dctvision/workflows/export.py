"""Saving a trained model in a form that needs no dctvision."""

from pathlib import Path

from dctvision.base.errors import unknown
from dctvision.base.files import StrPath
from dctvision.models.classifier import Classifier
from dctvision.models.export import export_timm
from dctvision.models.export_onnx import export_onnx, is_onnx_export
from dctvision.models.opening import open_model
from dctvision.settings.framing import FramingSettings
from dctvision.training.framing import crop_of
from dctvision.training.run import Run, is_run
from dctvision.transforms.crop import Crop
from dctvision.workflows.output_kinds import EXPORT
from dctvision.workflows.outputs import claim_file, claim_folder

_FORMATS = ("timm", "onnx")


def export(run: StrPath, out: StrPath, format: str = "timm", *, overwrite: bool = False) -> Path:
    """Write a trained model as an RGB model: a timm folder, or an ONNX file.

    Args:
        run: A run's folder, or anything else that `load_model` opens.
        overwrite: Replace an earlier export. No other file is ever replaced.
    """
    if format not in _FORMATS:
        raise unknown("format", format, _FORMATS)
    if format == "timm":
        with claim_folder(out, EXPORT, overwrite, [Path(run, EXPORT.sign)]) as folder:
            export_timm(*_open(run), folder)
    else:
        file = claim_file(out, overwrite, [run], may_replace=is_onnx_export)
        export_onnx(*_open(run), file)
    return Path(out)


def _open(source: StrPath) -> tuple[Classifier, Crop, bool]:
    """The model, how its pictures were framed, and whether it was trained on tiles."""
    if not is_run(source):
        model = open_model(source)
        return model, crop_of(FramingSettings(**model.framing)), False
    run = Run.open(source)
    saw_tiles = run.settings.pipeline != "rgb" and run.settings.input_form != "pixels"
    return run.load_model(), crop_of(run.settings), saw_tiles
