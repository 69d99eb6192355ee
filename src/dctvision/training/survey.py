"""Choosing the framing from a sample of the pictures in hand."""

import io
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from dctvision.base.console import progress
from dctvision.base.errors import ImageError, InputError
from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation, place_in_group
from dctvision.data.dataset import Dataset
from dctvision.jpeg.fallback import deep_samples
from dctvision.loading.loader import Loader
from dctvision.settings.framing import Fit, ViewSettings
from dctvision.settings.training import TrainSettings
from dctvision.training import mirrors
from dctvision.transforms.crop import Crop
from dctvision.transforms.policy import make_policy

_SAMPLE, _LEAST_PER_CLASS, _MOST_PER_CLASS = 600, 12, 100
_MOST_DEEP = 200  # These are decoded whole.
_VALUES_PER_PICTURE = 20_000
_LONG = 1.85  # Just beyond 16:9. A centre crop keeps 41% of such a picture.
_LONG_SHARE = 0.1
_MOST_PADDED = 3  # A longer picture would be mostly padding.
_WHOLE_MIN_AREA = 0.9
_HOW = {
    "crop": "cropped to a square",
    "stretch": "stretched whole to a square",
    "pad": "padded whole to a square",
}


@dataclass(frozen=True)
class Choice:
    settings: dict[str, Any]
    sentences: list[str]
    """What was chosen, and why."""


def choose_framing(
    settings: TrainSettings, given: Collection[str], train: Dataset, failures: dict[str, str]
) -> Choice:
    """Choose what is not among the `given` settings, from the training images alone.

    `failures` has the unreadable files that were named already, and gains the others.
    """
    view = choose_view(settings, given, train)
    chosen, sentences = dict(view.settings), list(view.sentences)
    if settings.freeze:
        return Choice(chosen | {"flip": 0}, sentences)
    if chosen["fit"] != "crop" and "min_area" not in given:
        chosen["min_area"] = _WHOLE_MIN_AREA
    if "flip" in given:
        return Choice(chosen, sentences)
    whole = Crop(center=1, stretch=True, levels=chosen["levels"])
    sample = _Thumbnails(train, crop=whole, threads=settings.threads, failures=failures)
    reason = mirrors.why_not_to_mirror(sample, train.classes)
    if reason is None:
        sentences.append("Half of them are mirrored in training (--flip 0.5).")
        return Choice(chosen | {"flip": 0.5}, sentences)
    sentences.append(f"None is mirrored in training (--flip 0), because {reason}.")
    upright = {} if "augment" in given else _without_turns(settings)
    return Choice(chosen | {"flip": 0} | upright, sentences)


def choose_view(settings: ViewSettings, given: Collection[str], data: Dataset) -> Choice:
    """Choose `fit`, `center_crop` and `levels`, which need no labels."""
    fit, levels, why = settings.fit, settings.levels, ""
    if fit is None or levels is None:
        ratios, deep = _look_at(data.subset(_sample(data, range(len(data.classes)))))
        levels = levels or _levels(deep)
        if fit is None and not getattr(settings, "block_crop", False):
            fit, why = _fit(ratios)
    fit = fit or "crop"
    chosen: dict[str, Any] = {"fit": fit, "levels": levels}
    if fit != "crop" and "center_crop" not in given:
        chosen["center_crop"] = 1
    sentences = [f"Pictures are {_HOW[fit]} (--fit {fit}){why}."]
    if levels:
        low, high = (np.format_float_positional(each, trim="-") for each in levels)
        sentences.append(f"Deep samples run from black to white over --levels {low} {high}.")
    return Choice(chosen, sentences)


