"""One thread's part in filling a batch: it runs the fused kernel, and does what that cannot."""

import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dctvision.common.arrays import Array
from dctvision.jpeg.fallback import open_any
from dctvision.jpeg.other_formats import Levels
from dctvision.jpeg.reader import Bytes
from dctvision.loading.fused import WORKER, fill_slots
from dctvision.loading.index_cache import NO_INDEX, IndexCache
from dctvision.loading.stand_ins import LARGE_BYTES, StandIns
from dctvision.native.memory import Workspace, bytes_of
from dctvision.sources.source import Extents
from dctvision.transforms.plan import PLAN, Planner
from dctvision.transforms.render import Renderer, size_of

_local = threading.local()


class Slots(NamedTuple):
    """Places in a batch that are waiting for their images."""

    locations: Array
    """int64: a hash of where each image is, by which its seek index is found."""
    keys: Array
    """uint64: the source of each slot's random draws."""
    outputs: Array
    """int64 (slot, view): the addresses to draw at."""

    def between(self, start: int, end: int) -> "Slots":
        return Slots(self.locations[start:end], self.keys[start:end], self.outputs[start:end])


@dataclass
class Job:
    """What stays the same from batch to batch. Threads share it."""

    planner: Planner
    index: IndexCache | None = None
    stand_ins: StandIns | None = None
    stopped: Array = field(default_factory=lambda: np.zeros(1, np.int64))

    def __post_init__(self) -> None:
        fill_slots.load()  # Here, in the calling thread, where Ctrl-C can reach the compiler.
        self.kernels = self.planner.kernels()


class Worker:
    """Scratch memory for one thread."""

    def __init__(self) -> None:
        self._workspace, self._renderer = Workspace(WORKER), Renderer()
        self._state = self._workspace.record
        self._decoder = self._state["decoder"]

    @staticmethod
    def of_this_thread() -> "Worker":
        if not hasattr(_local, "worker"):
            _local.worker = Worker()
        return _local.worker

    def fill(self, job: Job, slots: Slots, extents: Extents) -> Iterator[tuple[int, Bytes | None]]:
        """Fill the slots of plain JPEGs. Yield each other one, with its bytes if they were read.

        Those bytes are valid until this worker opens another image.
        """
        takes_jpegs, slot = job.stand_ins and job.stand_ins.takes_jpegs, -1
        large_bytes = LARGE_BYTES if takes_jpegs else sys.maxsize
        while (slot := self._run(job, slots, extents, large_bytes, slot + 1)) >= 0:
            size = self._state["held_bytes"]
            yield slot, bytes_of(self._decoder["file"], size) if size > 0 else None

    def fill_one(self, job: Job, slot: Slots, name: str, data: Bytes) -> None:
        """Fill one slot from an image of any format, or raise `ImageError`."""
        stand_in, is_open = None, False
        if job.stand_ins:
            stand_in, is_open = job.stand_ins.find(name, data, self._decoder, self._renderer)
        if not stand_in:
            self._fill_from_original(job, slot, name, data, is_open)
            return
        plans = job.planner(slot.keys[0], *stand_in.original_size)
        served = stand_in.serves(plans)
        if not served.all():
            self._fill_from_original(job, slot, name, data, is_open)
        if served.any():
            outputs = slot.outputs[0][served]
            self._renderer(stand_in.open(), stand_in.scale(plans[served]), job.kernels, outputs)

    def open(self, name: str, data: Bytes, levels: Levels | None) -> tuple[int, int]:
        """Open an image of any format for `draw`, and return its upright width and height."""
        open_any(self._decoder, name, data, levels)
        return size_of(self._decoder)

    def draw(self, plans: Array, kernels: Array, outputs: Array) -> None:
        self._renderer(self._decoder, plans, kernels, outputs)

    def _fill_from_original(
        self, job: Job, slot: Slots, name: str, data: Bytes, is_open: bool
    ) -> None:
        if not is_open:
            # The fused kernel goes first, since only it uses and keeps a JPEG's seek index.
            if self._run(job, slot, Extents.in_memory([data]), sys.maxsize, 0) < 0:
                return
            self.open(name, data, job.planner.levels)
        self.draw(job.planner(slot.keys[0], *size_of(self._decoder)), job.kernels, slot.outputs[0])

    def _run(self, job: Job, slots: Slots, extents: Extents, large_bytes: int, first: int) -> int:
        state, views, steps = self._state, job.planner.views, job.planner.steps
        with (job.index.view if job.index else NO_INDEX).opened() as index:
            slot = fill_slots(
                *(state, np.empty(len(views), PLAN), self._renderer.resizers(len(views))),
                *(extents.names, extents.places, *slots, views, steps, job.kernels),
                *(index, large_bytes, first, job.stopped),
            )
        if job.index and state["new_count"]:
            notes = np.frombuffer(bytes_of(state["new_notes"], 24 * state["new_count"]), np.int64)
            records = np.array(bytes_of(state["new_records"], state["new_bytes"]))
            job.index.add(notes.reshape(-1, 3).copy(), records)
        state["new_count"] = state["new_bytes"] = 0
        return int(slot)
