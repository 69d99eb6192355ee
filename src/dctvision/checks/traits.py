"""Traits that can describe a slice, from an image's pixels, header, columns and folders."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dctvision.checks.appearance import appearances
from dctvision.checks.headers import quality, read_headers
from dctvision.checks.thumbnails import WHOLE
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.data.table import NUMBER, SPLIT_NAMES, Column
from dctvision.scores.slices import Facet
from dctvision.transforms.crop import Crop

_FOLDER_LEVELS = 3
_GREY = 0.012  # Distance from grey, as a share of brightness.
_MOST_CATEGORIES = 20  # A column of more distinct numbers holds amounts.
_NOT_TRAITS = {"path", "label", "split", "sha256"}


def trait_facets(data: Dataset, crop: Crop | None, threads: int | None) -> list[Facet]:
    facets = [
        *_of_pictures(data, crop, threads),
        *_of_headers(data),
        *_of_columns(data),
        *_of_folders(data),
    ]
    return [facet for facet in facets if np.ptp(facet.codes)]


def _look(name: str, mask: Array) -> Facet:
    return Facet(np.where(mask, 0, -1), [name], is_look=True)


def _low(name: str, values: Array, known: Array, *shares: float) -> Iterator[Facet]:
    """For each share, a facet of the images below that share of the upper quartile."""
    usual = np.quantile(values[known], 0.75) if known.any() else 0
    return (_look(name, known & (values < share * usual)) for share in shares)


def _of_pictures(data: Dataset, crop: Crop | None, threads: int | None) -> Iterator[Facet]:
    """Colour and contrast are relative to brightness, so a dark picture is only called dark."""
    whole = replace(WHOLE, levels=crop.levels if crop else None)
    looks, known = appearances(data, crop=whole, threads=threads, index=False)
    brightness = looks["brightness"].clip(1, 255)
    yield from _low("dark", brightness, known, 0.55, 0.4, 0.2)
    yield from _low("bright", 255 - brightness, known, 0.5, 0.25)
    yield from _low("low in contrast", looks["contrast"] / brightness, known, 0.4, 0.2)
    yield from _low("blurred", 1 / looks["edge_width"].clip(1), known, 0.6, 0.45, 0.3)
    yield _look("grey", known & (looks["colour"] < _GREY * brightness))


def _of_headers(data: Dataset) -> Iterator[Facet]:
    headers, known = read_headers(data)
    yield from _low("small", headers["size"].max(1), known, 0.5, 0.25)
    is_jpeg = headers["steps"].any(1)
    for most in (50, 25):
        yield _look("heavily compressed", is_jpeg & (quality(headers) < most))
    cameras = [each.decode(errors="replace") for each in headers["camera"].tolist()]
    yield _named("taken with {}", cameras, {""})


def _named(template: str, values: list[str], ignored: set[str]) -> Facet:
    column = Column.of(values)
    is_kept = np.array([name not in ignored for name in column.names])
    names = [template.replace("{}", name) for name in column.names]
    return Facet(np.where(is_kept[column.codes], column.codes, -1), names)


def _of_columns(data: Dataset) -> Iterator[Facet]:
    for name in (name for name in data.column_names if name not in _NOT_TRAITS):
        values = data.column(name).tolist()
        distinct = set(values) - {""}
        if len(distinct) > _MOST_CATEGORIES and all(map(NUMBER.fullmatch, distinct)):
            yield _extremes(name, np.array([float(each or "nan") for each in values]))
        yield _named(f"{name} is {{}}", values, {""})


def _extremes(name: str, amounts: Array) -> Facet:
    low, high = (sign * np.nanquantile(sign * amounts, 0.15, method="lower") for sign in (1, -1))
    codes = np.select([amounts <= low, amounts >= high], [0, 1], -1)
    return Facet(codes, [f"{name} is {low:g} or less", f"{name} is {high:g} or more"])


def _of_folders(data: Dataset) -> Iterator[Facet]:
    """The folders and archives that hold each image, unless named for a label or a split."""
    known = {"", *data.classes, *data.context_names, *SPLIT_NAMES}
    parts = [("/" * _FOLDER_LEVELS + path).rsplit("/", _FOLDER_LEVELS + 1) for path in data.paths]
    for level in range(_FOLDER_LEVELS, 0, -1):
        yield _named("in the folder {}", [each[level] for each in parts], known)
