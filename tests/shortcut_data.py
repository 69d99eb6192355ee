"""Features with a planted shortcut, and methods fitted to them with no model or image."""

from typing import NamedTuple

import numpy as np
import torch

from dctvision.data.table import Column
from dctvision.settings.training import TrainSettings
from dctvision.training.methods import METHODS

WIDTH = 24


class Planted:
    """Two classes along a weak axis, and two contexts along a strong one.

    Args:
        bias: How often the context is the class's usual one.
        blur: How much noisier the second context is.
        share: Of the second class.
        wrong: The share of wrong labels.
    """

    def __init__(self, data, count, bias=0.95, core=1.2, blur=1, share=0.5, wrong=0, seed=0):
        self._rng, self._core, self._blur = np.random.default_rng(seed), core, blur
        truth = (np.arange(count) < share * count).astype(np.int64)
        self.contexts = truth ^ (self._rng.random(count) > bias)
        self.features = self.draw(truth, self.contexts)
        self.labels = truth ^ (self._rng.random(count) < wrong)
        self.data = data.subset(np.zeros(count, int))
        for key, codes, names in [
            ("label", self.labels, ["cat", "dog"]),
            ("context", self.contexts, ["day", "night"]),
            ("planted", np.arange(count), []),
        ]:
            self.data = self.data.with_column(key, Column(codes, names))
        groups = np.arange(8000) % 4
        self.test = self.draw(groups // 2, groups % 2), groups

    def draw(self, labels, contexts):
        features = self._rng.normal(size=(len(labels), WIDTH))
        features[:, :2] *= np.where(contexts, self._blur, 1)[:, None]
        features[:, 0] += self._core * (2 * labels - 1)
        features[:, 1] += 4 * (2 * contexts - 1)
        return (features + 3).astype(np.float32)

    def rows_of(self, data):
        return data.table.columns["planted"].codes

    def features_of(self, data):
        return self.features[self.rows_of(data)], data

    def fit(self, name, data=None, finish=True, **options):
        settings = TrainSettings(method=name, freeze=True, **options)
        method, head = METHODS[name](settings, data or self.data), torch.nn.Linear(WIDTH, 2)
        method.prepare(self.features_of)
        method.solve(head, self.features_of)
        if finish:
            method.finish(head, self.features_of)
        return Fit(method, head, self.test)


class Fit(NamedTuple):
    method: torch.nn.Module
    head: torch.nn.Linear
    test: tuple

    def logits(self, features):
        return self.head(torch.tensor(features)).detach().numpy()

    def by_group(self):
        features, groups = self.test
        return np.bincount(groups, self.logits(features).argmax(1) == groups // 2) / 2000

    def worst_group(self):
        return self.by_group().min()
