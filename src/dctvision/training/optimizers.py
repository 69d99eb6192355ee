"""The optimiser, with a peak learning rate for each group of parameters."""

from collections import defaultdict

import torch
from torch import Tensor

from dctvision.models.classifier import Classifier
from dctvision.settings.training import TrainSettings


def make_optimizer(model: Classifier, settings: TrainSettings) -> torch.optim.Optimizer:
    """Only weight matrices decay: not biases, norms or position codes."""
    assert settings.lr and settings.head_lr
    depths = {id(p): depth for depth, layer in enumerate(model.stages()[::-1]) for p in layer}
    kinds = defaultdict(list)
    for name, parameter in model.named_parameters():
        rate = settings.lr if name.startswith("encoder.") else settings.head_lr
        rate *= (settings.layer_decay or 1) ** depths.get(id(parameter), 0)
        decays = name.endswith("weight") and parameter.ndim > 1
        kinds[rate, settings.weight_decay * decays].append(parameter)
    groups = [
        {"params": p, "peak_lr": lr, "weight_decay": decay} for (lr, decay), p in kinds.items()
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=0.9)
    device = next(model.parameters()).device
    return torch.optim.AdamW(groups, fused=device.type in ("cpu", "cuda"))


def restore_moments(optimizer: torch.optim.Optimizer, saved: dict[int, dict[str, Tensor]]) -> None:
    """Fused optimisers walk a parameter and its moments together, so their layouts must match."""
    optimizer.load_state_dict(optimizer.state_dict() | {"state": saved})
    for parameter, moments in optimizer.state.items():
        for name, moment in moments.items():
            if name != "step":
                moments[name] = torch.empty_like(parameter).copy_(moment)
