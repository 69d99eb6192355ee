"""Choosing what reads a list of locations."""

from collections import defaultdict

import numpy as np

from dctvision.base.console import progress
from dctvision.common.arrays import Array
from dctvision.sources.archives import KINDS, SUFFIX, listings_of, open_archives
from dctvision.sources.container import Container, Found
from dctvision.sources.locations import is_url
from dctvision.sources.loose import LocalFiles, Memory, StoreFolder
from dctvision.sources.packed import PackedSource
from dctvision.sources.paths import Paths
from dctvision.sources.source import Source
from dctvision.sources.storage import REQUESTS_AT_ONCE, at_once, changed

_MARKS = [b"://", *(f"{suffix}/".encode() for suffix in KINDS)]


def open_source(paths: Paths) -> Source:
    """What reads these rows' bytes. Asking again for the same `paths` costs nothing."""
    if "is_loose" not in paths.shared_memo:
        names = paths.names.tobytes().lower()
        paths.shared_memo["is_loose"] = not any(mark in names for mark in _MARKS)
    if "source" not in paths.memo:
        is_loose = paths.shared_memo["is_loose"]
        paths.memo["source"] = Source(paths) if is_loose else _packed_source(paths)
    return paths.memo["source"]


def _packed_source(paths: Paths) -> Source:
    folders: dict[str, tuple[list[int], list[str]]] = defaultdict(lambda: ([], []))
    for row, location in enumerate(paths):
        folder, _, name = location.rpartition("/")
        rows, names = folders[folder]
        rows.append(row)
        names.append(name)
    containers = _containers(list(folders), paths)
    if all(isinstance(container, LocalFiles) for container in containers.values()):
        return Source(paths)
    contents: dict[Container, tuple[list[int], list[str]]] = defaultdict(lambda: ([], []))
    for folder, (rows, names) in folders.items():
        place = containers[folder].location
        inside = f"{folder}/"[len(place) + 1 if place else 0 :]
        contents[containers[folder]][0].extend(rows)
        contents[containers[folder]][1].extend([inside + n for n in names] if inside else names)

    def find(container: Container) -> tuple[Container, Array, Found]:
        rows, names = contents[container]
        return container, np.array(rows), container.find(names)

    parts, waits = [], any(isinstance(container, StoreFolder) for container in contents)
    with progress("Finding images", len(paths)) as advance:
        for part in at_once(find, list(contents), REQUESTS_AT_ONCE if waits else 1):
            parts.append(part)
            advance(len(part[1]))
    return PackedSource(paths, parts)


def _containers(folders: list[str], paths: Paths) -> dict[str, Container]:
    """What holds the files of each folder."""
    above = {f: [f[: suffix.end()] for suffix in SUFFIX.finditer(f)] for f in folders}
    archives = open_archives(list(dict.fromkeys(a for each in above.values() for a in each)))
    for location in {a for each in above.values() for a in each} & paths.versions.keys():
        archive = archives.get(location)
        if not archive or archive.stored.stat.version != paths.versions[location]:
            raise changed(location)
    unlisted = [archive for archive in archives.values() if not archive.is_listed()]
    for _ in listings_of(unlisted):
        pass  # Listed together here, they are found in the cache one by one.
    files, memory = LocalFiles(), Memory(paths.held)

    def container(folder: str) -> Container:
        if inside := [archives[location] for location in above[folder] if location in archives]:
            return inside[0]
        if folder == memory.location:
            return memory
        return StoreFolder(folder) if is_url(folder) else files

    return {folder: container(folder) for folder in folders}
