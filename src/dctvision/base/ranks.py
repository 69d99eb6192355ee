"""Which process of a distributed job this is. Each process is called a rank."""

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
    """Whether this is the process that prints and writes files for its job.

    Outside a process group, as before it is set up, this goes by `torchrun`'s variable `RANK`.
    """
    rank, world = rank_and_world()
    return rank == 0 if world > 1 else os.environ.get("RANK", "0") == "0"
