"""Fuzz the parser, the index reader, both renderers and every operation, with bounds checking on.

python tests/fuzz.py --cases 1000000
"""

import os

os.environ["NUMBA_BOUNDSCHECK"] = "1"

import faulthandler
import random
import sys
import tempfile
import time
from pathlib import Path

import cyclopts
import numpy as np
from helpers import encode, picture
from PIL import Image

import dctvision as dv
from dctvision.loading.index_cache import NO_INDEX, IndexView
from dctvision.loading.worker import Job, Slots, Worker
from dctvision.native.hashing import checksum_of
from dctvision.sources.source import IN_MEMORY, WHOLE_FILE, Extents
from dctvision.transforms.axis import CUBIC
from dctvision.transforms.ops.registry import OPERATIONS
from dctvision.transforms.plan import Planner
from dctvision.transforms.render import Renderer, size_of

GUARD = 64  # Outputs are known to kernels by address alone, so stray writes are found by these.


class Index:
    """Stands in for the cache, holding one record."""

    def __init__(self, file):
        self.file, self.view, self.record = file, NO_INDEX, None

    def add(self, notes, record, offset=0):
        self.record = record
        self.file.write_bytes(record.tobytes())
        self.view = IndexView(np.zeros(1, np.int64), np.array([offset]), self.file)


