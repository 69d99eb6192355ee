"""Arrow tables, as Parquet files and Hugging Face data sets hold them."""

import json
from typing import Any

import pyarrow as pa

from dctvision.base.cells import as_cell
from dctvision.sources.kinds import has_image_signature

SAMPLE_ROWS = 8
_USUAL_NAMES = ("image", "img", "jpg", "jpeg", "png", "webp", "image_bytes", "bytes", "content")
_MOST_NESTED_BYTES = 1000  # Per row. A larger nested value is an embedding or a mask.


def image_columns(schema: pa.Schema) -> list[str]:
    """The columns that may hold the images: `struct<bytes, path>` or plain bytes."""
    features = _features(schema)
    structs = [field.name for field in schema if _is_image_struct(field.type)]
    structs = [name for name in structs if features.get(name, {}).get("_type", "Image") == "Image"]
    names = structs or [field.name for field in schema if _is_binary(field.type)]
    usual = [name for usual in _USUAL_NAMES for name in names if name.lower() == usual]
    return usual[:1] or structs[:1] or names


def holds_images(name: str, sample: pa.ChunkedArray) -> bool:
    """Judge by a few rows whether a column of bytes holds images, and not hashes or ids."""
    if name.lower() in _USUAL_NAMES or pa.types.is_struct(sample.type):
        return True
    return any(has_image_signature(cell or b"") for cell in sample[:SAMPLE_ROWS].to_pylist())


def text_columns(schema: pa.Schema) -> list[str]:
    """The columns that hold no bytes."""
    return [field.name for field in schema if not _holds_bytes(field.type)]


def declared_classes(schema: pa.Schema) -> dict[str, list[str]]:
    """The names that Hugging Face keeps in the metadata for each `ClassLabel` column."""
    return {
        column: list(map(str, feature["names"]))
        for column, feature in _features(schema).items()
        if feature.get("_type") == "ClassLabel" and feature.get("names")
    }


def as_texts(table: pa.Table, classes: dict[str, list[str]]) -> dict[str, list[str]]:
    """Each column as text, with class numbers replaced by their names."""
    columns, most_nested_bytes = {}, _MOST_NESTED_BYTES * len(table)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in classes and pa.types.is_integer(column.type):
            known = {None: "", -1: ""} | dict(enumerate(classes[name]))
            columns[name] = [known.get(number, str(number)) for number in column.to_pylist()]
        elif not pa.types.is_nested(column.type) or column.nbytes <= most_nested_bytes:
            columns[name] = list(map(as_cell, column.to_pylist()))
    return columns


def images_of(column: pa.ChunkedArray) -> list[Any]:
    """Each row's bytes, without a copy, or the path that it has in their place."""
    if not pa.types.is_struct(column.type):
        return [cell.as_buffer() if cell.is_valid else b"" for cell in column]
    fields = dict(zip((field.name for field in column.type), column.flatten(), strict=True))
    paths = fields["path"].to_pylist() if "path" in fields else [None] * len(column)
    pairs = zip(fields["bytes"], paths, strict=True)
    return [cell.as_buffer() if cell.is_valid else path or b"" for cell, path in pairs]


def _features(schema: pa.Schema) -> dict[str, dict[str, Any]]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: value for name, value in features.items() if isinstance(value, dict)}
    except (TypeError, KeyError, ValueError, AttributeError):
        return {}


def _is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _is_image_struct(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and any(f.name == "bytes" and _is_binary(f.type) for f in kind)


def _holds_bytes(kind: pa.DataType) -> bool:
    return _is_binary(kind) or any(_holds_bytes(kind.field(n).type) for n in range(kind.num_fields))
