"""Writing a table as a manifest."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from dctvision.base.files import replacing
from dctvision.data.spreadsheets import as_text, path_as_text
from dctvision.data.table import ROLES, Table
from dctvision.sources.locations import shown, with_slashes

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+]+://\S+")
_SECRET = re.compile(r"(?i)://[^/]*@|[?&][^=&]*(sig|token|credential|key|auth|secret)[^=&]*=")


def write_manifest(
    table: Table, file: Path, extra: Mapping[str, Iterable[str]] | None = None
) -> None:
    """Paths are relative if the images lie under the manifest's folder, and otherwise absolute."""
    folder = with_slashes(file.parent.resolve()).rstrip("/") + "/"
    is_inside = f"{os.fsdecode(table.paths.root)}/".startswith(folder) and bool(table.paths.root)
    paths: Iterator[str] = iter(table.paths)
    if is_inside:
        paths = (path_as_text(path[len(folder) :]) for path in paths)
    columns: dict[str, Iterable[str]] = {"path": paths}
    for key in filter(table.columns.__contains__, ROLES):
        column = table.columns[key]
        columns[key] = np.array(list(map(as_text, column.names)), object)[column.codes]
    for title, each in table.extras.items():
        columns[as_text(title)] = (
            c if c[:1].isalnum() and "://" not in c else _as_cell(c) for c in each.values()
        )
    columns |= extra or {}
    # Our reader drops the spaces after a separator, unless they are within quotes.
    is_padded = any(np.strings.startswith(each.cells, " ").any() for each in table.extras.values())
    with (
        replacing(file) as partial,
        partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as text,
    ):
        writer = csv.writer(text, quoting=csv.QUOTE_ALL if is_padded else csv.QUOTE_MINIMAL)
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))


def _as_cell(text: str) -> str:
    """Make text safe to share: URLs lose their secrets, and formulas become plain text."""
    if "://" in text:
        text = _URL.sub(lambda url: shown(url[0]) if _SECRET.search(url[0]) else url[0], text)
    return as_text(text)
