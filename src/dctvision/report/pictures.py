"""Thumbnails and contact sheets."""

import base64
import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import matplotlib
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin
from torch import Tensor

from dctvision.base.console import printable
from dctvision.base.errors import ImageError
from dctvision.base.files import replacing
from dctvision.data.dataset import Dataset
from dctvision.dct.pixels import to_rgb
from dctvision.loading.decoding import load_image
from dctvision.sources.source import Source
from dctvision.transforms.crop import Crop

_COLUMNS, _GAP, _CAPTION = 8, 6, 20
_THUMBNAIL = 128
_SOFTWARE = "dctvision preview"


class Card(NamedTuple):
    """A picture in a page's gallery."""

    image: str | None
    """A data URL, or None if the image cannot be read."""
    path: str
    lines: Sequence[str]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


def as_picture(tiles: Tensor) -> Image.Image:
    return Image.fromarray((255 * to_rgb(tiles)).round().byte().permute(1, 2, 0).numpy())


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def cards(
    data: Dataset, captions: Iterable[tuple[int, Sequence[str]]], crop: Crop | None = None
) -> list[Card]:
    """A card for each (row, lines). `crop` frames the pictures as a model saw them."""
    source, crop = data.source, crop and replace(crop, blocks=False)
    return [Card(_thumbnail(source, row, crop), data.paths[row], lines) for row, lines in captions]


def _thumbnail(source: Source, row: int, crop: Crop | None) -> str | None:
    try:
        pixels = load_image(source.read(row), _THUMBNAIL, crop=crop, output="rgb")
    except ImageError:
        return None
    file = io.BytesIO()
    Image.fromarray(pixels.permute(1, 2, 0).numpy()).save(file, "JPEG", quality=85)
    return data_url(file.getvalue(), "jpeg")


def write_contact_sheet(file: Path, cells: Sequence[tuple[str, Image.Image]]) -> None:
    """Lay pictures of one size out in a grid, each over its caption."""
    width, height = cells[0][1].width, cells[0][1].height + _CAPTION
    columns = min(_COLUMNS, len(cells))
    size = (_GAP + columns * (width + _GAP), _GAP + -(-len(cells) // columns) * (height + _GAP))
    sheet = Image.new("RGB", size, "white")
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 13)
    for number, (caption, picture) in enumerate(cells):
        cell = Image.new("RGB", (width, height), "white")
        cell.paste(picture)
        ImageDraw.Draw(cell).text((0, picture.height + 3), printable(caption[:200]), "black", font)
        row, column = divmod(number, columns)
        sheet.paste(cell, (_GAP + column * (width + _GAP), _GAP + row * (height + _GAP)))
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", _SOFTWARE)
    with replacing(file) as partial:
        sheet.save(partial, "PNG", compress_level=1, pnginfo=notes)


def is_contact_sheet(file: Path) -> bool:
    """Whether `write_contact_sheet` wrote this file."""
    with suppress(OSError, Image.DecompressionBombError), Image.open(file) as picture:
        return picture.info.get("Software") == _SOFTWARE
    return False
