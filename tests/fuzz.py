"""Fuzz the JPEG parser and the index reader, with bounds checking on.

python tests/fuzz.py --cases 1000000
"""

import os

os.environ["NUMBA_BOUNDSCHECK"] = "1"

import faulthandler
import random
import tempfile
import time
from pathlib import Path

import cyclopts
import numba
import numpy as np
from helpers import encode, picture
from PIL import Image

import dctvision as dv
from dctvision.loading.index_cache import NO_INDEX, IndexView
from dctvision.loading.worker import Job, Worker
from dctvision.native.hashing import checksum

_checksum = numba.njit(lambda data, seed: checksum(data, np.uint64(seed)))


class Index:
    """Stands in for the cache, holding one record."""

    view = NO_INDEX

    def add(self, entries, records):
        self.view = IndexView(entries[:1, 0].copy(), np.zeros(1, np.int64), records)


def seeds(rng):
    yield encode(picture(640, 640), quality=20, subsampling=0)  # Enough to pass over detail.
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


def forge(view, content, rng):
    """Damage a record and then mend its checksum, as no accident would."""
    record = view.records.copy()
    for _ in range(rng.randint(1, 4)):
        record[rng.randrange(8, len(record))] = rng.randrange(256)
    file_hash = np.uint64(_checksum(np.frombuffer(content, np.uint8).copy(), np.uint64(0)))
    record[:8].view(np.uint64)[0] = _checksum(record[8:], file_hash)
    return view._replace(records=record, offsets=np.array([rng.choice([0] * 9 + [-1, 5, 2**40])]))


def main(cases: int = 10**12, seconds: float = 1e9, seed: int = 0):
    rng, worker = random.Random(seed), Worker()
    originals = list(seeds(rng))
    with tempfile.NamedTemporaryFile() as file:
        name = np.frombuffer(os.fsencode(file.name) + b"\0", np.uint8)
        job = Job.for_one(32, dv.Crop().record(True), dv.Policy())
        job = job._replace(names=name, spans=np.array([[0, len(name)]]))

        def load(index):
            job.next_slot[0] = 0
            return job.tiles.copy() if worker.fill(job, index) < 0 else None

        worker.prepare()
        done, accepted, forged, end = 0, 0, 0, time.monotonic() + seconds
        while done < cases and time.monotonic() < end:
            faulthandler.dump_traceback_later(60, exit=True)
            content, index = mutate(rng.choice(originals), originals, rng), Index()
            file.seek(0), file.write(content), file.truncate(), file.flush()
            job.keys[0], done = done, done + 1
            try:
                accepted += (first := load(index)) is not None
                if index.view is not NO_INDEX:
                    np.testing.assert_array_equal(load(index), first)
                    index.view, forged = forge(index.view, content, rng), forged + 1
                    load(index)
            except BaseException:
                Path(f"fuzz-{seed}-{done}.jpg").write_bytes(content)
                raise
    faulthandler.cancel_dump_traceback_later()
    print(f"{done} files, of which {accepted} loaded; {forged} forged indexes")


if __name__ == "__main__":
    cyclopts.run(main)
