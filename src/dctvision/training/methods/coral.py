"""Deep CORAL (Sun and Saenko, 2016): give the features of all contexts the same moments."""

import torch
from torch import Tensor
from torch.nn import functional

from dctvision.base.errors import InputError
from dctvision.data.dataset import Dataset
from dctvision.settings.training import TrainSettings
from dctvision.training.methods.base import ForwardPass, Method


class Coral(Method, name="coral"):
    """Aligns the contexts after taking off each class's mean, which keeps the classes apart.

    Given target images, the batch as a whole is aligned with those instead.
    """

    needs_groups = True
    needs_whole_batch = True

    @staticmethod
    def check(settings: TrainSettings, data: Dataset) -> None:
        if len(data.context_names) < 2 and not settings.target_images:
            raise InputError("coral needs data with contexts, or --target-images.")

    @staticmethod
    def needs_neck(settings: TrainSettings) -> bool:
        return settings.freeze

    def forward(self, batch: ForwardPass) -> Tensor:
        if len(batch.unlabelled_features):
            features = torch.cat([batch.features, batch.unlabelled_features])
            is_target = torch.arange(len(features), device=features.device) >= len(batch.features)
            gap = moment_gap(features, _membership(is_target, 2))
        else:
            classes = _membership(batch.labels, self.data.grid[0])
            means = classes @ batch.features / classes.sum(1, keepdim=True).clamp_min(1)
            contexts = _membership(batch.contexts, self.data.grid[1])
            gap = moment_gap(batch.features - means[batch.labels], contexts)
        self.statistics = {"coral_gap": gap.detach()}
        return (
            functional.cross_entropy(batch.logits, batch.labels) + self.settings.coral_weight * gap
        )


def _membership(numbers: Tensor, count: int) -> Tensor:
    return (numbers == torch.arange(count, device=numbers.device)[:, None]).float()


def moment_gap(features: Tensor, members: Tensor) -> Tensor:
    """The mean squared gap of means plus that of covariances, over all pairs of sets.

    Args:
        members: (set, sample), ones and zeros. Sets of fewer than two samples are left out.
    """
    sizes = members.sum(1, keepdim=True)
    means = members @ features / sizes.clamp_min(1)
    centered = (features - means[:, None]) * members[..., None]
    covariances = (centered.mT @ centered).flatten(1) / (sizes - 1).clamp_min(1)
    counted = (sizes >= 2).float()
    count, gap = counted.sum(), features.new_zeros(())
    for moments in (means, covariances):  # The mean over pairs is twice the variance over sets.
        deviations = (moments - (moments * counted).sum(0) / count.clamp_min(1)) * counted
        gap = gap + 2 * deviations.square().mean(1).sum() / (count - 1).clamp_min(1)
    return gap
