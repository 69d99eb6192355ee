"""One optimisation step, and all the state that steps change."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from dctvision.base.ranks import world_size
from dctvision.models.classifier import Classifier
from dctvision.settings.training import TrainSettings
from dctvision.training.machine import Machine
from dctvision.training.methods.base import ForwardPass, Method
from dctvision.transforms.mix import cutmix, mixup


class MicroBatch(NamedTuple):
    images: Tensor
    labels: Tensor
    contexts: Tensor
    unlabelled: Tensor | None = None


class _FeaturesAndLogits(nn.Module):
    """DDP and `torch.compile` see only `forward`."""

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.model.features(images)
        return features, self.model.head(features)


class Stepper:
    def __init__(
        self, model: Classifier, method: Method, settings: TrainSettings, machine: Machine
    ) -> None:
        self.model, self.method = model, method.to(machine.device)
        self._settings, self._machine = settings, machine
        self._optimizer = _optimizer(model, settings, machine)
        self._scaler = torch.GradScaler(machine.device.type, enabled=machine.dtype == torch.float16)
        self._parallel: Any = _FeaturesAndLogits(model)
        if world_size() > 1:
            self._parallel = DistributedDataParallel(self._parallel)
        self._forward = torch.compile(self._parallel) if settings.compile else self._parallel

    def step(self, batches: Iterable[MicroBatch], count: int, rate: float) -> dict[str, Tensor]:
        """Learn from `count` micro-batches. Returns the mean loss and the method's statistics."""
        if not self.model.training:
            self.model.train()
        totals: dict[str, Any] = defaultdict(float)
        for number, batch in enumerate(batches, 1):
            waits = number < count and world_size() > 1
            with self._parallel.no_sync() if waits else nullcontext():
                loss = self._loss(batch)
                self._scaler.scale(loss / count).backward()
            for name, value in {"loss": loss.detach(), **self.method.statistics}.items():
                totals[name] += value / count
        for group in self._optimizer.param_groups:
            group["lr"] = rate * group["peak_lr"]
        if self._settings.clip:
            self._scaler.unscale_(self._optimizer)
            parameters = [p for group in self._optimizer.param_groups for p in group["params"]]
            nn.utils.clip_grad_norm_(parameters, self._settings.clip)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        return totals

    def _loss(self, batch: MicroBatch) -> Tensor:
        images, labels, count = batch.images, batch.labels, len(batch.labels)
        settings = self._settings
        if mixes := [(f, a) for f, a in ((mixup, settings.mixup), (cutmix, settings.cutmix)) if a]:
            mix, alpha = mixes[int(torch.randint(len(mixes), ()))]
            images, labels = mix(images, labels, self.method.data.grid[0], alpha)
        if batch.unlabelled is not None:
            images = torch.cat([images, batch.unlabelled])
        with self._machine.autocast():
            features, logits = self._forward(images)
        features, logits = features.float(), logits.float()
        return self.method(
            ForwardPass(features[:count], logits[:count], labels, batch.contexts, features[count:])
        )

    def state(self) -> tuple[dict[str, dict[str, Tensor]], dict[str, Any]]:
        """Tensors by part and name, and what JSON can hold."""
        tensors = {"model": self.model.state_dict(), "method": self.method.state_dict()}
        for number, moments in self._optimizer.state_dict()["state"].items():
            tensors[f"optimizer{number}"] = moments
        return tensors, self._scaler.state_dict()

    def restore(self, tensors: dict[str, dict[str, Tensor]], scaler: dict[str, Any]) -> None:
        self.model.load_state_dict(tensors["model"])
        self.method.load_state_dict(tensors.get("method", {}))
        parts = [part for part in tensors if part.startswith("optimizer")]
        state = {int(part.removeprefix("optimizer")): tensors[part] for part in parts}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state})
        if scaler:
            self._scaler.load_state_dict(scaler)


def _optimizer(
    model: Classifier, settings: TrainSettings, machine: Machine
) -> torch.optim.Optimizer:
    """Only weight matrices decay: not biases, norms or position codes."""
    kinds = defaultdict(list)
    for name, parameter in model.named_parameters():
        rate = settings.lr if name.startswith("encoder.") else settings.head_lr
        decays = name.endswith("weight") and parameter.ndim > 1
        kinds[rate, settings.weight_decay * decays].append(parameter)
    groups = [
        {"params": p, "peak_lr": lr, "weight_decay": decay} for (lr, decay), p in kinds.items()
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=0.9)
    return torch.optim.AdamW(groups, fused=machine.device.type in ("cpu", "cuda"))
