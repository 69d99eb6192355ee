"""The commands that use a trained model. Their docstrings are their help."""

from pathlib import Path
from typing import Annotated, Literal

import dctvision as dv
from dctvision.base.console import notice
from dctvision.cli.app import FLAT, Overwrite, Run, app, given
from dctvision.cli.printing import show_predictions
from dctvision.settings.training import MachineSettings


@app.command(sort_key=3)
def predict(
    run: Run, /, *paths: str, options: Annotated[MachineSettings | None, FLAT] = None
) -> int:
    """Classify images, as CSV on stdout: path,label,confidence.

    Example: dctvision predict runs/first new-photos/ > labels.csv

    Args:
        paths: Files, folders and manifests.
    """
    predictions = dv.predict(run, paths, **given(options))
    show_predictions(predictions)
    failed = sum(each.label is None for each in predictions)
    unread = f", and could not read {failed:,}" if failed else ""
    notice(f"Wrote {len(predictions) - failed:,} predictions to stdout{unread}.")
    return int(failed > 0)


@app.command(sort_key=4)
def export(
    run: Run,
    /,
    *,
    out: Path,
    format: Literal["timm", "onnx"] = "timm",
    overwrite: Overwrite = False,
) -> None:
    """Save a run's model as an ordinary RGB model, which needs no dctvision.

    Example: dctvision export runs/first --format onnx --out model.onnx

    Args:
        out: A folder for timm, or a file for ONNX.
        format: Of the model.
    """
    dv.export(run, out, format, overwrite=overwrite)
    how = f'. Load it with timm.create_model("local-dir:{out}", pretrained=True)'
    notice(f"The model is in {out}{how if format == 'timm' else ''}")
