"""The commands that preview and time the loader. Their docstrings are their help."""

from pathlib import Path
from typing import Annotated

import dctvision as dv
from dctvision.base.console import notice
from dctvision.cli.app import FLAT, Data, Overwrite, app, given
from dctvision.cli.printing import show
from dctvision.settings.tools import BenchSettings, PreviewSettings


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
        out: The PNG file to write.
    """
    notice(f"The preview is {dv.preview(data, out, overwrite=overwrite, **given(options))}")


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
        out: A .json file for the figures.
    """
    from dctvision.report.bench import bench_table, bench_verdict

    result = dv.bench(data, out, overwrite=overwrite, **given(options))
    show([bench_table(result)], bench_verdict(result))
    notice(f"The figures are in {out}" if out else "For the figures as JSON, pass --out.")
