"""The commands. Their docstrings are their help."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

import dctvision as dv
from dctvision.base.console import notice
from dctvision.cli.printing import show, show_predictions
from dctvision.settings.base import Settings
from dctvision.settings.data import SplitSettings
from dctvision.settings.tools import (
    AuditSettings,
    BenchSettings,
    ContextSettings,
    EvalSettings,
    PreviewSettings,
)
from dctvision.settings.training import CompareSettings, MachineSettings, TrainSettings

app = App(
    name="dctvision",
    help="""Train image classifiers straight from JPEG coefficients, and test them across contexts.

    Example: dctvision train photos/ --out runs/first""",
    default_parameter=Parameter(consume_multiple=True, negative_iterable=()),
    result_action="return_value",
    help_format="plaintext",  # Markdown takes a fifth of the start-up time to import.
)
FLAT = Parameter(name="*")
Data = Annotated[Path, Parameter(help="A folder of images, or a CSV manifest.")]
Run = Annotated[Path, Parameter(help="A folder that `train` wrote.")]
File = Annotated[str | None, Parameter(help="A TOML file of settings, or a recipe's name.")]
Switch = Annotated[bool, Parameter(negative=())]
Overwrite = Annotated[Switch, Parameter(help="Replace the output if it exists.")]


def _given(options: Settings | None) -> dict[str, Any]:
    return options.chosen() if options else {}


@app.command(sort_key=0)
def demo(*, out: Path | None = None, overwrite: Overwrite = False) -> None:
    """Train on drawn images with a misleading context, plainly and robustly. Works offline.

    Example: dctvision demo

    Args:
        out: The run's folder. By default a new one under runs/.
    """
    result = dv.demo(out, overwrite=overwrite)
    _show_scores(result["default"], result["erm"])
    notice(f"The report is {Path(result['out'], 'report.html')}")


@app.command(sort_key=1)
def train(
    data: Annotated[Path | None, Parameter(help="A folder of images, or a CSV manifest.")] = None,
    /,
    *,
    out: Path,
    settings: File = None,
    resume: Switch = False,
    overwrite: Overwrite = False,
    options: Annotated[TrainSettings | None, FLAT] = None,
) -> None:
    """Train a classifier. With no options, fine-tune a pretrained ViT-S.

    Example: dctvision train photos/ --out runs/first --freeze

    Args:
        out: The run's folder.
        resume: Go on with the run in --out, or start it if there is none.
    """
    _show_scores(
        dv.train(data, out, settings, resume=resume, overwrite=overwrite, **_given(options))
    )
    notice(f"The run is in {out}, and its report is {out / 'report.html'}")


@app.command(name="eval", sort_key=2)
def evaluate(
    run: Run,
    data: Data,
    /,
    *,
    out: Path | None = None,
    overwrite: Overwrite = False,
    options: Annotated[EvalSettings | None, FLAT] = None,
) -> None:
    """Score a run on labelled images.

    Example: dctvision eval runs/first new-photos/

    Args:
        out: A folder for metrics.json and report.html. By default one in the run's evaluations/.
    """
    metrics = dv.evaluate(run, data, out, overwrite=overwrite, **_given(options))
    _show_scores(metrics)
    notice(f"The report is {Path(metrics['out'], 'report.html')}")


def _show_scores(metrics: dict[str, Any], baseline: dict[str, Any] | None = None) -> None:
    from dctvision.report import tables, verdicts

    table = tables.scores_table(tables.scores_by_name(metrics, baseline))
    show([table], verdicts.scores_verdict(metrics, baseline))


@app.command(sort_key=3)
def predict(
    run: Run, /, *paths: str, options: Annotated[MachineSettings | None, FLAT] = None
) -> int:
    """Classify images, as CSV on stdout: path,label,confidence.

    Example: dctvision predict runs/first new-photos/ > labels.csv

    Args:
        paths: Files, folders and manifests.
    """
    predictions = dv.predict(run, paths, **_given(options))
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


@app.command(sort_key=5)
def preview(
    data: Data,
    /,
    *,
    out: Path,
    overwrite: Overwrite = False,
    options: Annotated[PreviewSettings | None, FLAT] = None,
) -> None:
    """Draw an augmented batch (by default with jpeg-s), or every operation.

    Example: dctvision preview photos/ --out batch.png --augment light

    Args:
        out: A PNG file.
    """
    notice(f"The preview is {dv.preview(data, out, overwrite=overwrite, **_given(options))}")


@app.command(sort_key=6)
def split(
    data: Data,
    /,
    *,
    out: Path,
    settings: File = None,
    overwrite: Overwrite = False,
    options: Annotated[SplitSettings | None, FLAT] = None,
) -> None:
    """Split data into train, val and test, with a chosen shift in context.

    Example: dctvision split photos/ --layout class/context --bias proportional --out split.csv

    Args:
        out: The manifest to write.
    """
    from dctvision.report.tables import counts_tables

    result = dv.split(data, out, settings, overwrite=overwrite, **_given(options))
    copies = f" {result['copies']:,} are copies of others." if result["copies"] else ""
    show(counts_tables(result), [f"{result['unused']:,} images are in no split.{copies}"])
    notice(f"The manifest is {out}")


@app.command(sort_key=7)
def contexts(
    data: Data,
    /,
    *,
    out: Path,
    overwrite: Overwrite = False,
    options: Annotated[ContextSettings | None, FLAT] = None,
) -> None:
    """Infer contexts for data that has none.

    Example: dctvision contexts photos/ --clusters 4 --out contexts.csv

    Args:
        out: The manifest to write.
    """
    from dctvision.report.tables import counts_tables

    show(counts_tables(dv.infer_contexts(data, out, overwrite=overwrite, **_given(options))))
    notice(f"The manifest is {out}")


@app.command(sort_key=8)
def audit(
    data: Data,
    /,
    *,
    out: Path | None = None,
    overwrite: Overwrite = False,
    options: Annotated[AuditSettings | None, FLAT] = None,
) -> None:
    """Look for bad files, duplicates, leaks, imbalance, shortcuts and shift.

    Example: dctvision audit photos/ --out audit/

    Args:
        out: A folder for audit.json and report.html.
    """
    from dctvision.report import tables, verdicts

    result = dv.audit(data, out, overwrite=overwrite, **_given(options))
    show(tables.audit_tables(result), verdicts.audit_verdict(result))
    notice(f"The report is {out / 'report.html'}" if out else "For a full report, pass --out.")


@app.command(sort_key=9)
def compare(
    data: Data,
    /,
    *,
    out: Path,
    settings: File = None,
    resume: Switch = False,
    overwrite: Overwrite = False,
    options: Annotated[CompareSettings | None, FLAT] = None,
) -> None:
    """Compare methods over paired seeds. The same command again goes on where it stopped.

    Example: dctvision compare split.csv --freeze --methods erm cnbb dfr --seeds 5 --out study/

    Args:
        out: A folder for the trials, metrics.json and report.html.
        resume: Go on with the comparison in --out, even with more methods or seeds.
    """
    from dctvision.report import tables, verdicts

    summary = dv.compare(data, out, settings, resume=resume, overwrite=overwrite, **_given(options))
    show([tables.comparison_table(summary)], verdicts.comparison_verdict(summary))
    notice(f"The report is {out / 'report.html'}")


@app.command(sort_key=10)
def bench(
    data: Data,
    /,
    *,
    out: Path | None = None,
    overwrite: Overwrite = False,
    options: Annotated[BenchSettings | None, FLAT] = None,
) -> None:
    """Time loading and training on your data and device, beside torchvision.

    Example: dctvision bench photos/ --out bench.json

    Args:
        out: A file for the figures, as JSON.
    """
    from dctvision.report import tables, verdicts

    result = dv.bench(data, out, overwrite=overwrite, **_given(options))
    show([tables.bench_table(result)], verdicts.bench_verdict(result))
    notice(f"The figures are in {out}" if out else "For the figures as JSON, pass --out.")
