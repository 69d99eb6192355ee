"""Which process of a distributed job this is."""

import os
import sys


def rank_and_world() -> tuple[int, int]:
    """This process's rank and the number of ranks, or (0, 1) outside a process group."""
    # A process that has not imported PyTorch is in no group, and need not wait for the import.
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def world_size() -> int:
    return rank_and_world()[1]


def is_first_rank() -> bool:
    """Whether this process speaks and writes for its job.

    Before the ranks have joined, and after they have parted, `torchrun`'s variable tells.
    """
    rank, world = rank_and_world()
    return rank == 0 if world > 1 else os.environ.get("RANK", "0") == "0"
