"""Finding the images under a folder."""

import os
from collections.abc import Iterator

from dctvision.base.console import notice

# Pillow needs a plugin for the last two. Without it they are refused by name, not passed over.
_IMAGE_SUFFIXES = frozenset(
    "jpg jpeg jpe jfif pjpeg pjp mpo png apng webp gif bmp dib tif tiff ppm pgm pbm pnm avif jp2"
    " heic heif".split()
)
_OTHER_SUFFIXES = frozenset("txt csv tsv json xml md html db ini npy npz mat zip py yaml".split())
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
_CLUTTER = frozenset(["__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found", "__pycache__"])

Parts = tuple[str, ...]


def image_folders(root: str) -> Iterator[tuple[Parts, list[str]]]:
    """Yield each folder that holds images, as its names below `root`, and the images' paths."""
    root = os.path.realpath(root)
    yield from _walk(root, (), (root,))


def _walk(folder: str, parts: Parts, real: tuple[str, ...]) -> Iterator[tuple[Parts, list[str]]]:
    """`real` has the real path of the root and of each folder from there to this one."""
    images, folders = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _CLUTTER:
                continue
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                folders.append(entry)
            elif _is_image(entry):
                images.append(entry.path)
    if images:
        images.sort()
        yield parts, images
    for entry in sorted(folders, key=lambda entry: entry.name):
        target = os.path.join(real[-1], entry.name)
        if entry.is_symlink() and _leads_back(target := os.path.realpath(target), real):
            notice(f"Leaving out {entry.path}: it links back into the same folders.")
        else:
            yield from _walk(entry.path, (*parts, entry.name), (*real, target))


def _leads_back(target: str, real: tuple[str, ...]) -> bool:
    """Whether a link is a loop, or a second name for a folder that we visit anyway."""
    inside = os.path.join(target, "")
    if any(os.path.join(folder, "").startswith(inside) for folder in real):
        return True
    return target.startswith(os.path.join(real[0], "")) and "/." not in target[len(real[0]) :]


def _is_image(entry: os.DirEntry[str]) -> bool:
    """Go by a known suffix, so that listing opens no files; otherwise by the first bytes."""
    suffix = entry.name.rpartition(".")[2].lower()
    if suffix in _IMAGE_SUFFIXES:
        return True
    if suffix in _OTHER_SUFFIXES or not os.path.isfile(entry) or not os.access(entry, os.R_OK):
        return False
    with open(entry, "rb") as file:
        start = file.read(12)
    is_bitmap = start[:2] == b"BM" and start[6:10] == bytes(4)
    return start.startswith(_SIGNATURES) or start[8:] == b"WEBP" or is_bitmap
