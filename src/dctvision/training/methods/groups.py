"""Methods that make up for the sizes of groups. Without contexts, each class is one group."""

import torch
from torch import Tensor
from torch.nn import functional

from dctvision.base.ranks import world_size
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.settings.training import TrainSettings
from dctvision.training.machine import sum_over_ranks
from dctvision.training.methods.base import ForwardPass, Method

_PSEUDO_COUNT = 1.0  # Keeps the prior of an empty group finite.


class Balanced(Method, name="balanced"):
    """Draw every class equally often, and within it every context."""

    def sample_weights(self) -> Array:
        counts = self.data.counts()
        return 1 / (counts * (counts > 0).sum(1, keepdims=True)).ravel()[self.data.groups]


class LogitAdjust(Method, name="logit-adjust"):
    """Menon et al. (2021), with the prior taken within each context.

    Training adds log p(class | context) to the logits, so the model need not learn it. `adjustment`
    scales the part due to context. A model that fits its training set can gain from more than 1;
    one that does not then turns against the common groups.
    """

    needs_groups = True
    prior: Tensor

    def __init__(self, settings: TrainSettings, data: Dataset) -> None:
        super().__init__(settings, data)
        counts = torch.tensor(data.counts().T + _PSEUDO_COUNT, dtype=torch.float32)
        overall, in_context = counts.sum(0).log().log_softmax(0), counts.log().log_softmax(1)
        self.register_buffer("prior", overall.lerp(in_context, settings.adjustment), False)

    def forward(self, batch: ForwardPass) -> Tensor:
        return functional.cross_entropy(batch.logits + self.prior[batch.contexts], batch.labels)


class GroupDro(Balanced, name="groupdro"):
    """Sagawa et al. (2020): on balanced batches, move weight to the groups with most loss."""

    needs_groups = True
    log_weights: Tensor

    def __init__(self, settings: TrainSettings, data: Dataset) -> None:
        super().__init__(settings, data)
        is_present = torch.tensor(data.counts().ravel() > 0)
        self.register_buffer("log_weights", is_present.float().log())

    def forward(self, batch: ForwardPass) -> Tensor:
        groups = batch.labels * self.data.grid[1] + batch.contexts
        losses = functional.cross_entropy(batch.logits, batch.labels, reduction="none")
        totals = self.log_weights.new_zeros(2, len(self.log_weights))
        totals.index_add_(1, groups, torch.stack([losses.detach(), torch.ones_like(losses)]))
        sums, counts = sum_over_ranks(totals)
        self.log_weights += self.settings.groupdro_step * (sums / counts.clamp_min(1)).nan_to_num()
        # The weights are renormalised over the groups in the batch, which may be few of many.
        weights = self.log_weights.masked_fill(counts == 0, -torch.inf).softmax(0)
        return world_size() * (weights[groups] / counts[groups]) @ losses
