"""The commands that score models. Their docstrings are their help."""

from pathlib import Path
from typing import Annotated

import dctvision as dv
from dctvision.base.console import notice
from dctvision.cli.app import FLAT, Overwrite, app, given
from dctvision.cli.printing import show
from dctvision.settings.evaluation import EvalSettings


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
    from dctvision.report.text import scores_text

    run, images = (None, model) if data is None else (model, data)
    metrics = dv.evaluate(run, images, out, overwrite=overwrite, **given(options))
    show(*scores_text(metrics))
    notice(f"The report is {Path(metrics['out'], 'report.html')}")
