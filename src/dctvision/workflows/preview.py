"""The `preview` command, which draws the pictures that a model would be given."""

from pathlib import Path
from typing import Any

from dctvision.base.errors import InputError
from dctvision.base.files import StrPath
from dctvision.common.seeds import permutation
from dctvision.data.dataset import Dataset
from dctvision.loading.loader import Loader
from dctvision.report.pictures import as_picture, is_contact_sheet, write_contact_sheet
from dctvision.settings.tools import PreviewSettings
from dctvision.transforms.ops.registry import OPERATIONS
from dctvision.transforms.policy import Policy, make_policy
from dctvision.transforms.rgb import apply_to_picture
from dctvision.workflows.common import Data, none_readable, open_data
from dctvision.workflows.outputs import claim_file

_CENTER = (0.5, 0.5)
_VISIBLE_MAGNITUDE = 6


def preview(data: Data, out: StrPath, *, overwrite: bool = False, **options: Any) -> Path:
    """Write a labelled contact sheet as a PNG file. Options are those of `PreviewSettings`."""
    chosen = PreviewSettings.load(**options)
    if chosen.context:
        raise InputError("A preview shows no contexts. Leave out --context.")
    source = open_data(data, chosen)
    file = claim_file(out, overwrite, [source], ".png", is_contact_sheet)
    write_contact_sheet(file, (_operations if chosen.operations else _batch)(source, chosen))
    return file


def _batch(data: Dataset, chosen: PreviewSettings) -> list[tuple[str, Any]]:
    policy = make_policy(chosen.augment or "jpeg-s", chosen.draws, chosen.magnitude)
    options: dict[str, Any] = {"seed": chosen.seed, "with_rows": True, "index": False}
    loader = Loader(data, chosen.count, chosen.size, True, policy, **options)
    tiles, labels, rows = next(iter(loader))
    names = [Path(data.paths[row]).name for row in rows.tolist()]
    captions = [data.classes[label] for label in labels] if data.classes else names
    return list(zip(captions, map(as_picture, tiles), strict=True))


def _operations(data: Dataset, chosen: PreviewSettings) -> list[tuple[str, Any]]:
    """One image under each operation, beside the same done to its pixels."""
    if given := sorted({"count", "draws"} & chosen.chosen().keys()):
        raise InputError(f"--operations shows each operation on one image. Leave out --{given[0]}.")
    order = permutation(len(data), chosen.seed).tolist()
    loader = Loader(data, 1, chosen.size, sampler=order, skip_errors=True, index=False)
    batch = next(iter(loader), None)
    if batch is None:
        raise none_readable(data)
    tiles = batch[0][0]
    original, policy = as_picture(tiles), make_policy(chosen.augment or Policy(list(OPERATIONS)))
    magnitude = _VISIBLE_MAGNITUDE if chosen.magnitude is None else chosen.magnitude
    cells = [("original", original)] * 2
    for step in policy.parsed():
        name, amount = step.operation.name, sum(step.amounts(magnitude)) / 2
        caption = f"{name} {amount:.3g}" if step.operation.at_magnitude else name
        cells.append((caption, as_picture(step.operation(tiles, amount, _CENTER))))
        cells.append((f"{name} in RGB", apply_to_picture(original, name, amount, _CENTER)))
    return cells
