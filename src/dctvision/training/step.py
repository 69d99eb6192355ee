"""One optimisation step, and all the state that steps change."""

from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from dctvision.base.ranks import world_size
from dctvision.models.classifier import Classifier
from dctvision.settings.training import TrainSettings
from dctvision.training.acceleration import Compiling, compiled
from dctvision.training.batch_norms import running_statistics
from dctvision.training.machine import Machine
from dctvision.training.methods.base import ForwardPass, Method
from dctvision.training.optimizers import make_optimizer, restore_moments
from dctvision.training.stages import Stage, fix_first_layers
from dctvision.transforms.mix import cutmix, mixup

Figures = dict[str, Tensor]


class TrainingBatch(NamedTuple):
    """One rank's part of a step."""

    images: Tensor
    labels: Tensor
    contexts: Tensor
    rows: Tensor | None = None
    unlabelled: Tensor | None = None
    """As many target images, for a method that aligns with them."""

    def split(self, most: int | None) -> list["TrainingBatch"]:
        """The fewest micro-batches of at most `most` images. Their sizes differ by one at most."""
        count = -(-len(self.labels) // (most or len(self.labels)))
        fields = [[None] * count if each is None else each.tensor_split(count) for each in self]
        return [TrainingBatch(*part) for part in zip(*fields, strict=True)]


class _Network(nn.Module):
    """DDP and `torch.compile` see only `forward`. The head works in float32, as in inference."""

    def __init__(self, model: Classifier, machine: Machine) -> None:
        super().__init__()
        self.model, self._machine = model, machine

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        with self._machine.autocast():
            features = self.model.features(images).float()
        return features, self.model.head(features)


class Stepper:
    def __init__(
        self,
        model: Classifier,
        method: Method,
        settings: TrainSettings,
        machine: Machine,
        compiling: Compiling | None = None,
    ) -> None:
        self.model, self.method = model, method.to(machine.device)
        self._settings, self._machine = settings, machine
        self._optimizer = make_optimizer(model, settings)
        self._scaler = torch.GradScaler(machine.device.type, enabled=machine.dtype == torch.float16)
        self._compiling: Compiling = compiling or ("yes" if settings.compile else "no")
        self._fixed_layers = 0
        self._connect()

    def _connect(self) -> None:
        """DDP notes which parameters learn, so it is made anew whenever that changes."""
        self._network: Any = _Network(self.model, self._machine)
        if world_size() > 1:
            self._network = DistributedDataParallel(self._network)
        is_one_pass = world_size() == 1 and self._settings.micro_batch is None
        cuda_graphs = self._machine.device.type == "cuda" and is_one_pass
        self._forward = compiled(self._network, self._compiling, cuda_graphs)

    def enter(self, stage: Stage) -> None:
        """Set the model up for a stage's steps. Every rank calls this."""
        self.model.keep_patches(stage.patches)
        if stage.fixed_layers != self._fixed_layers:
            self._fixed_layers = stage.fixed_layers
            fix_first_layers(self.model, stage.fixed_layers)
            self._connect()

    def step(self, batch: TrainingBatch, rate: float) -> Figures:
        """Learn from a batch at `rate` times the peak. Returns the loss and other figures."""
        if not self.model.training:
            self.model.train()
        batch = self._mixed(batch)
        parts = batch.split(self._settings.micro_batch)
        if len(parts) > 1 and self.method.needs_whole_batch:
            figures = self._backward_as_whole(batch, parts)
        else:
            figures = self._backward_by_parts(batch, parts)
        self.method.end_step()
        self._update(rate)
        return figures

    def _mixed(self, batch: TrainingBatch) -> TrainingBatch:
        alphas = ((mixup, self._settings.mixup), (cutmix, self._settings.cutmix))
        if not (mixes := [(mix, alpha) for mix, alpha in alphas if alpha]):
            return batch
        mix, alpha = mixes[int(torch.randint(len(mixes), ()))]
        images, labels = mix(batch.images, batch.labels, self.method.data.grid[0], alpha)
        return batch._replace(images=images, labels=labels)

    def _backward_by_parts(self, batch: TrainingBatch, parts: list[TrainingBatch]) -> Figures:
        """For a loss that is a mean over images."""
        totals: dict[str, Any] = defaultdict(float)
        for part in parts:
            share = len(part.labels) / len(batch.labels)
            with self._sharing_gradients(part is parts[-1]):
                figures = self._backward(part, self._outputs(part), share)
            for name, value in figures.items():
                totals[name] += share * value
        return totals

    def _backward_as_whole(self, batch: TrainingBatch, parts: list[TrainingBatch]) -> Figures:
        """For a loss that relates images to each other: gradient caching (Gao et al., 2021).

        A rehearsal gives the whole batch's outputs, and so the loss's gradient for each. Every part
        then runs again, with the same random draws, to carry its gradients into the weights.
        """
        buffers = [buffer.clone() for buffer in self.model.buffers()]
        with self._machine.forked_randomness(), self._sharing_gradients(False):
            rehearsed = [[o.detach().requires_grad_() for o in self._outputs(p)] for p in parts]
        for buffer, before in zip(self.model.buffers(), buffers, strict=True):
            buffer.copy_(before)
        figures = self._backward(batch, list(map(torch.cat, zip(*rehearsed, strict=True))), 1)
        for part, leaves in zip(parts, rehearsed, strict=True):
            gradients = [torch.zeros_like(x) if x.grad is None else x.grad for x in leaves]
            with self._sharing_gradients(part is parts[-1]):
                torch.autograd.backward(self._outputs(part), gradients)
        return figures

    def _outputs(self, batch: TrainingBatch) -> list[Tensor]:
        """The features and logits of the labelled images, and the features of the others."""
        images, count = batch.images, len(batch.labels)
        if batch.unlabelled is not None:
            images = torch.cat([images, batch.unlabelled])
        with running_statistics(self.model) if len(images) == 1 else nullcontext():
            features, logits = self._forward(images)
        return [features[:count], logits[:count], features[count:]]

    def _backward(self, batch: TrainingBatch, outputs: list[Tensor], share: float) -> Figures:
        features, logits, unlabelled = outputs
        loss = self.method(
            ForwardPass(features, logits, batch.labels, batch.contexts, unlabelled, batch.rows)
        )
        self._scaler.scale(loss * share).backward()
        return {"loss": loss.detach(), **self.method.statistics}

    def _sharing_gradients(self, shares: bool) -> AbstractContextManager[None]:
        return nullcontext() if shares or world_size() == 1 else self._network.no_sync()

    def _update(self, rate: float) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = rate * group["peak_lr"]
        if self._settings.clip:
            self._scaler.unscale_(self._optimizer)
            parameters = [p for group in self._optimizer.param_groups for p in group["params"]]
            nn.utils.clip_grad_norm_(parameters, self._settings.clip)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()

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
        saved = {int(part.removeprefix("optimizer")): tensors[part] for part in parts}
        restore_moments(self._optimizer, saved)
        if scaler:
            self._scaler.load_state_dict(scaler)
