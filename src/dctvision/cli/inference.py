"""The commands that score and use a trained model. Their docstrings are their help."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import dctvision as dv
from dctvision.base.console import counted, notice
from dctvision.cli.app import FLAT, Data, Model, Overwrite, Switch, app, given
from dctvision.cli.printing import show_predictions, show_scores
from dctvision.settings.evaluation import EvalSettings
from dctvision.settings.inference import EmbedSettings, PredictSettings


@app.command(name="eval", sort_key=2)
def evaluate(
    model: str,
    data: str | None = None,
    /,
    *,
    out: Path | None = None,
    overwrite: Overwrite = False,
    options: Annotated[EvalSettings | None, FLAT] = None,
) -> None:
    """Score a model on labelled images, and report where it fails.

    Example: dctvision eval runs/first new-photos/

    Args:
        model: A run, an export, or a timm model. Leave it out with --predictions.
        data: Labelled images.
        out: A folder for the results. By default a new one under the run, or under runs/.
    """
    run, images = (None, model) if data is None else (model, data)
    metrics = dv.evaluate(run, images, out, overwrite=overwrite, **given(options))
    show_scores(metrics)
    notice(f"The report is {Path(metrics['out'], 'report.html')}")


@app.command(sort_key=3)
def predict(
    run: Model, /, *paths: str, options: Annotated[PredictSettings | None, FLAT] = None
) -> int:
    """Classify images, as CSV on stdout: path,label,confidence.

    Example: dctvision predict runs/first new-photos/ --top-k 3 > labels.csv

    Args:
        paths: Files, folders, manifests, archives, shards and URLs.
    """
    from dctvision.workflows.predict import predict_in_blocks

    images = paths[0] if len(paths) == 1 else paths
    blocks = predict_in_blocks(run, images, quiet=sys.stdout.isatty(), **given(options))
    written, failed = show_predictions(blocks)
    unread = f", and could not read {failed:,}" if failed else ""
    notice(f"Wrote {counted(written, 'prediction')} to stdout{unread}.")
    return int(failed > 0)


@app.command(sort_key=3.5)
def embed(
    data: Data,
    /,
    *,
    out: Path,
    resume: Switch = False,
    overwrite: Overwrite = False,
    options: Annotated[EmbedSettings | None, FLAT] = None,
) -> None:
    """Save a vector of features for each image, from a pretrained model or from a run.

    If it is interrupted, the same command goes on where it stopped.

    Example: dctvision embed photos/ --out features.npy

    Args:
        out: A .npy file, with a row for each image. The paths go in a CSV of the same name.
        resume: Also succeed if --out is finished, with these images and this model.
    """
    rows, width = dv.embed(data, out, resume=resume, overwrite=overwrite, **given(options)).shape
    notice(
        f"{out} has {rows:,} rows of {width:,} features, and {out.with_suffix('.csv')} the paths."
    )


@app.command(sort_key=4)
def export(
    run: Model,
    /,
    *,
    out: Path,
    format: Literal["timm", "onnx"] = "timm",
    overwrite: Overwrite = False,
) -> None:
    """Save a run's model as an ordinary RGB model, which needs no dctvision.

    Example: dctvision export runs/first --format onnx --out model.onnx

    Args:
        out: The folder to write for timm, or the file for ONNX.
        format: timm for a folder that timm loads, or onnx for one file.
    """
    dv.export(run, out, format, overwrite=overwrite)
    how = f'. Load it with timm.create_model("local-dir:{out}", pretrained=True)'
    notice(f"The model is in {out}{how if format == 'timm' else ''}")
