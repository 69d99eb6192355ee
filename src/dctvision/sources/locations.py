"""Locations: one string says where a file is, on a disk, in a store or inside an archive.

A member of an archive is named as if the archive were a folder: `/data/photos.zip/cat/1.jpg`,
`s3://bucket/train-0.tar/0001.jpg`, or `/data/train-0.parquet/17` for the row numbered 17.
"""

import os
import posixpath
import re

from dctvision.base.errors import InputError
from dctvision.base.files import StrPath

_ORIGIN = re.compile(r"[a-zA-Z][a-zA-Z0-9+]+://[^/]*")


def is_url(location: str) -> bool:
    return "://" in location and _ORIGIN.match(location) is not None


def absolute(location: StrPath) -> str:
    """What a user typed, as a location. Links are not followed."""
    text = os.fspath(location)
    if "\0" in text:
        raise InputError(f"{text!r} is not a path.")
    if not is_url(text):
        return os.path.abspath(os.path.expanduser(text))
    origin, path = split_url(text)
    if origin.lower() == "file://":
        return os.path.normpath(f"/{path}")
    _refuse_secrets(text)
    return origin + posixpath.normpath(f"/{path.lstrip('/')}").rstrip("/")


def real(location: StrPath) -> str:
    """As `absolute`, with links followed."""
    text = absolute(location)
    return text if is_url(text) else os.path.realpath(text)


def join(folder: str, *names: str) -> str:
    """The location of a relative path. An absolute path or a URL stands for itself."""
    for name in names:
        folder = name if name.startswith("/") or is_url(name) else f"{folder.rstrip('/')}/{name}"
    return absolute(folder)


def parent(location: str) -> str:
    """The folder above. The top of a disk or of a bucket is its own parent."""
    return join(location, "..")


def name_of(location: str) -> str:
    return location.rpartition("/")[2]


def split_url(url: str) -> tuple[str, str]:
    """As in `s3://bucket` and `folder/file`."""
    scheme, _, rest = url.partition("://")
    host, _, path = rest.partition("/")
    return f"{scheme}://{host}", path


def shown(location: StrPath) -> str:
    """What a user typed, less any password or signature, for messages and records."""
    text = os.fspath(location)
    if not is_url(text):
        return text
    text = re.sub(
        r"(?<=://)(?:[^/@]*:[^@]*|(?<=https://)[^/]*|(?<=http://)[^/]*)@", "", text, count=1
    )
    return re.sub(r"\?[^/]*=.*|(?<=^http)(s?://[^?]*)\?.*", r"\1", text, flags=re.DOTALL)


def _refuse_secrets(url: str) -> None:
    if shown(url) != url:
        raise InputError(
            f"{shown(url)}: this URL holds a password or a signature. Give credentials in the"
            " environment instead."
        )
