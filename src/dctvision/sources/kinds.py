"""Telling images from other files."""

# Pillow needs a plugin for the last two. Without it they are refused by name, not passed over.
_IMAGE_SUFFIXES = frozenset(
    "jpg jpeg jpe jfif pjpeg pjp mpo png apng webp gif bmp dib tif tiff ppm pgm pbm pnm avif jp2"
    " heic heif".split()
)
_OTHER_SUFFIXES = frozenset(
    "txt csv tsv json xml md html db ini npy npz mat zip py yaml cls tar gz parquet".split()
)
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
_CLUTTER = frozenset(["__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found", "__pycache__"])

SIGNATURE_BYTES = 12


def has_image_suffix(name: str) -> bool:
    return name.rpartition(".")[2].lower() in _IMAGE_SUFFIXES


def has_other_suffix(name: str) -> bool:
    return name.rpartition(".")[2].lower() in _OTHER_SUFFIXES


def has_image_signature(start: bytes) -> bool:
    is_bitmap = start[:2] == b"BM" and start[6:10] == bytes(4)
    return start.startswith(_SIGNATURES) or start[8:12] == b"WEBP" or is_bitmap


def is_hidden(path: str) -> bool:
    """Whether any part of a relative path is hidden, or is an operating system's clutter."""
    if "/" in path:
        return any(map(is_hidden, path.split("/")))
    return path.startswith(".") or path in _CLUTTER
