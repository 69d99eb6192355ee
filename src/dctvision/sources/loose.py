"""Images that are in no archive: in memory, in a store, or on a disk among any of the others."""

import hashlib
from collections.abc import Sequence

import numpy as np

from dctvision.base.image_files import MAX_FILE_BYTES, check_size, read_image_file
from dctvision.common.arrays import Array
from dctvision.sources.container import Container, Found
from dctvision.sources.paths import MEMORY, Held
from dctvision.sources.remote import Copies, Remote
from dctvision.sources.source import file_stamp, stamp_of
from dctvision.sources.storage import REQUESTS_AT_ONCE
from dctvision.sources.stored import Piece
from dctvision.sources.stores import stats_in


class Memory(Container):
    location = MEMORY[:-1]
    why_missing = "it was given as bytes in memory, which are not kept. Pass the images again."

    def __init__(self, held: Held) -> None:
        self._held = held

    def find(self, names: Sequence[str]) -> Found:
        members = np.array([int(name) if name.isdecimal() else -1 for name in names], np.int64)
        members[members >= len(self._held)] = -1
        return Found(members)

    def stamps(self, members: Array) -> Array:
        """Hash the bytes themselves. The results are shared by all subsets of a data set."""
        if self._held.stamps is None:
            self._held.stamps = np.zeros(len(self._held) + 1, np.int64)
        known = self._held.stamps
        for member in members[(known[members] == 0) & (members >= 0)].tolist():
            known[member] = stamp_of(hashlib.sha256(self._held[member]).digest())
        return known[members]

    def piece(self, member: int, chunk: None) -> Piece:
        return memoryview(self._held[member])


class LocalFiles(Container):
    """Local files among rows of other kinds. If all rows are local files, `Source` is used.

    They share no folder, so their names are whole paths.
    """

    location = ""

    def find(self, names: Sequence[str]) -> Found:
        self._paths = names
        return Found(np.arange(len(names)))

    def stamps(self, members: Array) -> Array:
        return np.array([file_stamp(self._paths[member]) for member in members], np.int64)

    def piece(self, member: int, chunk: None) -> Piece:
        return memoryview(read_image_file(self._paths[member]))


class StoreFolder(Container):
    """The objects below one prefix. Each is a chunk of its own, so any order is as cheap."""

    loads_at_once = 2 * REQUESTS_AT_ONCE
    why_missing = "there is no such object."

    def __init__(self, location: str) -> None:
        self.location, self._copies = location, Copies(location, location.encode(errors="replace"))

    def find(self, names: Sequence[str]) -> Found:
        self._names, self._stats = names, stats_in(self.location, names)
        sizes = np.array([stat.size if stat else -1 for stat in self._stats], np.int64)
        members = np.where(sizes < 0, -1, np.arange(len(names)))
        return Found(members, members, sizes.clip(max=MAX_FILE_BYTES))

    def stamps(self, members: Array) -> Array:
        keys = (self._remote(member).key if member >= 0 else b"" for member in members.tolist())
        return np.array(list(map(stamp_of, keys)), np.int64)

    def load(self, chunk: int) -> Piece:
        remote = self._remote(chunk)
        check_size(remote.location, remote.stat.size)
        return remote.piece(0, remote.stat.size)

    def piece(self, member: int, chunk: Piece) -> Piece:
        return chunk

    def _remote(self, member: int) -> Remote:
        stat = self._stats[member]
        assert stat
        return Remote(f"{self.location}/{self._names[member]}", stat, self._copies)
