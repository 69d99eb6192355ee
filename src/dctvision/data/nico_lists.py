"""The lists that come with NICO++: a file per context and split, a path and a number per line."""

import posixpath

from dctvision.base.errors import InputError
from dctvision.data.split_names import split_called
from dctvision.data.table import Column, Table, tidy
from dctvision.sources.files import children, is_folder, open_file
from dctvision.sources.locations import join, name_of, parent, real
from dctvision.sources.paths import PathsBuilder


def find_lists(folder: str) -> list[str]:
    """The lists in a folder that has nothing else, or in its `*annotation*` folder."""
    folders = children(folder).folders
    annotations = [join(folder, name) for name in folders if "annotation" in name]
    homes = annotations if folders else [folder]
    files = [join(home, name) for home in homes for name in children(home).files]
    return [file for file in files if file.endswith(".txt") and _split_of(file)]


def read_lists(lists: list[str]) -> Table:
    paths, values = PathsBuilder(), {key: list[str]() for key in ("label", "context", "split")}
    for file in lists:
        entries = _entries(file)
        root = _image_root(file, entries[0]) if entries else file
        paths.extend([join(root, *entry) for entry in entries])
        for first, second, _ in entries:
            # `<class>_<context>_<split>.txt` lists class/context; all others, context/class.
            is_class_first = name_of(file).startswith(f"{first}_{second}_")
            values["label"].append(tidy(first if is_class_first else second))
            values["context"].append(tidy(second if is_class_first else first))
            values["split"].append(_split_of(file) or "train")
    if not all(map(_split_of, lists)):
        del values["split"]
    columns = {key: Column.of(names) for key, names in values.items()}
    return Table(paths.finish(), columns, files=tuple(lists))


def _split_of(file: str) -> str | None:
    context, _, split = posixpath.splitext(name_of(file))[0].rpartition("_")
    return split_called(split) if context else None


def _entries(file: str) -> list[list[str]]:
    """The last three parts of each path in a list, since what comes before is often wrong."""
    entries = []
    with open_file(file) as opened:
        text = opened.read().decode("utf-8-sig", "surrogateescape")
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


def _image_root(file: str, entry: list[str]) -> str:
    folder = real(parent(file))
    tops = [folder, parent(folder)]
    for root in tops + [join(top, name) for top in tops for name in children(top).folders]:
        if is_folder(join(root, *entry[:2])):
            return root
    raise InputError(f"{file}: no folder beside it, or beside its own, holds {'/'.join(entry)}.")
