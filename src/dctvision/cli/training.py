"""The commands that train models. Their docstrings are their help."""

from pathlib import Path
from typing import Annotated

import dctvision as dv
from dctvision.base.console import notice
from dctvision.cli.app import DATA, FLAT, Data, File, Overwrite, Switch, app, given
from dctvision.cli.printing import show_comparison, show_scores
from dctvision.settings.comparison import CompareSettings
from dctvision.settings.training import TrainSettings


@app.command(sort_key=0)
def demo(*, out: Path | None = None, overwrite: Overwrite = False) -> None:
    """Compare plain and robust training on drawn images. It needs no data or download.

    Example: dctvision demo

    Args:
        out: The run's folder. By default a new one under runs/.
    """
    result = dv.demo(out, overwrite=overwrite)
    show_scores(result["default"], result["erm"])
    notice(f"The report is {Path(result['out'], 'report.html')}")


@app.command(sort_key=1)
def train(
    data: Annotated[str | None, DATA] = None,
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
    show_scores(dv.train(data, out, settings, resume=resume, overwrite=overwrite, **given(options)))
    notice(f"The run is in {out}, and its report is {out / 'report.html'}")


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
    """Train several methods on the same splits and seeds, and compare their scores.

    If it is interrupted, the same command goes on where it stopped.

    Example: dctvision compare split.csv --freeze --methods erm cnbb dfr --seeds 5 --out study/

    To leave out each context in turn: dctvision compare DATA --sweep hold-out --out study/

    Args:
        out: A folder for the trials, metrics.json, report.html, table.csv and table.tex.
        resume: Go on with the comparison in --out, even with more methods or seeds.
    """
    summary = dv.compare(data, out, settings, resume=resume, overwrite=overwrite, **given(options))
    show_comparison(summary)
    notice(f"The report is {out / 'report.html'}")
