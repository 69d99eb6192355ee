"""The demo's images. Each has a patterned disc, its class, on a backdrop, its context."""

from pathlib import Path

import numpy as np
from PIL import Image

from dctvision.common.arrays import Array

_SIDE = 96
_BACKDROPS = {
    "grass": (70, 140, 60),
    "sand": (215, 185, 120),
    "water": (50, 110, 190),
    "brick": (160, 70, 55),
}
_PATTERNS = {  # From the distances to the object's centre, in periods, to a value in [-1, 1].
    "bars": lambda x, y: np.cos(2 * np.pi * x),
    "stripes": lambda x, y: np.cos(2 * np.pi * y),
    "checks": lambda x, y: np.cos(2 * np.pi * x) * np.cos(2 * np.pi * y),
    "rings": lambda x, y: np.cos(2 * np.pi * np.hypot(x, y)),
}


def draw_dataset(folder: Path, per_group: int, seed: int = 0) -> None:
    """Write `folder/concept/context/*.jpg`."""
    rng = np.random.default_rng(seed)
    for concept in _PATTERNS:
        for context in _BACKDROPS:
            (folder / concept / context).mkdir(parents=True, exist_ok=True)
            for number in range(per_group):
                picture = Image.fromarray(_draw(concept, context, rng))
                picture.save(folder / concept / context / f"{number:03}.jpg", quality=90)


def is_drawn(folder: Path) -> bool:
    """Whether every picture here has a place and a name that `draw_dataset` gives."""
    places = (file.relative_to(folder).parts for file in folder.rglob("[!.]*") if file.is_file())
    return all(
        len(parts) == 3
        and parts[0] in _PATTERNS
        and parts[1] in _BACKDROPS
        and parts[2][:3].isdigit()
        for parts in places
    )


def _draw(concept: str, context: str, rng: np.random.Generator) -> Array:
    clouds = Image.fromarray(rng.normal(0, 18, (6, 6)).astype(np.float32))
    shade = np.asarray(clouds.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC))[..., None]
    backdrop = rng.normal(_BACKDROPS[context], 10) + shade
    y, x = np.indices((_SIDE, _SIDE)) - rng.uniform(0.38, 0.62, (2, 1, 1)) * _SIDE
    inside = (rng.uniform(0.26, 0.36) * _SIDE - np.hypot(x, y)).clip(0, 1)[..., None]
    angle, period = rng.normal(0, 0.12), rng.uniform(14, 20)
    x, y = x * np.cos(angle) - y * np.sin(angle), x * np.sin(angle) + y * np.cos(angle)
    pattern = np.tanh(2 * _PATTERNS[concept](x / period, y / period))[..., None]
    thing = rng.uniform(100, 156) + rng.uniform(1, 24) * pattern
    pixels = backdrop + inside * (thing - backdrop) + rng.normal(0, 4, (_SIDE, _SIDE, 3))
    return pixels.clip(0, 255).astype(np.uint8)
