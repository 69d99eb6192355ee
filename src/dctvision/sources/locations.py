"""Locations: one string says where a file is, on a disk, in a store or inside an archive.

A member of an archive is named as if the archive were a folder: `/data/photos.zip/cat/1.jpg`,
`s3://bucket/train-0.tar/0001.jpg`, or `/data/train-0.parquet/17` for the row numbered 17.
Names are parted by `/` on every system, so a location on Windows looks like `C:/data/cat/1.jpg`.
"""

import hashlib
import os
import posixpath
import re
from collections.abc import Callable

from dctvision.base.errors import InputError
from dctvision.base.files import StrPath
from dctvision.sources.kinds import has_other_suffix

_ORIGIN = re.compile(r"[a-zA-Z][a-zA-Z0-9+]+://[^/]*")
_LOGIN = re.compile(r"(?<=://)([^/@]*|[^/@:]*:(?!\d+/)[^@]*)@")  # A key may hold a slash.
_PLAIN_KEYS = (
    "w h q v id width height size quality fit crop auto fm format dpr raw download".split()
)
_PLAIN_QUERY = re.compile(rf"(({'|'.join(_PLAIN_KEYS)})=[\w.,%-]*(&|$))+", re.ASCII | re.IGNORECASE)
MARK = re.compile(r"#[0-9a-f]{16}$")
"""A hash that replaces a URL's query, which may be a secret but may also tell two images apart."""

SECRETS: dict[str, str] = {}
"""The parts that were cut from web addresses, which are sent in requests but never saved or shown.
It maps a signed URL to its query, and `https://host@` to that host's `user:password`."""


def is_url(location: str) -> bool:
    return "://" in location and _ORIGIN.match(location) is not None


def is_web(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def with_slashes(path: StrPath) -> str:
    """A path that the system gave, spelt as locations are."""
    return os.fspath(path).replace(os.sep, "/")


def absolute(location: StrPath) -> str:
    """What a user typed, as a location. Links are not followed, and secrets go to `SECRETS`."""
    text = os.fspath(location)
    if "\0" in text:
        raise InputError(f"{text!r} is not a path.")
    if not is_url(text):
        return with_slashes(os.path.abspath(os.path.expanduser(text)))
    text, login, query = _parted(text)
    origin, path = split_url(text)
    if origin.lower() == "file://":
        return with_slashes(os.path.normpath(os.path.join("/", path)))
    url = origin + posixpath.normpath(f"/{path.lstrip('/')}").rstrip("/")
    if (login or query) and not is_web(url):
        raise InputError(
            f"{url}: give this store's credentials in the environment, and not in the URL."
        )
    if login:
        SECRETS[origin + "@"] = login
    if query and not has_other_suffix(url):
        if _PLAIN_QUERY.fullmatch(query):
            return f"{url}?{query}"
        url += f"#{hashlib.sha256(os.fsencode(query)).hexdigest()[:16]}"
    if query:
        SECRETS[url] = query
    return url


def real(location: StrPath) -> str:
    """Like `absolute`, but links to folders are followed.

    A link to a file keeps its own name, because its suffix tells what kind of file it is. In
    Hugging Face's cache, the target is named only by a hash.
    """
    text = absolute(location)
    if is_url(text):
        return text
    folder = nearest(text, os.path.isdir)
    return absolute(os.path.join(os.path.realpath(folder), os.path.relpath(text, folder)))


def nearest(path: str, fits: Callable[[str], bool]) -> str:
    """The first of a local path and the folders above it that `fits`, or else the top folder."""
    while not fits(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return path


def join(folder: str, *names: str) -> str:
    """The location of a relative path. An absolute path or a URL stands for itself."""
    for name in names:
        is_whole = name.startswith("/") or os.path.isabs(name) or is_url(name)
        folder = name if is_whole else f"{folder.rstrip('/')}/{name}"
    return absolute(folder)


def parent(location: str) -> str:
    """The folder above. The top of a disk or of a bucket is its own parent."""
    return join(location, "..")


def name_of(location: str) -> str:
    return location.rpartition("/")[2]


def split_url(url: str) -> tuple[str, str]:
    """Split a URL into its origin and its path, such as `s3://bucket` and `folder/file`."""
    scheme, _, rest = url.partition("://")
    host, _, path = rest.partition("/")
    return f"{scheme}://{host}", path


def shown(location: StrPath) -> str:
    """What a user typed, less any password or signature, for messages and records."""
    text = os.fspath(location)
    if not is_url(text):
        return text
    url, _, query = _parted(text)
    return f"{url}?{query}" if _PLAIN_QUERY.fullmatch(query) else url


def _parted(url: str) -> tuple[str, str, str]:
    """Return the URL without its login and query, then the login, and then the query."""
    scheme, _, rest = url.partition("://")
    url, login = f"{scheme.lower()}://{rest}", ""
    if found := _LOGIN.match(url, len(scheme) + 3):
        url, login = url[: found.start()] + url[found.end() :], found[1]
    before, _, query = url.partition("?")
    is_query = is_web(url) or "=" in query.partition("/")[0]  # Otherwise `?` is a wildcard.
    return (before, login, query) if is_query else (url, login, "")
