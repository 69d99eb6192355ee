"""Choosing the framing from a sample of the pictures in hand."""

import io
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from PIL import Image

from dctvision.base.errors import ImageError, InputError
from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation
from dctvision.data.dataset import Dataset
from dctvision.jpeg.other_formats import deep_samples
from dctvision.settings.framing import Fit, ViewSettings
from dctvision.settings.training import TrainSettings
from dctvision.training import mirrors
from dctvision.training.levels import Levels, choose_levels, some_values
from dctvision.training.samples import SAMPLE, Thumbnails, are_ends_telling, sample_rows
from dctvision.transforms.crop import Crop
from dctvision.transforms.policy import make_policy

_LEAST_DEEP, _MOST_DEEP = 12, 200  # These are decoded whole.
_LONG = 1.85  # Just beyond 16:9. A centre crop keeps 41% of such a picture.
_WIDE = 1.55  # Just beyond 3:2. Up to `_LONG`, a picture is cropped unless its ends matter.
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
    thumbnails = cache(partial(Thumbnails, train, threads=settings.threads, failures=failures))

    def ends_matter(levels: Levels | None) -> bool:
        centre = Crop(center=settings.center_crop, levels=levels)
        return are_ends_telling(
            thumbnails(crop=_whole(levels)), thumbnails(crop=centre), len(train.classes)
        )

    if settings.block_crop:
        settings = settings.but(fit="crop")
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
    settings: ViewSettings,
    given: Collection[str],
    data: Dataset,
    ends_matter: Callable[[Levels | None], bool] = lambda _: False,
) -> Choice:
    """Choose `fit`, `center_crop` and `levels`. Only `ends_matter` needs labels."""
    ratios, deep = _look_at(data.subset(sample_rows(data, range(len(data.classes)))))
    if settings.levels and not (deep or _has_deep_samples(data)):
        raise InputError(f"--levels scales 16-bit and float pictures, and {data.name} has none.")
    fit, levels, why = settings.fit, settings.levels or choose_levels(deep), ""
    if fit is None and len(ratios):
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


def _look_at(data: Dataset) -> tuple[Array, list[Array]]:
    """Each picture's long side over its short one, and values from those deeper than 8 bits."""
    source, rows = data.source, np.sort(permutation(len(data), 0)[:SAMPLE])
    for_levels = set(rows[permutation(len(rows), 0)[:_MOST_DEEP]].tolist())
    ratios, deep = list[float](), dict[int, Array]()

    def is_wanted(row: int) -> bool:
        """The first few deep pictures count too, in case there are few of them."""
        return row in for_levels or sum(each < row for each in deep) < _LEAST_DEEP

    with source.reading(stored := source.in_stored_order(rows)):
        for row in stored.tolist():
            with suppress(ImageError, OSError, ValueError, Image.DecompressionBombError):
                content = source.read(row)  # The loader names the files that fail.
                size = Image.open(io.BytesIO(content)).size
                ratios.append(max(size) / max(min(size), 1))
                if is_wanted(row) and (samples := deep_samples(content)) is not None:
                    deep[row] = some_values(samples)
    return np.array(ratios), [deep[row] for row in sorted(deep) if is_wanted(row)]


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
    with source.reading(rows := source.in_stored_order(np.arange(len(data)))):
        for row in rows.tolist():
            with suppress(ImageError):
                if deep_samples(source.read(row)) is not None:
                    return True
    return False


def _without_turns(settings: TrainSettings) -> dict[str, Any]:
    """Where direction matters, a quarter turn changes the answer as a mirror does."""
    policy = make_policy(settings.augment, settings.draws, settings.magnitude)
    steps = [step for step in policy.steps if step != "rotate90"]
    if len(steps) == len(policy.steps):
        return {}
    return {"augment": steps, "draws": policy.draws, "magnitude": policy.magnitude}
