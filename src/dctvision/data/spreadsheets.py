"""Keeping users' text from running as a formula when a spreadsheet opens our CSV files."""

from dctvision.data.table import NUMBER

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(name: str) -> str:
    """Put an apostrophe before a name that starts like a formula."""
    bare = name.lstrip("'")
    return f"'{name}" if bare.startswith(_FORMULA_STARTS) and not NUMBER.fullmatch(bare) else name


def as_typed(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell[:1] == "'" and as_text(cell) != cell else cell


def path_as_text(path: str) -> str:
    return f"./{path}" if path.startswith((*_FORMULA_STARTS, " ")) else path
