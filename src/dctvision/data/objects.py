"""Data that is already in Python: lists, DataFrames, and the data sets of other libraries.

Objects are recognised by what they offer, so that none of their libraries has to be imported.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.data.choices import Choices
from dctvision.data.manifest import manifest_table
from dctvision.data.records import records_table
from dctvision.data.roles import assign_roles
from dctvision.data.sheet import columns_of_rows, sheet_of_columns
from dctvision.data.table import Column, Table
from dctvision.sources.archives import archive_suffix
from dctvision.sources.files import is_folder
from dctvision.sources.kinds import has_image_suffix
from dctvision.sources.listing import image_folders
from dctvision.sources.locations import absolute
from dctvision.sources.paths import Paths, PathsBuilder
from dctvision.sources.records import hugging_face_records, read_records

_BYTES = (bytes, bytearray, memoryview)
_MOST_DIGEST_BYTES = 64  # Bytes as short as this are a hash or an id, and no image.


def read_object(source: Any, choices: Choices) -> tuple[str, Table]:
    """What to call an object in messages, and its table."""
    if _is_from(source, "datasets"):
        name = "the Hugging Face data set"
        if "Iterable" in type(source).__name__:
            raise InputError(f"{name} is a stream. Load it whole, or pass its hf:// address.")
        return name, _read_hugging_face(name, source, choices)
    if (samples := _samples(source)) is not None:
        return "the ImageFolder", _read_image_folder("the ImageFolder", *samples, choices)
    if (columns := _columns(source)) is not None:
        name = "the table" if isinstance(source, Mapping) else "the DataFrame"
        return name, _read_columns(name, columns, choices)
    if _is_from(source, "torch") or not isinstance(source, Iterable):
        raise _unusable(source)
    name = "the list of images"
    return name, _read_list(name, [source] if isinstance(source, _BYTES) else list(source), choices)


def _is_from(source: Any, package: str) -> bool:
    return any(kind.__module__.partition(".")[0] == package for kind in type(source).__mro__)


def _read_hugging_face(name: str, source: Any, choices: Choices) -> Table:
    """Read a Hugging Face data set. One that holds paths and no images is read as a manifest."""
    from dctvision.sources import arrow

    if isinstance(source, Mapping) or arrow.image_columns(schema := source.features.arrow_schema):
        return records_table(name, hugging_face_records(source), choices)
    columns = arrow.as_texts(source.with_format("arrow")[:], arrow.declared_classes(schema))
    return _read_columns(name, columns, choices)


def _samples(source: Any) -> tuple[Any, Sequence[tuple[str, int]]] | None:
    """A torchvision `ImageFolder` and its samples, or those of a `Subset` of one."""
    if hasattr(source, "indices") and hasattr(source, "dataset"):
        whole = _samples(source.dataset)
        return whole and (whole[0], [whole[1][row] for row in source.indices])
    is_folder_set = hasattr(source, "class_to_idx") and hasattr(source, "samples")
    return (source, source.samples) if is_folder_set else None


def _read_image_folder(
    name: str, folder: Any, samples: Sequence[tuple[str, int]], choices: Choices
) -> Table:
    choices.refuse(f"{name} has its labels already", "layout", "label", "context", "images")
    if getattr(folder, "transform", None) or getattr(folder, "target_transform", None):
        notice("The ImageFolder's transforms are not used. A Loader crops and augments by itself.")
    labels = Column(np.array([label for _, label in samples], np.int32), list(folder.classes))
    return Table(_paths([path for path, _ in samples]), {"label": labels})


def _columns(source: Any) -> Mapping[Any, Sequence[Any]] | None:
    """The columns of a table of pandas, Polars or Arrow, or of a dict."""
    if _is_from(source, "pandas") and hasattr(source, "columns"):
        levels = [name for name in source.index.names if name and name not in source.columns]
        frame = source.reset_index(levels) if levels else source
        return {t: c.astype(object).where(c.notna(), None).tolist() for t, c in frame.items()}
    if _is_from(source, "polars") and hasattr(source, "columns"):
        return source.to_dict(as_series=False)
    if hasattr(source, "to_pydict"):
        return source.to_pydict()
    if not isinstance(source, Mapping):
        return None
    if any(isinstance(each, str) or not hasattr(each, "__len__") for each in source.values()):
        raise InputError("A dict must hold a list for each column, such as `path` and `label`.")
    return {title: list(values) for title, values in source.items()}


def _read_list(name: str, items: list[Any], choices: Choices) -> Table:
    if items and all(isinstance(item, Mapping) for item in items):
        return _read_columns(name, columns_of_rows(items), choices)
    if items and all(isinstance(item, tuple | list) and len(item) == 2 for item in items):
        images, labels = zip(*items, strict=True)
        return _read_columns(name, {"path": images, "label": labels}, choices)
    are_archives = items and all(map(_is_archive, items))
    if are_archives and (records := read_records(list(map(absolute, items)))):
        return records_table("the list of shards", records, choices)
    choices.refuse(f"{name} has no labels", "layout", "label", "context", "images")
    return Table(_paths([image for item in items for image in _images_in(item)]))


def _is_archive(item: Any) -> bool:
    return isinstance(item, str | os.PathLike) and bool(archive_suffix(absolute(item)))


def _images_in(item: Any) -> Iterable[Any]:
    if isinstance(item, str | os.PathLike):
        path = absolute(item)
        if (not has_image_suffix(path) or os.path.isdir(path)) and is_folder(path):
            return (image for _, images in image_folders(path) for image in images)
    return [item]


def _read_columns(name: str, columns: Mapping[Any, Sequence[Any]], choices: Choices) -> Table:
    """Relative paths start at the working directory, unless `images` names another."""
    choices.refuse(f"{name} has columns", "layout")
    stored = _stored_title(columns)
    if stored is None:
        sheet = sheet_of_columns(name, columns)
        firsts = [v for title in sheet.titled(["path", "image"]) for v in columns[title][:1]]
        for value in firsts:
            if not isinstance(value, str | os.PathLike | int | None):
                raise _unusable(value)
        return manifest_table(sheet, absolute(os.curdir), choices, [])
    choices.refuse(f"{name} holds the images themselves", "images")
    paths = _paths([_image_of(value) or b"" for value in columns[stored]])
    sheet = sheet_of_columns(name, {t: values for t, values in columns.items() if t != stored})
    roles = assign_roles(replace(sheet, rows=np.arange(len(paths))), choices)
    return roles.table(paths.take(roles.sheet.rows))


def _image_of(value: Any) -> Any:
    return value.get("bytes") or value.get("path") if isinstance(value, Mapping) else value


def _stored_title(columns: Mapping[Any, Sequence[Any]]) -> Any:
    """The column of images' bytes, or of Hugging Face's `{"bytes": ..., "path": ...}`."""
    sizes = {}
    for title, values in columns.items():
        first = next((value for value in values if value is not None), None)
        if isinstance(first, Mapping) and "bytes" in first:
            return title
        if isinstance(first, _BYTES):
            sizes[title] = sum(len(value) for value in values if value) / len(values)
    title = max(sizes, key=sizes.__getitem__, default=None)
    return title if sizes.get(title, 0) > _MOST_DIGEST_BYTES else None


def _paths(images: Sequence[Any]) -> Paths:
    for image in images:
        if not isinstance(image, (str, os.PathLike, *_BYTES)):
            raise _unusable(image)
    located = [bytes(each) if isinstance(each, _BYTES) else absolute(each) for each in images]
    return PathsBuilder().extend(located).finish()


def _unusable(value: Any) -> InputError:
    return InputError(
        f"Images cannot be read from this {type(value).__name__}. Pass paths or the bytes of image"
        " files, a DataFrame of either, a Hugging Face Dataset or an ImageFolder."
    )
