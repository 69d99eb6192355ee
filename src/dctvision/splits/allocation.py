"""Working out how many images of each group go to each split. A group is a class in a context."""

import numpy as np

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.settings.splitting import SplitSettings
from dctvision.splits.biases import Census, Side

_VAL_SHARE, _ENOUGH_VAL, _ENOUGH_VAL_PER_GROUP = 0.15, 10_000, 20
_SLACK = 1e-9


def allocate(census: Census, train: Side, test: Side, settings: SplitSettings) -> Array:
    """The sizes of train, val and test, as (3, class, context). No image is used twice."""
    counts = census.counts
    val_share = settings.val_share
    if val_share is None:
        enough = max(_ENOUGH_VAL, _ENOUGH_VAL_PER_GROUP * int(train.groups.sum()))
        val_share = min(_VAL_SHARE, enough / counts.sum())
    inside = val_share if settings.val_like == "train" else 0.0
    room = (counts - _kept_for_test(counts, train, test, settings)) * train.groups
    for_train = _take(census, train, room, inside, settings.train_size, "train")
    wanted = _round(for_train.sum(1) * val_share / (1 - val_share))
    if val_share:
        wanted = wanted.clip(1)
    if settings.val_like == "test":
        left = (counts - for_train) * test.groups
        wanted = np.minimum(wanted, left.sum(1) // 3)
        for_val = _apportion(wanted, _weights(test, left)).clip(0, left)
    elif train.dominant is None and settings.train_size is None:
        for_val = room - for_train
    else:
        for_val = np.minimum(_apportion(wanted, for_train), room - for_train)
    left = (counts - for_train - for_val) * test.groups
    return np.stack([for_train, for_val, _take(census, test, left, 0, settings.test_size, "test")])


def fit_within(
    held: Array, wanted: Array, census: Census, train: Side, test: Side, settings: SplitSettings
) -> Array:
    """Like `allocate`, once whole units have been dealt to the splits.

    `held` counts the images that each split was dealt, and `wanted` is what `allocate` gave.
    """
    for_train = _take(census, train, held[0] * train.groups, 0, settings.train_size, "train")
    for_test = _take(census, test, held[2] * test.groups, 0, settings.test_size, "test")
    like = train if settings.val_like == "train" else test
    for_val = held[1] * like.groups
    if like.dominant is not None or settings.train_size:
        trimmed = np.minimum(for_val, wanted[1])
        for_val = np.where(trimmed.any(1, keepdims=True), trimmed, for_val.clip(max=1))
    return np.stack([for_train, for_val, for_test])


def _kept_for_test(counts: Array, train: Side, test: Side, settings: SplitSettings) -> Array:
    """How many images training must leave for the test set, in the groups that both use."""
    share = settings.test_share
    if share is None:
        share = 0.2 if train.dominant is None and test.dominant is None else 0.3
    shared = counts * (train.groups & test.groups)
    if test.dominant is not None:
        return np.minimum(np.ceil(shared * share - _SLACK), (shared - 1).clip(0)).astype(int)
    most = (shared.sum(1) - 1).clip(0)
    each = np.minimum(_round(shared.sum(1) * share).clip(1), most)
    if settings.test_size and (test.groups == train.groups).all():
        each = _level(min(settings.test_size, most.sum()), most)
    return _apportion(each, shared)


def _weights(side: Side, room: Array) -> Array:
    """Proportions within each class. With a ratio, the smaller of its two terms is 1."""
    if side.dominant is None:
        return room
    has_both = side.groups.sum(1, keepdims=True) > 1
    weights = np.where(side.dominant, side.ratio, 1) / min(side.ratio, 1)
    return np.where(has_both, weights, 1) * side.groups


def _take(
    census: Census, side: Side, room: Array, spare: float, size: int | None, split: str
) -> Array:
    """How many images of each group a side takes from `room`, in the side's proportions.

    It takes exactly `size` if that is given, and otherwise all it can but for a `spare` share.
    """
    weights = _weights(side, room)
    if side.dominant is None:
        total = room.sum(1)
        spared = np.minimum(_round(total * spare).clip(int(spare > 0)), (total - 1).clip(0))
        taken = _apportion(total - spared, room)
    else:
        usable = np.maximum(room * (1 - spare), room.clip(max=1))
        fits = np.divide(usable, weights, out=np.full(room.shape, np.inf), where=side.groups)
        units = np.where(side.groups.any(1), np.floor(fits.min(1) + _SLACK), 0)
        if (short := side.groups.any(1) & (units == 0)).any():
            raise _ratio_too_far(census, side, usable, int(short.argmax()), split)
        taken = np.minimum(_round(units[:, None] * weights), room)
    if split == "train" and (lost := census.present.any(1) & ~taken.any(1)).any():
        raise InputError(
            f"The class {census.classes[lost.argmax()]!r} has nothing left to train on."
        )
    if size is None:
        return taken
    least = int((_round(weights).sum(1) if side.dominant is not None else taken.any(1)).max())
    least = min(least * int(taken.any(1).sum()), taken.sum())
    if not least <= size <= taken.sum():
        raise InputError(
            f"--{split}-size {size} is impossible in these proportions, with every class and no"
            f" image used twice. The nearest feasible setting is --{split}-size"
            f" {np.clip(size, least, taken.sum())}."
        )
    return _apportion(_level(size, taken.sum(1)), taken)


def _ratio_too_far(census: Census, side: Side, usable: Array, which: int, split: str) -> InputError:
    assert side.dominant is not None
    name = census.classes[which]
    if (empty := side.groups[which] & (usable[which] < 1)).any():
        context = census.contexts[empty.argmax()]
        return InputError(
            f"{name!r} in {context!r} has too few distinct images for both training and test."
            " Remove that group, or use the nearest feasible setting, --bias minimum."
        )
    larger = side.dominant if side.ratio > 1 else side.groups & ~side.dominant
    most = int(usable[larger].min() + _SLACK)
    nearest = f"{most}:1" if side.ratio > 1 else f"1:{most}"
    return InputError(
        f"The class {name!r} has too few images for that ratio. The nearest feasible setting is"
        f" --{split}-ratio {nearest}."
    )


def _round(values: Array) -> Array:
    return np.floor(values + 0.5 + _SLACK).astype(int)


def _apportion(totals: Array, weights: Array) -> Array:
    """Divide each class's total among its contexts in proportion, by largest remainders."""
    quotas = totals[:, None] * weights / weights.sum(1, keepdims=True).clip(_SLACK)
    whole = np.floor(quotas + _SLACK).astype(int)
    rank = np.argsort(np.round(whole - quotas, 9), axis=1, kind="stable").argsort(1)
    return whole + ((rank < (totals - whole.sum(1))[:, None]) & (weights > 0))


def _level(total: int, limits: Array) -> Array:
    """Divide `total` as evenly as `limits` allow."""
    shares = np.zeros_like(limits)
    for done, index in enumerate(np.argsort(limits, kind="stable")):
        shares[index] = min(limits[index], total // (len(limits) - done))
        total -= shares[index]
    return shares
