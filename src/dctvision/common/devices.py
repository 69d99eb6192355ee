"""Moving tensors to a device."""

import functools

import torch
from torch import Tensor

from dctvision.base.errors import InputError


def as_device(device: str | int | torch.device | None) -> torch.device:
    """A number is that accelerator, as in PyTorch. None is the CPU."""
    try:
        chosen = torch.device("cpu" if device is None else device)
        torch.empty(0, device=chosen)
    except (RuntimeError, AssertionError, ImportError):
        chosen = None
    if chosen is None or (isinstance(device, int) and not torch.accelerator.is_available()):
        raise InputError(f"This machine has no device {device!r}.")
    return chosen


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Move a tensor. To a GPU it goes through pinned memory on a side stream, without waiting."""
    if device.type != "cuda" or tensor.is_cuda:
        return tensor.to(device)
    side, main = _side_stream(device), torch.cuda.current_stream(device)
    with torch.cuda.stream(side):
        moved = tensor.pin_memory().to(device, non_blocking=True)
    main.wait_stream(side)
    moved.record_stream(main)
    return moved


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One per device: PyTorch reuses freed GPU memory only within a stream."""
    return torch.cuda.Stream(device)
