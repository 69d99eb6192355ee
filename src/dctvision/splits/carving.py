"""Dividing shuffled rows among the splits, picture by picture or in whole units."""

import numpy as np

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.settings.splitting import SplitSettings
from dctvision.splits.allocation import allocate, fit_within
from dctvision.splits.biases import Census, choose_sides
from dctvision.splits.dealing import Demand, deal
from dctvision.splits.likeness import first_alike, place_in
from dctvision.splits.summary import TEST, TRAIN, UNUSED, VAL


class Carving:
    """Assigns the first copy of each picture. Other copies join it, unless counts must be exact.

    Args:
        data: Rows in a random order.
        pictures: A number per row, which copies share.
    """

    def __init__(self, data: Dataset, settings: SplitSettings, pictures: Array) -> None:
        self._settings, self._groups, self._original = settings, data.groups, first_alike(pictures)
        self._distinct = np.unique(self._original)
        self._census = Census(
            data.subset(self._distinct).counts(), data.classes, data.context_names
        )
        _check_classes_survive(data, self._census)
        self._train, self._test = choose_sides(self._census, settings)
        self.wanted = allocate(self._census, self._train, self._test, settings)
        """(3, class, context): the sizes of train, val and test, if no unit is in the way."""

    def by_picture(self) -> Array:
        """Divide the pictures one by one.

        Training takes from the front of each group and testing from the back. So in a sweep, each
        smaller split is a part of the larger ones.
        """
        for_train, for_val, for_test = self.wanted.reshape(3, -1)
        group, sizes = self._groups[self._distinct], self._census.counts.ravel()
        place = place_in(group)
        edges = [place < for_train[group], place < (for_train + for_val)[group]]
        chosen = [*edges, place >= (sizes - for_test)[group]]
        return self._with_copies(np.select(chosen, [TRAIN, VAL, TEST], UNUSED))

    def by_unit(self, units: Array) -> Array:
        """Deal the units, and then take from each side what its proportions allow."""
        firsts, units = np.unique(first_alike(units), return_inverse=True)
        group, grid = self._groups[self._distinct], self._census.counts.shape
        sides = deal(units[self._distinct], group, len(firsts), self._demands())[units]
        cell = sides[self._distinct].astype(np.int64) * self._census.counts.size + group
        held = np.bincount(cell, minlength=self.wanted.size).reshape(3, *grid)
        taken = fit_within(held, self.wanted, self._census, self._train, self._test, self._settings)
        is_taken = place_in(cell) < taken.ravel()[cell]
        splits = self._with_copies(np.where(is_taken, sides[self._distinct], UNUSED))
        return np.where(splits == sides, splits, UNUSED).astype(np.int8)

    def _demands(self) -> list[Demand]:
        """What each split wants. --train-size is left out, so that any size can be met later."""
        settings, train, test = self._settings.but(train_size=None), self._train, self._test
        for_train, for_val, for_test = allocate(self._census, train, test, settings)
        urgency = 1e3 if settings.test_size else 1  # An exact --test-size comes before all else.
        return [
            Demand(for_train, train.groups, train.dominant is not None),
            Demand(for_val, (train if settings.val_like == "train" else test).groups),
            Demand(for_test, test.groups, test.dominant is not None, urgency),
        ]

    def _with_copies(self, sides: Array) -> Array:
        settings, splits = self._settings, np.full(len(self._groups), UNUSED, np.int8)
        splits[self._distinct] = sides
        is_exact = self._train.dominant is not None or self._test.dominant is not None
        if is_exact or settings.train_size or settings.test_size:
            return splits
        splits = splits[self._original]
        if settings.bias in ("compositional", "adversarial") or settings.hold_out:
            splits[self._groups != self._groups[self._original]] = UNUSED
        return splits


def _check_classes_survive(data: Dataset, census: Census) -> None:
    lost = data.counts().any(1) & ~census.present.any(1)
    if lost.any():
        raise InputError(
            f"Every image of the class {data.classes[lost.argmax()]!r} is a copy of another"
            " class's. `dctvision audit` lists them, and --no-find-duplicates ignores this."
        )
