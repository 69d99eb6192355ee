"""Manifests: tables with a row for each image, such as a CSV file with the columns `path,label`."""

import os
from contextlib import suppress

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.data import finder
from dctvision.data.choices import Choices
from dctvision.data.filler import without_filler
from dctvision.data.finder import Finder, Wanted
from dctvision.data.roles import Roles, assign_roles
from dctvision.data.sheet import (
    NOT_UTF8,
    NoHeaderError,
    Sheet,
    UnrelatedError,
    has_stray_bytes,
)
from dctvision.data.sheet_files import read_sheet
from dctvision.data.split_names import split_in
from dctvision.data.table import Table, bare, some
from dctvision.data.titles import PATH_TITLES, SURE_PATH_TITLES
from dctvision.data.typed_paths import names_image, resolve, resolve_all
from dctvision.sources.files import is_file, is_folder
from dctvision.sources.locations import is_url, join, name_of, parent, real, shown
from dctvision.sources.paths import Paths

VERSION = 1  # Implied. A later format says so in a column `manifest_version`.


def read_manifest(file: str, choices: Choices) -> Table:
    folder = real(parent(file))
    sheet = read_sheet(file)
    finders = [Finder(each) for each in finder.nearby(folder)]
    return manifest_table(sheet, folder, choices, finders, (file,))


def manifest_table(
    sheet: Sheet, folder: str, choices: Choices, finders: list[Finder], files: tuple[str, ...] = ()
) -> Table:
    """Make a table of a sheet. Its paths start at `folder`, or else `finders` look for them."""
    if choices.images is not None:
        folder = _images_folder(choices.images, folder)
        finders = [Finder(folder)]
    elif is_ours(sheet):
        finders = []  # A run's manifest must say the same when its images have gone.
    titles = path_titles(sheet)
    sheet = _checked_version(without_filler(sheet, titles[0]))
    for title in titles:
        if title != titles[0] and not all(map(str.strip, sheet.columns[title].names)):
            continue
        roles = assign_roles(sheet, choices, title)
        _check_paths(roles.sheet, title, folder)
        cells = roles.sheet.columns[title].values().tolist()
        paths = _locate(cells, roles, folder, finders)
        if paths is None and bare(title) in SURE_PATH_TITLES and choices.images is None:
            paths = resolve_all(folder, cells)
        if paths is not None:
            roles.sheet = roles.sheet.without(title)
            return roles.table(paths, files)
    example = shown(sheet.columns[titles[0]].names[0].strip())
    raise UnrelatedError(
        f"{sheet.name}: the column {titles[0]!r} names images such as {example!r}, which are not"
        f" in {folder}. Say where they are with --images."
    )


def is_ours(sheet: Sheet) -> bool:
    """Whether `dctvision split` or a run wrote it."""
    return "path" in sheet.columns and "sha256" in sheet.columns


def path_titles(sheet: Sheet) -> list[str]:
    """The columns that may name the images, likeliest first. Files come before ids and URLs."""
    with_files = [
        title
        for title, column in sheet.columns.items()
        if any(names_image(name.strip()) and not is_url(name) for name in column.names[:3])
    ]
    usual = sorted(sheet.titled(PATH_TITLES), key=lambda title: title not in with_files)
    if titles := sheet.titled(["path"]) or list(dict.fromkeys(usual + with_files)):
        return titles
    raise NoHeaderError(f"{sheet.name} has no column `path`, only {some(list(sheet.columns))}.")


def _images_folder(typed: str, beside: str) -> str:
    for folder in (real(typed), real(join(beside, typed))):
        if is_folder(folder):
            return folder
    raise InputError(f"--images is {shown(typed)}, which is not a folder.")


def _checked_version(sheet: Sheet) -> Sheet:
    for title in sheet.titled(["manifest_version"]):
        for code, name in enumerate(map(str.strip, sheet.columns[title].names)):
            if name not in ("", str(VERSION)):
                problem = f"it is in manifest format {name}, and we read {VERSION}."
                raise sheet.error(title, code, f"{problem} Upgrade dctvision.")
        sheet = sheet.without(title)
    return sheet


def _check_paths(sheet: Sheet, title: str, folder: str) -> None:
    names = sheet.columns[title].names
    text = "".join(names)
    if "\0" in text or not text.isascii():
        try:
            os.fsencode(text)
        except UnicodeEncodeError:
            raise InputError(
                f"{sheet.name} has paths that this system's locale cannot spell. Set PYTHONUTF8=1."
            ) from None
        for code, name in enumerate(names):
            if "\0" in name or (has_stray_bytes(name) and not is_file(resolve(folder, name))):
                raise sheet.error(title, code, f"the path {NOT_UTF8}")


def _locate(cells: list[str], roles: Roles, folder: str, finders: list[Finder]) -> Paths | None:
    if not cells:
        return resolve_all(folder, cells)
    if (paths := finder.as_typed(folder, cells)) is not None:
        return paths
    for each in finders:
        with suppress(PermissionError):
            paths = finder.without_prefix(each.root, cells)
            if paths := paths or each.search(roles.sheet.name, _wanted(cells, roles)):
                if each.tree is None:  # Otherwise the user named the folder, and knows.
                    notice(f"{roles.sheet.name}: its images are in {os.fsdecode(paths.root)}.")
                return paths
    return None


def _wanted(cells: list[str], roles: Roles) -> Wanted:
    named = split_in(name_of(roles.sheet.name)) or ""
    splits, labels = (
        roles.columns[key].values().tolist() if key in roles.columns else [default] * len(cells)
        for key, default in (("split", named), ("label", ""))
    )
    return Wanted(cells, splits, labels)
