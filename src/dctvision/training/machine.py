"""The device, its precision, and the other ranks of a `torchrun` job."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from dctvision.base.errors import InputError
from dctvision.base.ranks import is_first_rank, world_size
from dctvision.models.classifier import Classifier
from dctvision.training.rendezvous import join

_T = TypeVar("_T")
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Machine:
    def __init__(self, device: str | None = None, precision: str | None = None) -> None:
        """With no `precision`, it is mixed on a GPU and fp32 elsewhere."""
        self.device = _choose_device(device)
        if precision == "mixed" or (precision is None and self.device.type == "cuda"):
            precision = _quickest_precision(self.device)
        self.dtype = _DTYPES[precision or "fp32"]

    def place(self, model: Classifier) -> Classifier:
        """Move a model here, in the memory layout that suits it."""
        if model.convolutional and self.device.type in ("cpu", "cuda"):
            model.to(memory_format=torch.channels_last)
        return model.to(self.device)

    def autocast(self) -> torch.autocast:
        is_mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if is_mixed else None, is_mixed)

    def synchronize(self) -> None:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed % 2**63)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed % 2**63)

    def forked_randomness(self) -> AbstractContextManager[None]:
        """Leave PyTorch's random state, after the block, as it was before."""
        devices = [] if self.device.type == "cpu" else [self.device]
        return torch.random.fork_rng(devices, device_type=self.device.type)

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Seed PyTorch within the block, and leave the caller's random state as it was."""
        with self.forked_randomness():
            self.seed(seed)
            yield

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Join the job that `torchrun` started, if it did."""
        is_ours = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized()
        is_cuda = self.device.type == "cuda"
        if is_cuda:
            torch.cuda.set_device(self.device)
        if is_ours:
            join("cpu:gloo,cuda:nccl" if is_cuda else "gloo")
        may_part = is_ours and not is_cuda
        try:
            yield
            may_part = is_ours
        except RuntimeError as error:
            if world_size() > 1 and "gloo" in str(error).lower():
                raise InputError("Another rank has gone. Start again with --resume.") from error
            raise
        finally:
            # NCCL parts only when all ranks do. A rank that failed must exit instead, so that
            # torchrun notices, and stops or restarts the others.
            if may_part:
                distributed.destroy_process_group()


def _quickest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(False) else "fp16"
    is_native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return "bf16" if device.type == "cpu" and is_native else "fp32"


def _choose_device(name: str | None) -> torch.device:
    best = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        device = torch.device(name or best)
    except RuntimeError:
        raise InputError(f"--device is {name!r}; it should be like cpu, cuda or cuda:1.") from None
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    is_there = device.type == best.type and (device.index or 0) < torch.accelerator.device_count()
    if device.type != "cpu" and not is_there:
        raise InputError(f"This machine has no device {device}.")
    return device


def sum_over_ranks(tensor: Tensor) -> Tensor:
    """In place."""
    if world_size() > 1:
        distributed.all_reduce(tensor)
    return tensor


def gather(value: _T) -> list[_T]:
    """Every rank's value, on every rank."""
    values: list[Any] = [value] * world_size()
    if world_size() > 1:
        distributed.all_gather_object(values, value)
    return values


def merge_over_ranks(failures: dict[str, str]) -> None:
    """In place."""
    for theirs in gather(failures):
        failures.update(theirs)


def on_first_rank(work: Callable[[], _T]) -> _T:
    """Do `work` once, however long it takes, and give all ranks its result."""
    if world_size() == 1:
        return work()
    patient: Any = distributed.new_group(backend="gloo", timeout=timedelta(days=7))
    result: list[Any] = [work() if is_first_rank() else None]
    distributed.broadcast_object_list(result, 0, patient)
    distributed.destroy_process_group(patient)
    return result[0]
