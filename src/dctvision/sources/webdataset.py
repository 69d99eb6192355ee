"""WebDataset's convention: the members of a tar that share a key are one sample."""

import json
from typing import Any

from dctvision.sources.kinds import has_image_suffix, is_hidden

SIDECARS = (".cls", ".json", ".txt")
MOST_SIDECAR_BYTES = 4 << 20


def records_of(names: list[str], texts: dict[str, bytes]) -> dict[str, Any] | None:
    """The images and their columns, or None unless most images have a sidecar among `texts`."""
    sidecars: dict[str, list[str]] = {}
    for name in texts:
        sidecars.setdefault(name.rpartition(".")[0], []).append(name)
    samples = _samples(names, sidecars)
    if 2 * sum(key in sidecars for key in samples) <= len(samples):
        return None
    rows, faults = [], []
    for key in samples:
        rows.append(row := dict[str, str]())
        for name in sidecars.get(key, ()):
            try:
                row |= _cells(name.rpartition(".")[2].lower(), texts[name])
            except (ValueError, RecursionError):
                faults.append(f"{name} is not valid {'JSON' if name[-1] in 'nN' else 'UTF-8'}.")
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = {key: [row.get(key, "") for row in rows] for key in keys}
    return {"members": list(samples.values()), "columns": columns, "faults": faults[:1]}


def as_cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def _samples(names: list[str], sidecars: dict[str, list[str]]) -> dict[str, int]:
    """Each key's image. Beside `1.jpg`, both `1.png` and `1.seg.png` are taken for masks."""
    samples: dict[str, int] = {}
    ranks: dict[str, tuple[bool, bool]] = {}
    for member, name in enumerate(names):
        if has_image_suffix(name) and not is_hidden(name):
            stem, _, suffix = name.rpartition(".")
            folder, slash, file = name.rpartition("/")
            short = folder + slash + file.partition(".")[0]
            key = stem if stem in sidecars else short if short in sidecars else name
            rank = key != stem, not suffix.lower().startswith("jp")
            if key not in samples or rank < ranks[key]:
                samples[key], ranks[key] = member, rank
    return samples


def _cells(suffix: str, content: bytes) -> dict[str, str]:
    if suffix != "json":
        return {suffix: content.decode().strip()}
    value = json.loads(content)
    fields = value if isinstance(value, dict) else {suffix: value}
    return {key: as_cell(field) for key, field in fields.items()}
