"""Reading one image's file, within the limit on its size."""

import os
import stat

from dctvision.base.errors import ImageError

MAX_FILE_BYTES = 500_000_000  # So that a bit position in a JPEG fits 32 bits.


def read_image_file(path: str) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise ImageError(path, "not a regular file.")
        check_size(path, status.st_size)
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise ImageError(path, f"{error.strerror}.") from None


def check_size(name: str, size: int) -> None:
    if size == 0:
        raise ImageError(name, "the file is empty.")
    if size > MAX_FILE_BYTES:
        raise ImageError(name, f"{size:,} bytes is over the limit of {MAX_FILE_BYTES:,}.")
