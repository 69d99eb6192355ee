"""Which files are archives, and which archive a location lies in."""

import importlib
import re
from collections.abc import Iterator, Mapping, Sequence

from dctvision.base.console import progress
from dctvision.base.errors import InputError
from dctvision.sources.archive import Archive, Listing
from dctvision.sources.remote import stored_at
from dctvision.sources.storage import REQUESTS_AT_ONCE, Stat, at_once
from dctvision.sources.stores import stat_of, stats_of

KINDS = {
    ".tar": "tar.Tar",
    ".zip": "zip.Zip",
    ".parquet": "parquet.Parquet",
    **dict.fromkeys([".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst"], "tar.CompressedTar"),
}
_ANY_SUFFIX = "|".join(map(re.escape, KINDS))
SUFFIX = re.compile(f"(?:{_ANY_SUFFIX})(?=/|$)", re.IGNORECASE)
_LISTINGS_AT_ONCE = REQUESTS_AT_ONCE // 2


def archive_suffix(location: str) -> str:
    """The suffix that makes this the name of an archive, or an empty string."""
    return next((suffix for suffix in KINDS if location.lower().endswith(suffix)), "")


def open_archives(
    locations: Sequence[str], known: Mapping[str, Stat | None] = {}
) -> dict[str, Archive]:
    """Open the archives among these locations. A folder named like an archive is left out."""
    stats = dict(known) | stats_of([each for each in locations if not known.get(each)])
    return {each: _open(each, stat) for each in locations if (stat := stats[each])}


def archive_around(location: str) -> tuple[Archive, str] | None:
    """The archive that is or that holds a location, and the path inside it."""
    for suffix in SUFFIX.finditer(location):
        if stat := stat_of(location[: suffix.end()]):
            return _open(location[: suffix.end()], stat), location[suffix.end() + 1 :]
    return None


def listings_of(archives: Sequence[Archive]) -> Iterator[Listing]:
    """Each one's listing, with progress shown for those that must be read to make it."""
    sizes = {archive: archive.stored.stat.size for archive in archives}
    left, total = dict(sizes), sum(sizes.values())
    is_remote = any(archive.stored.is_remote for archive in archives)
    title = archives[0].location if len(archives) == 1 else f"{len(archives):,} archives"
    with progress(f"Listing {title}, in MB", max(total // 10**6, 1)) as advance:
        done = 0

        def step(archive: Archive, size: int) -> None:
            nonlocal done
            left[archive] -= size
            before, done = done, done + size
            if more := done // 10**6 - before // 10**6:
                advance(more)

        def listing(archive: Archive) -> Listing:
            found = archive.listing(lambda size: step(archive, size))
            step(archive, left[archive])
            return found

        yield from at_once(listing, archives, _LISTINGS_AT_ONCE if is_remote else 1)


def _open(location: str, stat: Stat) -> Archive:
    module, _, name = KINDS[archive_suffix(location)].partition(".")
    try:
        kind = getattr(importlib.import_module(f"dctvision.sources.{module}"), name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{location}: reading it needs {error.name}. Install that with:"
            f" pip install 'dctvision[{module}]'"
        ) from None
    return kind(stored_at(location, stat))
