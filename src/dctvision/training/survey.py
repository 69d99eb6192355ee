"""Choosing the framing from a sample of the pictures in hand."""

import io
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from dctvision.base.console import progress
from dctvision.base.errors import ImageError, InputError
from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation, place_in_group
from dctvision.data.dataset import Dataset
from dctvision.jpeg.other_formats import deep_samples
from dctvision.loading.loader import Loader
from dctvision.settings.framing import Fit, FramingSettings
from dctvision.settings.training import TrainSettings
from dctvision.training import mirrors
from dctvision.training.descriptors import THUMBNAIL_PX, textures
from dctvision.training.levels import Levels, choose_levels, some_values
from dctvision.transforms.crop import Crop
from dctvision.transforms.policy import make_policy

_SAMPLE, _LEAST_PER_CLASS, _MOST_PER_CLASS = 600, 12, 100
_MOST_DEEP = 200  # These are decoded whole.
_LONG = 1.85  # Just beyond 16:9. A centre crop keeps 41% of such a picture.
_WIDE = 1.55  # Just beyond 3:2. Up to `_LONG`, a picture is cropped unless its ends matter.
_LEAST_GAIN = 0.15  # Of accuracy.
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
    thumbnails = partial(_Thumbnails, train, threads=settings.threads, failures=failures)

    def ends_matter(levels: Levels | None) -> bool:
        centre = Crop(center=settings.center_crop, levels=levels)
        return _ends_matter(
            thumbnails(crop=_whole(levels)), thumbnails(crop=centre), len(train.classes)
        )

    view = choose_view(settings, given, train, ends_matter)
    chosen, sentences = dict(view.settings), list(view.sentences)
    if settings.freeze:
        return Choice(chosen | {"flip": 0}, sentences)
    if chosen["fit"] != "crop" and "min_area" not in given:
        chosen["min_area"] = _WHOLE_MIN_AREA
    if "flip" in given:
        return Choice(chosen, sentences)
    reason = mirrors.why_not_to_mirror(thumbnails(crop=_whole(chosen["levels"])), train.classes)
    if reason is None:
        sentences.append("Half of them are mirrored in training (--flip 0.5).")
        return Choice(chosen | {"flip": 0.5}, sentences)
    sentences.append(f"None is mirrored in training (--flip 0), because {reason}.")
    upright = {} if "augment" in given else _without_turns(settings)
    return Choice(chosen | {"flip": 0} | upright, sentences)


def choose_view(
    settings: FramingSettings,
    given: Collection[str],
    data: Dataset,
    ends_matter: Callable[[Levels | None], bool] = lambda _: False,
) -> Choice:
    """Choose `fit`, `center_crop` and `levels`. Only `ends_matter` needs labels."""
    ratios, deep = _look_at(data.subset(_sample(data, range(len(data.classes)))))
    if settings.levels and not (deep or _has_deep_samples(data)):
        raise InputError(f"--levels scales 16-bit and float pictures, and {data.name} has none.")
    fit, levels, why = settings.fit, settings.levels or choose_levels(deep), ""
    if fit is None and not settings.block_crop and len(ratios):
        fit, why = _fit(ratios, partial(ends_matter, levels))
    fit = fit or "crop"
    chosen: dict[str, Any] = {"fit": fit, "levels": levels}
    if fit != "crop" and "center_crop" not in given:
        chosen["center_crop"] = 1
    sentences = [f"Pictures are {_HOW[fit]} (--fit {fit}){why}."]
    if levels:
        low, high = (np.format_float_positional(each, trim="-") for each in levels)
        sentences.append(f"Deep samples run from black to white over --levels {low} {high}.")
    return Choice(chosen, sentences)


def _whole(levels: Levels | None) -> Crop:
    return Crop(center=1, stretch=True, levels=levels)


