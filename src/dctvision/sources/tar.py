"""Tar files. Members are read where they lie, by their offsets."""

import io
import posixpath
import tarfile
from collections.abc import Iterator

import numpy as np

from dctvision.base.errors import InputError
from dctvision.sources.archive import Advance, Listing, RangedArchive, member_name
from dctvision.sources.webdataset import MOST_SIDECAR_BYTES, SIDECARS, records_of

_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_MOST_READ_BYTES = 4 * MOST_SIDECAR_BYTES
_MOST_PADDING_BYTES = 1 << 20


class Tar(RangedArchive):
    def scan(self, advance: Advance) -> Listing:
        places: dict[str, tuple[int, int]] = {}  # Of two with one name the last counts, as in tar.
        texts: dict[str, bytes] = {}
        links: dict[str, str] = {}
        with _Bounded(self.stored.open_to_scan()) as file:
            for member in self._members(file, advance):
                name = member_name(self.location, member.name)
                if member.issparse():
                    raise InputError(f"{self.location}: {name} is sparse. Pack it without -S.")
                if member.isreg():
                    places[name] = member.offset_data, member.size
                    if name.lower().endswith(SIDECARS) and member.size <= MOST_SIDECAR_BYTES:
                        texts[name] = file.read(member.size)
                elif member.islnk() or member.issym():
                    folder = posixpath.dirname(name) if member.issym() else ""
                    links[name] = posixpath.normpath(posixpath.join(folder, member.linkname))
                    places[name] = 0, 0  # A link that leads out of the archive reads as empty.
        for name, target in links.items():
            places[name] = places.get(target, (0, 0))
            if target in texts:
                texts[name] = texts[target]
        names, table = list(places), np.array(list(places.values()), np.int64).reshape(-1, 2)
        return Listing.of(names, table, records_of(names, texts))

    def _members(self, file: io.BufferedReader, advance: Advance) -> Iterator[tarfile.TarInfo]:
        """While a member is yielded, `file` is at its data. Tars that were joined are all read."""
        start = done = 0
        while start < self.stored.stat.size or not start:
            file.seek(start)
            try:
                tar = tarfile.TarFile(fileobj=file)
                while member := tar.next():
                    tar.members.clear()  # type: ignore[attr-defined]
                    if member.size < 0 or tar.offset <= done:
                        raise tarfile.ReadError
                    file.seek(member.offset_data)
                    yield member
                    advance(tar.offset - done)
                    done = tar.offset
            except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
                raise (
                    error if isinstance(error, InputError) else self._damaged(file, done)
                ) from None
            file.seek(tar.offset)
            rest = file.read(_MOST_PADDING_BYTES)
            zeros = len(rest) - len(rest.lstrip(b"\0"))
            if zeros < tarfile.BLOCKSIZE:  # `tarfile` takes a cut or a bad header for the end.
                raise self._damaged(file, done)
            if zeros == len(rest):
                return
            start = tar.offset + zeros - zeros % tarfile.BLOCKSIZE

    def _damaged(self, file: io.BufferedReader, done: int) -> InputError:
        file.seek(0)
        if not done and file.read(6).startswith(_COMPRESSED):
            return _compressed(self.location)
        if not done:
            return InputError(f"{self.location} is not a tar file, or is cut short at its start.")
        where = min(done, self.stored.stat.size)
        return InputError(
            f"{self.location}: the archive is cut short or damaged at byte {where:,}. Copy or"
            " download it again."
        )


class CompressedTar(Tar):
    def scan(self, advance: Advance) -> Listing:
        raise _compressed(self.location)


class _Bounded(io.BufferedReader):
    """A reader that refuses huge reads, since a damaged header may claim to be gigabytes long."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= _MOST_READ_BYTES:
            raise tarfile.ReadError
        return super().read(size)


def _compressed(location: str) -> InputError:
    return InputError(
        f"{location} is a compressed tar, whose members cannot be read in place. Decompress it to"
        " a plain .tar, as with gunzip; images hardly grow by that."
    )
