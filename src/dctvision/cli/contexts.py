"""The command that infers contexts. Its docstring is its help."""

from pathlib import Path
from typing import Annotated

import dctvision as dv
from dctvision.base.console import notice
from dctvision.cli.app import FLAT, Data, Overwrite, app, given
from dctvision.cli.printing import show
from dctvision.settings.contexts import ContextSettings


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
    from dctvision.report.splits import counts_tables

    show(counts_tables(dv.infer_contexts(data, out, overwrite=overwrite, **given(options))))
    notice(f"The manifest is {out}")
