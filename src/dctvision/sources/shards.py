"""Finding the tar and Parquet shards that a file, a folder or a pattern stands for."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from dctvision.base.errors import InputError
from dctvision.sources.archive import Archive
from dctvision.sources.archives import archive_suffix, open_archives
from dctvision.sources.files import expand, fixed_folder, is_pattern
from dctvision.sources.kinds import has_image_suffix, is_hidden
from dctvision.sources.listing import walk
from dctvision.sources.locations import name_of, parent, real
from dctvision.sources.storage import Stat
from dctvision.sources.stores import stats_of
from dctvision.sources.trees import Unpacked, tree_at

_MOST_STRAYS = 20  # A folder with more loose images than a README shows is a folder of images.
_TRAINING_SHARD = re.compile(r"train-\d+-of-\d+.*\.parquet")


class Shards(NamedTuple):
    root: str
    archives: list[Archive]
    strays: int = 0
    """How many loose images lie beside them."""


def find_shards(location: str | Sequence[str]) -> Shards:
    if not isinstance(location, str):
        are_shards = all(archive_suffix(file) in (".tar", ".parquet") for file in location)
        archives = _open(stats := stats_of(location) if are_shards else {})
        if archives and (missing := [file for file, stat in stats.items() if not stat]):
            raise InputError(f"{missing[0]} does not exist.")
        shared = os.path.commonprefix(list(stats))  # noqa: RUF071
        return Shards(shared.rpartition("/")[0], archives)
    if is_pattern(location):
        return Shards(fixed_folder(location), _open(dict.fromkeys(expand(location))))
    if archive_suffix(location) and (archives := _open({location: None})):
        return Shards(parent(location), archives)
    root = real(location)
    files: dict[str, Stat | None] = {}
    tree, strays, image_folders = tree_at(root), 0, set()
    for parts, folder, entries in () if isinstance(tree, Unpacked) else walk(tree, root, True):
        for name, stat in sorted(entries.files.items()):
            if has_image_suffix(name) and not is_hidden(name):
                strays += 1
                image_folders |= {parts} - {()}
            if strays > _MOST_STRAYS or len(image_folders) > 1:
                return Shards(root, [])
            if archive_suffix(name) and not is_hidden(name):
                files[f"{folder}/{name}"] = stat
    _refuse_several_sets(root, list(files))
    return Shards(root, _open(files), strays)


def _open(files: dict[str, Stat | None]) -> list[Archive]:
    """Open the shards. A compressed tar among plain ones is included, so that it is refused."""
    stems = {file[:-4] for file in files if archive_suffix(file) == ".tar"}

    def is_shard(file: str) -> bool:
        suffix = archive_suffix(file)
        if file[: -len(suffix)] in stems:  # img2dataset's metadata, or a tar's compressed original.
            return suffix == ".tar"
        return suffix == ".parquet" or (suffix not in ("", ".zip") and bool(stems))

    return list(open_archives(list(filter(is_shard, files)), files).values())


def _refuse_several_sets(root: str, files: list[str]) -> None:
    """Hugging Face keeps each configuration in a folder, often with the same pictures."""
    first: dict[str, str] = {}
    for file in (file for file in files if _TRAINING_SHARD.fullmatch(name_of(file))):
        if (other := first.setdefault(name_of(file).partition("-of-")[0], file)) != file:
            raise InputError(
                f"{root} holds several data sets, such as {other} and {file}. Pass the folder of"
                " one, or a pattern for all that you want."
            )
