"""The commands that split and examine data. Their docstrings are their help."""

from pathlib import Path
from typing import Annotated

import dctvision as dv
from dctvision.base.console import notice
from dctvision.cli.app import FLAT, Data, File, Overwrite, app, given
from dctvision.cli.printing import show
from dctvision.settings.checks import AuditSettings, ContextSettings
from dctvision.settings.splitting import SplitSettings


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
    from dctvision.report.splits import counts_tables

    result = dv.split(data, out, settings, overwrite=overwrite, **given(options))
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
    """Infer contexts, such as backgrounds or styles, for data that has none.

    Example: dctvision contexts photos/ --clusters 4 --out contexts.csv

    Args:
        out: The manifest to write.
    """
    from dctvision.report.splits import counts_tables

    show(counts_tables(dv.infer_contexts(data, out, overwrite=overwrite, **given(options))))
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
    """Check data for wrong labels, copies, leaks, bad files, odd pictures and shortcuts.

    Example: dctvision audit photos/ --out audit/

    Args:
        out: A folder for report.html, audit.json, labels.csv and cleaned.csv.
    """
    from dctvision.report.audit import audit_tables, audit_verdict, cleaning_sentence

    result = dv.audit(data, out, overwrite=overwrite, **given(options))
    show(audit_tables(result), audit_verdict(result))
    if out and result["cleaned"]["kept"]:
        notice(cleaning_sentence(result))
    notice(f"The report is {out / 'report.html'}" if out else "For a full report, pass --out.")
