"""Joining the other ranks of a `torchrun` job, also after it has restarted them."""

import time
import uuid
from typing import Any

from torch import distributed
from torch.distributed.rendezvous import rendezvous

_POLL_SECONDS = 0.01


def join(backend: str) -> None:
    """torchrun's store outlives a restart, with the addresses of ranks that are gone.

    So each attempt keeps its keys under a name of its own. torchrun's count of restarts would not
    do as that name, because each machine counts only its own failures.
    """
    store, rank, world = next(rendezvous("env://"))
    attempt = _announce_attempt(store, world) if rank == 0 else _learn_attempt(store, rank)
    fresh = distributed.PrefixStore(attempt, store)  # type: ignore[attr-defined]
    distributed.init_process_group(backend, store=fresh, rank=rank, world_size=world)


def _announce_attempt(store: Any, world: int) -> str:
    """A question may be left over from an earlier attempt, so answer until the rank has heard."""
    attempt = uuid.uuid4().hex
    for rank in range(1, world):
        while not store.check([f"{attempt}/heard/{rank}"]):
            store.set(store.get(f"dctvision/question/{rank}").decode(), attempt)
            time.sleep(_POLL_SECONDS)
    return attempt


def _learn_attempt(store: Any, rank: int) -> str:
    question = uuid.uuid4().hex
    store.set(f"dctvision/question/{rank}", question)
    attempt: str = store.get(question).decode()
    store.set(f"{attempt}/heard/{rank}", "")
    return attempt