def _sample(data: Dataset, classes: Sequence[int]) -> Array:
    """The rows of the same number of each class, so that a rare class counts too."""
    if not classes:
        return np.sort(permutation(len(data), 0)[:_SAMPLE])
    each = np.clip(_SAMPLE // len(classes), _LEAST_PER_CLASS, _MOST_PER_CLASS)
    return np.flatnonzero(np.isin(data.labels, classes) & (place_in_group(data.labels, 0) < each))


def _look_at(data: Dataset) -> tuple[Array, list[Array]]:
    """Each picture's long side over its short one, and values from those deeper than 8 bits."""
    source, rows = data.source, np.sort(permutation(len(data), 0)[:_SAMPLE])
    for_levels = set(permutation(len(rows), 0)[:_MOST_DEEP].tolist())
    ratios, deep = list[float](), list[Array]()
    with source.reading(rows):
        for place, row in enumerate(rows.tolist()):
            with suppress(ImageError, OSError, ValueError, Image.DecompressionBombError):
                content = source.read(row)  # The loader names the files that fail.
                size = Image.open(io.BytesIO(content)).size
                ratios.append(max(size) / max(min(size), 1))
                wanted = place in for_levels or len(deep) < _LEAST_PER_CLASS
                if wanted and (samples := deep_samples(content)) is not None:
                    deep.append(some_values(samples))
    return np.array(ratios), deep


def _fit(ratios: Array, ends_matter: Callable[[], bool]) -> tuple[Fit, str]:
    """Stretching uses every pixel of the input, and padding keeps shapes that differ apart."""
    if (share := np.mean(ratios > _LONG)) >= _LONG_SHARE:
        why = f", because {share:.0%} of them are too long to crop"
    elif np.median(ratios) > _WIDE and ends_matter():
        why = ", because their ends tell the classes apart"
    else:
        return "crop", ""
    low, high = np.quantile(ratios, [0.05, 0.95])
    return "pad" if high > 2 * low and high <= _MOST_PADDED else "stretch", why


def _has_deep_samples(data: Dataset) -> bool:
    source = data.source
    with source.reading(np.arange(len(data))):
        for row in range(len(data)):
            with suppress(ImageError):
                if deep_samples(source.read(row)) is not None:
                    return True
    return False


def _ends_matter(whole: "_Thumbnails", centre: "_Thumbnails", classes: int) -> bool:
    """Whether classes are much easier to tell from whole pictures than from their centres."""
    (seen, labels), (cropped, _) = whole(range(classes)), centre(range(classes))
    with_ends, without = (_is_right(textures(each), labels) for each in (seen, cropped))
    gained, lost = np.sum(with_ends & ~without), np.sum(without & ~with_ends)
    is_large = gained - lost >= _LEAST_GAIN * len(labels)
    return is_large and mirrors.beyond_chance(gained, gained + lost)


def _is_right(features: Array, labels: Array) -> Array:
    """For each row, whether ridge regression on all the others gives its label."""
    scaled = (features - features.mean(0)) / features.std(0).clip(1e-6)
    spread = scaled.T @ scaled + len(labels) * np.eye(scaled.shape[1])
    weights = np.linalg.solve(spread, scaled.T)
    targets = labels[:, None] == np.unique(labels)
    targets = targets - targets.mean(0)
    leverage = np.einsum("nf,fn->n", scaled, weights)[:, None]
    scores = scaled @ (weights @ targets) - leverage * targets
    return np.unique(labels)[scores.argmax(1)] == labels


class _Thumbnails:
    """A `mirrors.Sample` that reads each picture once. Options are a loader's."""

    def __init__(self, data: Dataset, **options: Any) -> None:
        fixed = {"index": False, "shard": False, "skip_errors": True, "with_rows": True}
        self._data = data
        self._options: dict[str, Any] = options | fixed | {"output": "rgb"}
        self._pictures: dict[int, Array] = {}
        self._tried: set[int] = set()

    def __call__(self, classes: Sequence[int]) -> tuple[Array, Array]:
        rows = _sample(self._data, classes).tolist()
        if new := [row for row in rows if row not in self._tried]:
            self._read(np.array(new))
        if not (rows := [row for row in rows if row in self._pictures]):
            raise InputError(f"None of a sample of the images in {self._data.name} can be read.")
        return np.stack([self._pictures[row] for row in rows]), self._data.labels[rows]

    def _read(self, rows: Array) -> None:
        self._tried.update(rows.tolist())
        loader = Loader(self._data.subset(rows), 32, THUMBNAIL_PX, **self._options)
        with progress("Looking at the pictures", len(rows)) as advance:
            for pixels, _, places in loader:
                done = rows[places.numpy()].tolist()
                self._pictures.update(zip(done, pixels.numpy(), strict=True))
                advance(len(done))


def _without_turns(settings: TrainSettings) -> dict[str, Any]:
    """Where direction matters, a quarter turn changes the answer as a mirror does."""
    policy = make_policy(settings.augment, settings.draws, settings.magnitude)
    steps = [step for step in policy.steps if step != "rotate90"]
    if len(steps) == len(policy.steps):
        return {}
    return {"augment": steps, "draws": policy.draws, "magnitude": policy.magnitude}
