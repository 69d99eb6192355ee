"""The `demo` command: plain and robust training, compared on a biased split of drawn images."""

from pathlib import Path
from typing import Any

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.base.files import StrPath
from dctvision.workflows.common import Result
from dctvision.workflows.demo_data import draw_dataset, is_drawn
from dctvision.workflows.output_kinds import RUN
from dctvision.workflows.outputs import check_folder
from dctvision.workflows.train import train

_PER_GROUP = 300


def demo(out: StrPath | None = None, *, overwrite: bool = False, **options: Any) -> Result:
    """Draw images into `out/data`, train ERM into `out/erm`, and the default method into `out`.

    By default `out` is a new folder under `runs/`. Options are those of `train`.
    """
    folder = Path(out) if out else _new_folder()
    _check(folder, overwrite)
    notice(
        "Drawing four patterns on four backdrops. In training, each pattern favours one backdrop."
    )
    draw_dataset(folder / "data", _PER_GROUP)
    plain: dict[str, Any] = options | {"method": "erm"}
    erm = train(folder / "data", folder / "erm", "demo", overwrite=True, **plain)
    ours = train(folder / "data", folder, "demo", overwrite=True, baseline=erm, **options)
    return {"out": str(folder), "erm": erm, "default": ours}


def _check(folder: Path, overwrite: bool) -> None:
    for each in (folder, folder / "erm"):
        check_folder(each, RUN, overwrite)
    if (folder / "data").exists() and not is_drawn(folder / "data"):
        raise InputError(
            f"{folder / 'data'} has files that the demo did not draw. Choose another --out."
        )


def _new_folder() -> Path:
    number = 1
    while (folder := Path("runs", f"demo-{number}")).exists():
        number += 1
    return folder
