"""The lists that come with NICO++: a file per context and split, a path and a number per line."""

from pathlib import Path

from dctvision.base.errors import InputError
from dctvision.data.table import SPLIT_NAMES, Column, Table, tidy
from dctvision.sources.paths import PathsBuilder


def find_lists(folder: Path) -> list[Path]:
    """The lists in a folder that has nothing else, or in its `*annotation*` folder."""
    if annotations := [p for p in sorted(folder.glob("*annotation*/*_*.txt")) if _split_of(p)]:
        return annotations
    lists = [path for path in sorted(folder.glob("*_*.txt")) if _split_of(path)]
    return lists if lists and not any(p.is_dir() for p in folder.glob("[!.]*")) else []


def read_lists(lists: list[Path]) -> Table:
    paths, values = PathsBuilder(), {key: list[str]() for key in ("label", "context", "split")}
    for file in lists:
        entries = _entries(file)
        root = _image_root(file, entries[0]) if entries else file
        paths.extend([str(root.joinpath(*entry)) for entry in entries])
        for first, second, _ in entries:
            # `<class>_<context>_<split>.txt` lists class/context; all others, context/class.
            is_class_first = file.stem.startswith(f"{first}_{second}_")
            values["label"].append(tidy(first if is_class_first else second))
            values["context"].append(tidy(second if is_class_first else first))
            values["split"].append(_split_of(file) or "train")
    if not all(map(_split_of, lists)):
        del values["split"]
    return Table(paths.finish(), {key: Column.of(names) for key, names in values.items()})


def _split_of(file: Path) -> str | None:
    return SPLIT_NAMES.get(file.stem.rpartition("_")[2].lower())


def _entries(file: Path) -> list[list[str]]:
    """The last three parts of each path. Names may hold spaces, and the prefix is often wrong."""
    entries = []
    text = file.read_text(encoding="utf-8-sig", errors="surrogateescape")
    for row, line in enumerate(map(str.strip, text.splitlines()), 1):
        path, _, number = line.rpartition(" ")
        parts = path.strip().replace("\\", "/").split("/")[-3:]
        if line and (len(parts) < 3 or not number.isdigit() or "\0" in line):
            raise InputError(
                f"{file}, row {row}: expected 'context/class/file number', as in NICO++'s lists."
                " A manifest's name should end in .csv."
            )
        if line and not parts[2].startswith("."):
            entries.append(parts)
    return entries


def _image_root(file: Path, entry: list[str]) -> Path:
    folder = file.parent.resolve()
    nearby = [folder, folder.parent, *sorted(folder.glob("*")), *sorted(folder.parent.glob("*"))]
    for root in nearby:
        if root.joinpath(*entry[:2]).is_dir():
            return root
    raise InputError(f"{file}: no folder beside it, or beside its own, holds {'/'.join(entry)}.")
