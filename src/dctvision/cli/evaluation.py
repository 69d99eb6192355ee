"""The commands that score models. Their docstrings are their help."""

from pathlib import Path
from typing import Annotated

import dctvision as dv
from dctvision.base.console import notice
from dctvision.cli.app import FLAT, Data, Overwrite, Run, app, given
from dctvision.cli.printing import show_scores
from dctvision.settings.evaluation import EvalSettings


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
    metrics = dv.evaluate(run, data, out, overwrite=overwrite, **given(options))
    show_scores(metrics)
    notice(f"The report is {Path(metrics['out'], 'report.html')}")
