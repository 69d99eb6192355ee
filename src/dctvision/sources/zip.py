"""Zip files. A stored member of a local zip is read where it lies; `zipfile` unpacks the rest."""

import io
import zipfile
import zlib
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from dctvision.base.errors import ImageError, InputError
from dctvision.base.image_files import MAX_FILE_BYTES
from dctvision.common.arrays import Array
from dctvision.sources.archive import Advance, Listing, RangedArchive, member_name
from dctvision.sources.stored import Piece, content_of

# A member's row of the table: offset, size, method, packed size, unpacked size, CRC. With `_PLAIN`
# the range is the data itself, and otherwise it starts at the member's own header.
_PLAIN = -1
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED, _UTF8 = 0x1, 0x800
_HEADER_BYTES = 30  # A name and an extra field follow, and then the data.
_LENGTH_FIELDS = (26, 28)
_MOST_HEADER_BYTES = _HEADER_BYTES + 2 * 0xFFFF
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)


class Zip(RangedArchive):
    def scan(self, advance: Advance) -> Listing:
        try:
            with self.stored.open(keeps=False) as file, zipfile.ZipFile(file) as archive:
                members = sorted(archive.infolist(), key=lambda member: member.header_offset)
                ends = [member.header_offset for member in members[1:]] + [archive.start_dir]
                rows = {}
                for member, end in zip(members, ends, strict=False):
                    name = member_name(self.location, _spelling(member))
                    if not _spelling(member).endswith("/"):
                        rows[name] = self._row(archive, file, member, end)
                    advance(end - member.header_offset)
        except _DAMAGE:
            raise InputError(
                f"{self.location} is cut short, damaged or not a zip. Copy or download it again."
            ) from None
        return Listing.of(list(rows), np.array(list(rows.values()), np.int64).reshape(-1, 6), None)

    def is_plain(self, members: Array) -> Array:
        return self.table[members, 2] == _PLAIN

    def piece(self, member: int, chunk: tuple[int, Piece] | None) -> Piece:
        method, _, size, _ = self.table[member, 2:].tolist()
        if method == _PLAIN:
            return super().piece(member, chunk)
        if size > MAX_FILE_BYTES:
            limit = f"over the limit of {MAX_FILE_BYTES:,}"
            raise ImageError("", f"it inflates to {size:,} bytes, {limit}.")
        return memoryview(self._unpack(member, chunk, size + 1))

    def start_of(self, member: int, size: int) -> bytes:
        if self.table[member, 2] == _PLAIN:
            return super().start_of(member, size)
        return self._unpack(member, None, size)

    def _unpack(self, member: int, chunk: tuple[int, Piece] | None, most: int) -> bytes:
        """Inflate one member without a `ZipFile`, which would hold the whole directory."""
        packed, info = content_of(super().piece(member, chunk)), zipfile.ZipInfo()
        facts = self.table[member, 2:].tolist()
        info.compress_type, info.compress_size, info.file_size, info.CRC = facts
        file = io.BytesIO(packed)
        lengths = [int.from_bytes(packed[at : at + 2], "little") for at in _LENGTH_FIELDS]
        file.seek(_HEADER_BYTES + sum(lengths))
        try:
            with zipfile.ZipExtFile(file, "r", info) as reader:
                return reader.read(most)  # It never inflates more than is asked for.
        except _DAMAGE:
            raise ImageError("", "its data is damaged, or inflates past its stated size.") from None

    def _row(
        self, archive: zipfile.ZipFile, file: BinaryIO, member: zipfile.ZipInfo, end: int
    ) -> tuple[int, ...]:
        if member.flag_bits & _ENCRYPTED or member.compress_type not in _METHODS:
            how = "encrypted" if member.flag_bits & _ENCRYPTED else "neither stored nor deflated"
            raise InputError(f"{self.location}: {member.filename} is {how}. Unpack the archive.")
        start, packed = member.header_offset, member.compress_size
        if not 0 <= start <= end - packed or end > self.stored.stat.size or member.file_size >> 63:
            raise zipfile.BadZipFile  # Zip bombs are made of members that overlap.
        rest = packed, member.file_size, member.CRC
        if member.compress_type == zipfile.ZIP_STORED and not self.stored.is_remote:
            with archive.open(member):  # It reads the member's header, and no further.
                return file.tell(), packed, _PLAIN, *rest
        return start, min(end - start, packed + _MOST_HEADER_BYTES), member.compress_type, *rest


def _spelling(member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without saying so, and some tools for Windows write backslashes."""
    name = member.filename
    if not member.flag_bits & _UTF8 and not name.isascii():
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")