def _sample(data: Dataset, classes: Sequence[int]) -> Array:
    """The rows of the same number of each class, so that a rare class counts too."""
    if not classes:
        return np.sort(permutation(len(data), 0)[:_SAMPLE])
    each = np.clip(_SAMPLE // len(classes), _LEAST_PER_CLASS, _MOST_PER_CLASS)
    return np.flatnonzero(np.isin(data.labels, classes) & (place_in_group(data.labels, 0) < each))


def _look_at(data: Dataset) -> tuple[Array, list[Array]]:
    """Each picture's long side over its short one, and values from those deeper than 8 bits."""
    source, rows = data.source, np.sort(permutation(len(data), 0)[:_SAMPLE])
    for_levels, ratios, deep = set(permutation(len(rows), 0)[:_MOST_DEEP].tolist()), [], []
    with source.reading(rows):
        for place, row in enumerate(rows.tolist()):
            with suppress(ImageError, OSError, ValueError, Image.DecompressionBombError):
                content = source.read(row)  # The loader names the files that fail.
                size = Image.open(io.BytesIO(content)).size
                ratios.append(max(size) / max(min(size), 1))
                wanted = place in for_levels or len(deep) < _LEAST_PER_CLASS
                if wanted and (samples := deep_samples(content)) is not None:
                    deep.append(_some_values(samples))
    return np.array(ratios), deep


def _fit(ratios: Array) -> tuple[Fit, str]:
    """Stretching uses every pixel of the input, and padding keeps shapes that differ apart."""
    is_long = ratios > _LONG
    if not len(ratios) or is_long.mean() < _LONG_SHARE:
        return "crop", ""
    low, high = np.quantile(ratios, [0.05, 0.95])
    why = f", because {is_long.mean():.0%} of them are too long to crop"
    return "pad" if high > 2 * low and high <= _MOST_PADDED else "stretch", why


def _some_values(samples: Array) -> Array:
    """Evenly spaced ranks of the finite values, the extremes included."""
    values = np.sort(samples[np.isfinite(samples)], axis=None).astype(np.float64)
    ranks = np.linspace(0, len(values) - 1, min(len(values), _VALUES_PER_PICTURE))
    return values[ranks.round().astype(int)]


def _levels(pictures: list[Array]) -> tuple[float, float] | None:
    """The range of the values, less markers of missing data, and with stray pixels reined in."""
    distinct = np.unique(np.concatenate([[], *pictures]))
    if len(distinct) < 2:
        return None
    low, high = _without_markers(distinct)
    inside = [each[(each >= low) & (each <= high)] for each in pictures]
    usual = np.array([np.quantile(each, [0.001, 0.999]) for each in inside if len(each)])
    bottom, top = usual[:, 0].min(), usual[:, 1].max()
    if top > bottom:
        low, high = max(low, 2 * bottom - top), min(high, 2 * top - bottom)
    return float(str(np.float32(low))), float(str(np.float32(high)))


def _without_markers(distinct: Array) -> tuple[float, float]:
    """A lone value far from all others, such as 0, -9999 or 65535, is a border or a dead pixel."""
    if len(distinct) < 16:  # A mask or a drawing, in which every value counts.
        return distinct[0], distinct[-1]
    far = 2 * (distinct[-2] - distinct[1])
    is_low, is_high = distinct[1] - distinct[0] > far, distinct[-1] - distinct[-2] > far
    return distinct[int(is_low)], distinct[-1 - int(is_high)]


class _Thumbnails:
    """A `mirrors.Sample` that describes each picture once. Options are a loader's."""

    def __init__(self, data: Dataset, **options: Any) -> None:
        fixed = {"index": False, "shard": False, "skip_errors": True, "with_rows": True}
        self._data, self._options = data, options | fixed
        self._described: dict[int, Array] = {}
        self._tried: set[int] = set()

    def __call__(self, classes: Sequence[int]) -> tuple[Array, Array]:
        rows = _sample(self._data, classes).tolist()
        if new := [row for row in rows if row not in self._tried]:
            self._describe(np.array(new))
        if not (rows := [row for row in rows if row in self._described]):
            raise InputError(f"None of a sample of the images in {self._data.name} can be read.")
        return np.stack([self._described[row] for row in rows]), self._data.labels[rows]

    def _describe(self, rows: Array) -> None:
        self._tried.update(rows.tolist())
        loader = Loader(
            self._data.subset(rows), 32, mirrors.THUMBNAIL_PX, output="rgb", **self._options
        )
        with progress("Looking at the pictures", len(rows)) as advance:
            for pixels, _, places in loader:
                done = rows[places.numpy()].tolist()
                self._described.update(zip(done, mirrors.describe(pixels / 255), strict=True))
                advance(len(done))


def _without_turns(settings: TrainSettings) -> dict[str, Any]:
    """Where direction matters, a quarter turn changes the answer as a mirror does."""
    policy = make_policy(settings.augment, settings.draws, settings.magnitude)
    steps = [step for step in policy.steps if step != "rotate90"]
    if len(steps) == len(policy.steps):
        return {}
    return {"augment": steps, "draws": policy.draws, "magnitude": policy.magnitude}
