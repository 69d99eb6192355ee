"""Choosing how to read what a user names: shards, a folder, an archive, a manifest or a pattern."""

from contextlib import suppress

from dctvision.base.errors import InputError
from dctvision.data.choices import Choices
from dctvision.data.described import read_folder
from dctvision.data.folder_tables import SHEETS, read_manifests
from dctvision.data.folders import read_tree
from dctvision.data.manifest import read_manifest
from dctvision.data.nico_lists import find_lists, read_lists
from dctvision.data.objects import read_object
from dctvision.data.records import records_table
from dctvision.data.sheet import NoHeaderError
from dctvision.data.strays import without_images
from dctvision.data.table import Table
from dctvision.data.tree import list_tree
from dctvision.sources.files import expand, fixed_folder, is_file, is_folder, is_pattern
from dctvision.sources.kinds import has_image_suffix
from dctvision.sources.locations import absolute, real, shown
from dctvision.sources.records import read_records


def read_location(typed: str, choices: Choices) -> Table:
    name, location = shown(typed), absolute(typed)
    if (records := read_records(location)) is not None:
        return records_table(name, records, choices)
    if is_pattern(location):
        return _read_pattern(name, real(location), choices)
    if is_folder(location):
        return _read_folder(name, real(location), choices)
    if not is_file(location):
        raise InputError(f"{name} does not exist.")
    if has_image_suffix(location):
        return read_object([location], choices)[1]
    table = _read_file(name, location, choices)
    choices.check_layout(f"{name} is a manifest", table.columns)
    return table


def _read_pattern(name: str, pattern: str, choices: Choices) -> Table:
    if not (matches := expand(pattern)):
        raise InputError(f"Nothing matches {name}.")
    if all(match.lower().endswith(SHEETS) for match in matches):
        table = read_manifests(fixed_folder(pattern), matches, choices)
        choices.check_layout(f"{name} names manifests", table.columns)
        return table
    choices.refuse(f"{name} is not a manifest", "label", "context", "images")
    return read_tree(list_tree(pattern), choices.layout).announced()


def _read_folder(name: str, folder: str, choices: Choices) -> Table:
    if lists := find_lists(folder):
        return _read_lists(name, lists, choices)
    table = read_folder(list_tree(folder), choices)
    if not len(table.paths) and (cause := next(without_images(folder, set()), None)):
        raise InputError(f"There are no images in {name}: {cause}.")
    return table


def _read_file(name: str, file: str, choices: Choices) -> Table:
    if not file.lower().endswith(".txt"):
        return read_manifest(file, choices)
    with suppress(NoHeaderError):
        return read_manifest(file, choices)
    return _read_lists(name, [file], choices)


def _read_lists(name: str, lists: list[str], choices: Choices) -> Table:
    choices.refuse(f"{name} has NICO++'s lists", "label", "context", "images")
    choices.check_layout(f"{name} has NICO++'s lists", ["label", "context"])
    return read_lists(lists)
