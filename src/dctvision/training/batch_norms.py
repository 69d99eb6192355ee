"""Batch norm, which needs at least two images to compare."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from dctvision.base.errors import InputError
from dctvision.settings.training import TrainSettings


def batch_norms(model: nn.Module) -> list[nn.Module]:
    return [module for module in model.modules() if isinstance(module, _BatchNorm)]


@contextmanager
def running_statistics(model: nn.Module) -> Iterator[None]:
    """Normalise by the statistics gathered so far, as a lone image must be."""
    with ExitStack() as undo:
        for norm in batch_norms(model):
            undo.callback(norm.train, norm.training)
            norm.eval()
        yield


def check_batch_norms(model: nn.Module, settings: TrainSettings, images_per_rank: int) -> None:
    """A new model that only ever met lone images would have no statistics to go by."""
    is_new = not (settings.pretrained or settings.freeze)
    if is_new and 1 in (images_per_rank, settings.micro_batch) and batch_norms(model):
        option = "--micro-batch" if settings.micro_batch == 1 else "--batch-size"
        raise InputError(
            f"{settings.model} has batch norm, which cannot learn from one image at a time."
            f" Raise {option}, so that each rank takes at least two."
        )
