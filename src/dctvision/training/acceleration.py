"""Quicker ways to run a training step on the hardware at hand. None changes what is computed."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import torch
from torch import nn

from dctvision.base.ranks import world_size
from dctvision.settings.training import TrainSettings
from dctvision.training.machine import Machine
from dctvision.training.schedule import Schedule

# A stage takes about a minute to compile, which then saves a ViT-S a third of a millisecond for
# each image. These are published figures for an H100.
_IMAGES_TO_REPAY = 300_000
_MOST_PLAIN_TOKENS = 400  # Plain attention keeps a square of this side for each head.

Compiling = Literal["no", "if possible", "yes"]


def compiling(settings: TrainSettings, machine: Machine, schedule: Schedule) -> Compiling:
    """Unless the settings say, compile on a GPU if the run is long enough to repay it."""
    if settings.compile is not None:
        return "yes" if settings.compile else "no"
    images = schedule.steps * schedule.batch_size // world_size()
    repays = images >= _IMAGES_TO_REPAY * len(schedule.stages)
    return (
        "if possible" if repays and machine.device.type == "cuda" and not settings.freeze else "no"
    )


def compiled(network: nn.Module, how: Compiling, cuda_graphs: bool) -> Callable[..., Any]:
    """One graph for each shape of input, of which a run has few.

    Args:
        cuda_graphs: Replay the graphs, which overwrites the last pass's outputs and gradients.
    """
    if how == "no":
        return network
    quick = torch.compile(network, dynamic=False, mode="reduce-overhead" if cuda_graphs else None)

    def forward(*inputs: Any) -> Any:
        if cuda_graphs:
            torch.compiler.cudagraph_mark_step_begin()
        # A run that did not ask for it must not fail because the machine has no C compiler.
        with torch._dynamo.config.patch(suppress_errors=how == "if possible"):
            return quick(*inputs)

    return forward


@contextmanager
def plain_attention(model: nn.Module, machine: Machine) -> Iterator[None]:
    """On a CPU in bf16, let timm's attention be two matrix products and a softmax.

    Forward and backward, that takes a ViT-Ti 9 ms an image on a Zen 5, and the fused kernel 22.
    """

    def choose(module: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        tokens = inputs[0][0, ..., 0].numel() if len(inputs) > 0 else math.inf  # Dynamo needs len.
        module.fused_attn = tokens > _MOST_PLAIN_TOKENS

    with ExitStack() as undo:
        if machine.device.type == "cpu" and machine.dtype == torch.bfloat16:
            for module in model.modules():
                if getattr(module, "fused_attn", False):
                    undo.enter_context(module.register_forward_pre_hook(choose))
                    undo.callback(setattr, module, "fused_attn", True)
        yield
