"""Turning the paths in a manifest, as people type them, into locations."""

import unicodedata
from collections.abc import Sequence

from dctvision.sources.files import is_file
from dctvision.sources.kinds import has_image_suffix
from dctvision.sources.locations import is_url, join
from dctvision.sources.paths import Paths, PathsBuilder

_CHUNK_ROWS = 2048
_IRREGULAR = ("\\", "/.", "\0.", "//", ":/", "/\0", " \0", "\0 ")
_IRREGULAR_IN_URLS = ("?", "@")


def names_image(cell: str) -> bool:
    return "." in cell and has_image_suffix(cell.strip())


def plain(cell: str) -> str:
    """Remove the spaces and backslashes that spreadsheets and Windows leave in a path."""
    return cell.strip().replace("\\", "/")


def resolve(folder: str, cell: str) -> str:
    """The location that a cell names. Of several spellings, the one that exists wins."""
    if is_url(folder) or is_url(cell.strip()) or (cell.isascii() and cell == plain(cell)):
        return join(folder, plain(cell))
    forms = (unicodedata.normalize(form, plain(cell)) for form in ("NFC", "NFD"))
    paths = [join(folder, each) for each in dict.fromkeys([cell, plain(cell), *forms])]
    return next(filter(is_file, paths), join(folder, plain(cell)))


def resolve_all(folder: str, cells: Sequence[str]) -> Paths:
    paths = PathsBuilder()
    for start in range(0, len(cells), _CHUNK_ROWS):
        paths.extend(_resolve_chunk(folder, cells[start : start + _CHUNK_ROWS]))
    return paths.finish()


def _resolve_chunk(folder: str, cells: Sequence[str]) -> Sequence[str]:
    """Resolve many cells. A few searches of their joined text show if any needs cleaning."""
    text, start = "\0" + "\0".join(cells) + "\0", folder.rstrip("/") + "/"
    urls = text.count("://")
    marks = _IRREGULAR + _IRREGULAR_IN_URLS * bool(urls or is_url(folder))
    text = text.replace("://", ":")
    if (
        text.isascii()
        and text.replace("\0", "").isprintable()
        and not any(m in text for m in marks)
    ):
        if not urls:
            return [cell if cell[0] == "/" else start + cell for cell in cells]
        if urls == len(cells) and all(resolve(folder, c) == c for c in (min(cells), max(cells))):
            return cells
    return [resolve(folder, cell) for cell in cells]
