"""WebDataset's convention: the members of a tar that share a key are one sample.

In `7.jpg` and `7.cls` the key is `7`. The files of text beside an image are called sidecars.
"""

import json
import re
from collections import Counter
from collections.abc import Container
from typing import Any

from dctvision.base.cells import as_cell
from dctvision.sources.kinds import has_image_suffix, is_hidden

SIDECARS = (".cls", ".json", ".txt")
MOST_SIDECAR_BYTES = 4 << 20
_MOST_COLUMNS = 256
_ROLE = re.compile(r"(?<=[^/.])(\.[A-Za-z_]+)+$")  # As in `7.input.jpg`, and not in `cat.7.jpg`.


def records_of(names: list[str], texts: dict[str, bytes]) -> dict[str, Any] | None:
    """The images and their columns, or None unless most images have a sidecar among `texts`."""
    images = {name: n for n, name in enumerate(names) if has_image_suffix(name)}
    stems = set(map(_stem, images))
    sidecars: dict[str, list[str]] = {}
    for name in texts:
        sidecars.setdefault(_key(name, stems), []).append(name)
    samples = _samples(images, sidecars)
    if 2 * sum(key in sidecars for key in samples) <= len(samples):
        return None
    rows, faults = [], []
    for key in samples:
        rows.append(row := dict[str, str]())
        for name in sidecars.get(key, ()):
            try:
                row |= _cells(name[len(key) + 1 :], texts[name])
            except (ValueError, RecursionError):
                faults.append(f"{name} is not valid {'JSON' if name[-1] in 'nN' else 'UTF-8'}.")
    titles = Counter(title for row in rows for title in row).most_common(_MOST_COLUMNS)
    columns = {title: [row.get(title, "") for row in rows] for title, _ in titles}
    return {"members": list(samples.values()), "columns": columns, "faults": faults[:1]}


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _key(name: str, partners: Container[str]) -> str:
    """A member's name without its suffix. If no partner has that name, its role is dropped too."""
    stem = _stem(name)
    return stem if stem in partners else _ROLE.sub("", stem)


def _samples(images: dict[str, int], sidecars: Container[str]) -> dict[str, int]:
    """Each key's image. Beside `1.jpg`, both `1.png` and `1.seg.png` are taken for masks."""
    samples: dict[str, int] = {}
    ranks: dict[str, tuple[bool, bool]] = {}
    for name, member in images.items():
        if not is_hidden(name):
            key = key if (key := _key(name, sidecars)) in sidecars else name
            rank = key != _stem(name), not name.rpartition(".")[2].lower().startswith("jp")
            if key not in samples or rank < ranks[key]:
                samples[key], ranks[key] = member, rank
    return samples


def _cells(ending: str, content: bytes) -> dict[str, str]:
    """`ending` is what follows the key, such as `cls` or `caption.txt`."""
    role, _, suffix = ending.lower().rpartition(".")
    title = role or suffix
    if suffix != "json":
        return dict.fromkeys(
            [title, suffix] if suffix == "cls" else [title], content.decode().strip()
        )
    value = json.loads(content)
    return _flat(value, "") if isinstance(value, dict) else {title: as_cell(value)}


def _flat(fields: dict[str, Any], prefix: str) -> dict[str, str]:
    cells: dict[str, str] = {}
    for key, value in fields.items():
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{key}.")
        else:
            cells[prefix + key] = as_cell(value)
    return cells
