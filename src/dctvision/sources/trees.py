"""Trees of folders: on a disk, in a store, or inside an archive."""

import functools
import io
import os
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import BinaryIO

from dctvision.base.errors import ImageError, InputError
from dctvision.sources.archive import Archive, Listing
from dctvision.sources.archives import archive_around, listings_of
from dctvision.sources.kinds import SIGNATURE_BYTES
from dctvision.sources.locations import is_url
from dctvision.sources.paths import MEMORY
from dctvision.sources.remote import stored_at
from dctvision.sources.storage import REQUESTS_AT_ONCE, Entries, RefusedError
from dctvision.sources.stored import content_of
from dctvision.sources.stores import stat_of, store_of

_BUFFER_BYTES = 8 << 20
_ARCHIVES_KEPT = 4


class Tree(ABC):
    lists_at_once = 1

    @abstractmethod
    def entries(self, folder: str) -> Entries:
        """What a folder holds directly, which is nothing if there is no such folder."""

    @abstractmethod
    def is_file(self, location: str) -> bool: ...

    @abstractmethod
    def open(self, file: str) -> BinaryIO: ...

    def is_folder(self, location: str) -> bool:
        return any(self.entries(location))

    def start_of(self, file: str) -> bytes:
        """A file's first bytes, to tell an image by, or none if they are not worth the cost."""
        with suppress(OSError), self.open(file) as opened:
            return opened.read(SIGNATURE_BYTES)
        return b""


class Disk(Tree):
    def entries(self, folder: str) -> Entries:
        found = Entries([], {})
        if os.path.isfile(folder):  # Systems differ in the error that listing a file gives.
            return found
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
            for entry in entries:
                if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                    found.folders.append(entry.name)
                else:
                    found.files[entry.name] = None
        return found

    def is_file(self, location: str) -> bool:
        return os.path.exists(location) and not os.path.isdir(location)

    def is_folder(self, location: str) -> bool:
        return os.path.isdir(location)

    def open(self, file: str) -> BinaryIO:
        return open(file, "rb")

    def start_of(self, file: str) -> bytes:
        return super().start_of(file) if os.path.isfile(file) else b""  # A pipe would block.


class StoreTree(Tree):
    """The folders of a store.

    A store may refuse to list a file or to look up a folder, so a refusal is checked the other way.
    """

    lists_at_once = REQUESTS_AT_ONCE

    def entries(self, folder: str) -> Entries:
        try:
            return store_of(folder).entries(folder)
        except RefusedError:
            if stat_of(folder):
                return Entries([], {})
            raise

    def is_file(self, location: str) -> bool:
        try:
            return stat_of(location) is not None
        except RefusedError:
            if any(store_of(location).entries(location)):
                return False
            raise

    def open(self, file: str) -> BinaryIO:
        return io.BufferedReader(self._open(file), _BUFFER_BYTES)  # type: ignore[type-var]

    def start_of(self, file: str) -> bytes:
        """This costs two requests, so it is done only for names without any suffix."""
        if "." in file.rpartition("/")[2] or not (stat := stat_of(file)) or not stat.size:
            return b""
        return bytes(store_of(file).read(file, stat, 0, min(SIGNATURE_BYTES, stat.size)))

    def _open(self, file: str) -> BinaryIO:
        if not (stat := stat_of(file)):
            raise InputError(f"{file} does not exist.")
        if stat.has_ranges:
            return stored_at(file, stat).open()
        return io.BytesIO(store_of(file).read(file, stat, 0, stat.size))


class Unpacked(Tree):
    """The folders that an archive holds."""

    def __init__(self, archive: Archive, listing: Listing) -> None:
        self._archive, self._folders = archive, {"": Entries([], {})}
        self._members = {name: member for member, name in enumerate(listing.names())}
        for name in self._members:
            folder, _, file = name.rpartition("/")
            self._folder(folder).files[file] = None

    def entries(self, folder: str) -> Entries:
        return self._folders.get(self._inside(folder)) or Entries([], {})

    def is_file(self, location: str) -> bool:
        return self._inside(location) in self._members

    def is_folder(self, location: str) -> bool:
        return self._archive.is_folder and self._inside(location) in self._folders

    def open(self, file: str) -> BinaryIO:
        if not self.is_file(file):
            raise InputError(f"{file} does not exist.")
        try:
            return io.BytesIO(
                content_of(self._archive.piece(self._members[self._inside(file)], None))
            )
        except ImageError as error:
            raise InputError(f"{file}: {error.reason}") from None

    def start_of(self, file: str) -> bytes:
        if self._archive.stored.is_remote and "." in file.rpartition("/")[2]:
            return b""
        with suppress(OSError, ImageError):
            return self._archive.start_of(self._members[self._inside(file)], SIGNATURE_BYTES)
        return b""

    def _inside(self, location: str) -> str:
        return location[len(self._archive.location) + 1 :]

    def _folder(self, path: str) -> Entries:
        found, below = self._folders.get(path), None
        while path not in self._folders:
            self._folders[path] = Entries([below] if below else [], {})
            found = found or self._folders[path]
            path, _, below = path.rpartition("/")
        if below:
            self._folders[path].folders.append(below)
        assert found
        return found


class Rows(Unpacked):
    """A Parquet file, which is a file itself, and holds one for each row."""

    def is_file(self, location: str) -> bool:
        inside = self._inside(location)
        return not inside or bool(self._archive.find([inside]).members[0] >= 0)

    def open(self, file: str) -> BinaryIO:
        return self._archive.stored.open()


def tree_at(location: str) -> Tree:
    if location.startswith(MEMORY):
        return Disk()
    if found := archive_around(location):
        return _unpacked(_Keyed(found[0]))
    return StoreTree() if is_url(location) else Disk()


class _Keyed:
    """Makes two openings of the same version of an archive equal, for `lru_cache`."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive

    def __hash__(self) -> int:
        return hash(self.archive.stored.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Keyed) and other.archive.stored.key == self.archive.stored.key


@functools.lru_cache(_ARCHIVES_KEPT)
def _unpacked(keyed: _Keyed) -> Tree:
    (listing,) = listings_of([keyed.archive])
    return (Unpacked if keyed.archive.is_folder else Rows)(keyed.archive, listing)
