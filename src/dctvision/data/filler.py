"""The rows of a manifest that name no image: blank rows, repeated headers and totals."""

import re

import numpy as np

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.data.sheet import Sheet
from dctvision.data.table import bare

_TOTAL = re.compile(r"((grand|sub)\W?)?totals?\b[^./]*|(sum|count|average|mean)\W*", re.I)
_LAST_ROWS = 3


def without_filler(sheet: Sheet, title: str) -> Sheet:
    """Drop those rows, judging by the column `title`. A true row without a path is refused."""
    column = sheet.columns[title]
    is_bare = np.array(["." not in name and "/" not in name for name in column.names], bool)
    has_ids = 2 * is_bare.sum() > len(is_bare)
    titles = set(map(bare, sheet.columns))
    is_odd = is_bare.copy()
    if has_ids:
        is_odd[:] = [name[:1] in " \ufeff" or _is_word(name, titles) for name in column.names]
    suspects = is_odd[column.codes]
    suspects[-_LAST_ROWS:] |= is_bare[column.codes[-_LAST_ROWS:]]
    rows = np.flatnonzero(suspects).tolist()
    filler = [row for row in rows if _is_filler(sheet, title, row, has_ids)]
    return sheet.take(np.delete(np.arange(len(sheet)), filler)) if filler else sheet


def _is_word(name: str, titles: set[str]) -> bool:
    """Whether a cell in a column of ids is a title or a word such as `Total`, and so no id."""
    return (
        name[0].isalpha()
        and not name[-1].isdigit()
        and (bare(name) in titles or _TOTAL.fullmatch(name.strip()) is not None)
    )


def _is_filler(sheet: Sheet, title: str, row: int, has_ids: bool) -> bool:
    cells = {t: column.names[column.codes[row]].strip() for t, column in sheet.columns.items()}
    path, where = cells[title], f"{sheet.name}, row {sheet.rows[row]}"
    if not any(cells.values()) or all(bare(cell) in ("", bare(t)) for t, cell in cells.items()):
        return True
    if len(cells) > 1 and set(map(bare, cells.values())) == set(map(bare, cells)):
        raise InputError(f"{where}: the header is repeated, with its columns in another order.")
    says_total = any(map(_TOTAL.fullmatch, cells.values()))
    is_last = row >= len(sheet) - _LAST_ROWS
    counts = [cell for other, cell in cells.items() if other != title and cell]
    is_footer = is_last and not (path and has_ids) and len(sheet) > 2 and len(cells) > 1
    is_footer = is_footer and all(c[0].isdigit() for c in counts) and _is_unique(sheet, title, row)
    if _TOTAL.fullmatch(path) or (says_total and not (path and has_ids)) or is_footer:
        notice(f"{where}: leaving it out, as it is a total and names no image.")
        return True
    if not path:
        raise InputError(f"{where}: the path is empty.")
    return False


def _is_unique(sheet: Sheet, title: str, row: int) -> bool:
    """Whether each other cell is empty or unlike the rest of its column, as a total is."""
    return all(
        not column.names[code := column.codes[row]].strip() or (column.codes == code).sum() == 1
        for other, column in sheet.columns.items()
        if other != title
    )