def random_view(rng, output):
    step = 16 if output == "tiles" else 1
    size = [step * rng.randint(1, rng.choice([16, 70]) // step) for _ in "hw"]
    fits = [{}, {}, {"stretch": True}, {"pad": True}, *[{"blocks": True}] * (output == "tiles")]
    crop = dv.Crop(
        (rng.choice([1e-4, 0.08, 1]), 1),
        (1 / rng.choice([1, 2, 50]), rng.choice([1, 2, 50])),
        center=rng.choice([0.01, 0.875, 1]),
        **rng.choice(fits),
    )
    steps = []
    for operation in rng.sample(list(OPERATIONS.values()), rng.choice([0, 1, 3])):
        amount = rng.choice([*operation.limits, rng.uniform(*operation.limits)])
        steps.append(rng.choice([operation.name, f"{operation.name}:{amount}"]))
    return dv.View(size, crop, dv.Policy(steps, magnitude=rng.uniform(0, 10)))


def seeds(rng):
    yield encode(picture(640, 640), quality=20, subsampling=0)  # Enough to pass over detail.
    for restart in (0, 0, 2):  # Long enough for scouts.
        yield encode(picture(120, 96, restart, 127), quality=100, restart_marker_blocks=restart)
    for number in range(48):
        exif, big = Image.Exif(), number % 4 == 0
        exif[0x0112] = rng.randint(1, 8)
        sides = [rng.randint(40, 100) if big else rng.randint(1, 40) for _ in "wh"]
        yield encode(
            picture(*sides, number, 120).convert(rng.choice(["RGB", "RGB", "RGB", "L", "CMYK"])),
            quality=rng.choice([10, 75, 100]),
            subsampling=rng.randint(0, 2),
            progressive=not big and rng.random() < 0.5,
            optimize=rng.random() < 0.5,
            restart_marker_blocks=rng.choice([0, 0, 1, 3]),
            exif=exif,
        )


def mutate(content, others, rng):
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at, kind = rng.randrange(len(data)), rng.randrange(7)
        if kind == 0:
            data[at] ^= 1 << rng.randrange(8)
        elif kind == 1:
            data[at] = rng.choice([0, 1, 0x11, 0x22, 0x44, 0x7F, 0xFF, rng.randrange(256)])
        elif kind == 2:
            del data[at + 1 : at + 1 + rng.choice([1, 2, 20, len(data)])]
        elif kind == 3:
            data[at:at] = bytes(
                [0xFF, rng.choice([0, 0xC0, 0xC2, 0xC4, 0xD0, 0xD9, 0xDA, 0xDB, 0xDD])]
            )
        elif kind == 4:
            other = rng.choice(others)
            start = rng.randrange(len(other))
            data[at:at] = other[start : start + rng.choice([4, 40, 400])]
        else:  # Just after a marker, where sizes and counts are.
            markers = [b"\xff\xc0", b"\xff\xc2", b"\xff\xc4", b"\xff\xda", b"\xff\xdd", b"\xff\xe1"]
            at = (data.find(rng.choice(markers), rng.choice([0, at])) + rng.randint(2, 24)) % len(
                data
            )
            data[at] = rng.choice([0, 1, 2, 3, 0x12, 0x21, 0x41, 63, 64, rng.randrange(256)])
    return bytes(data)


def forge(index, content, rng):
    """Damage a record and then mend its checksum, as no accident would."""
    record = index.record.copy()
    for _ in range(rng.randint(1, 4)):
        record[rng.randrange(8, len(record))] = rng.randrange(256)
    record[:8].view(np.uint64)[0] = checksum_of(record[8:].data, checksum_of(content))
    index.add(None, record, rng.choice([0] * 9 + [-1, 5, 2**40]))


class Case:
    """One file, and random views of it."""

    def __init__(self, content, folder, rng):
        output, self.index = rng.choice(["tiles", "rgb"]), Index(folder / "index")
        views = [random_view(rng, output) for _ in range(rng.choice([1, 1, 3]))]
        self.job = Job(Planner(views, rng.random() < 0.8, output), self.index)
        self.key, self.content = rng.getrandbits(64), np.frombuffer(content, np.uint8)
        place = IN_MEMORY, self.content.ctypes.data, len(content)
        if rng.random() < 0.3:
            lead = rng.choice([0, 512])
            (folder / "image").write_bytes(bytes(lead) + content)
            place = 0, lead, len(content) if lead else WHOLE_FILE
        name = np.frombuffer(os.fsencode(folder / "image") + b"\0", np.uint8)
        self.extents = Extents(name, np.array([place]))

    def draw(self, fill):
        width = 1 if self.job.planner.to_pixels else 2
        sizes = [width * np.prod(shape) + 2 * GUARD for shape in self.job.planner.shapes]
        outputs = [np.full(size, 77, np.uint8) for size in sizes]
        is_filled = fill(np.array([each.ctypes.data + GUARD for each in outputs]))
        assert all((each[:GUARD] == 77).all() and (each[-GUARD:] == 77).all() for each in outputs)
        return np.concatenate(outputs) if is_filled else None

    def load(self, worker):
        keys = np.zeros(1, np.int64), np.array([self.key], np.uint64)
        return self.draw(
            lambda outputs: (
                not list(worker.fill(self.job, Slots(*keys, outputs[None]), self.extents))
            )
        )

    def load_sharply(self, worker, render):
        """With the filter that stand-ins are made by, from the picture that is still open."""
        plans = self.job.planner(self.key, *size_of(worker._decoder))
        plans["filter"] = CUBIC
        self.draw(lambda outputs: render(worker._decoder, plans, self.job.kernels, outputs))


def main(cases: int = 10**12, seconds: float = 1e9, seed: int = 0):
    rng, worker, render, unraised = random.Random(seed), Worker(), Renderer(), []
    sys.unraisablehook = unraised.append  # An operation's `IndexError` can reach only this.
    originals = list(seeds(rng))
    Job(Planner([dv.View()], True, "tiles"))  # Compiles, before the clock starts.
    done, accepted, forged, end = 0, 0, 0, time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        while done < cases and time.monotonic() < end:
            faulthandler.dump_traceback_later(120, exit=True)
            content, done = mutate(rng.choice(originals), originals, rng), done + 1
            try:
                case = Case(content, Path(folder), rng)
                if (first := case.load(worker)) is not None:
                    accepted += 1
                    case.load_sharply(worker, render)
                if case.index.record is not None:
                    np.testing.assert_array_equal(case.load(worker), first)
                    forge(case.index, content, rng)
                    forged += 1
                    case.load(worker)
                assert not unraised, unraised[0]
            except BaseException:
                Path(f"fuzz-{seed}-{done}.jpg").write_bytes(content)
                raise
    faulthandler.cancel_dump_traceback_later()
    print(f"{done} files, of which {accepted} loaded; {forged} forged indexes")


if __name__ == "__main__":
    cyclopts.run(main)
