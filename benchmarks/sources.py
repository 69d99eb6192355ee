"""The sources beside loose files, WebDataset and LitData, and the figures of docs/sources.md.

python benchmarks/sources.py pack PHOTOS WORK
TURBOJPEG=/path/libturbojpeg.so python benchmarks/sources.py speed WORK
python benchmarks/sources.py store WORK     # needs SeaweedFS's `weed`
python benchmarks/sources.py memory WORK
python benchmarks/sources.py scale WORK
python benchmarks/sources.py mixing CLASS_FOLDERS WORK
"""

import io
import json
import math
import os
import random
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from unittest import mock

import cyclopts
import numpy as np
import psutil
import torch

import dctvision as dv
from dctvision.sources import order

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import packing
import servers

os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"
BATCH, SIZE = 64, 224
KINDS = {"loose": "loose", "tar": "tar", "Parquet": "parquet", "stored zip": "stored.zip"}
KINDS |= {"deflated zip": "deflated.zip", "Snappy Parquet": "snappy"}
app = cyclopts.App()


@app.command
def pack(photos: str, work: Path, copies: int = 10):
    """Write the same photos in every format. A tail makes each copy differ, as photos do."""
    for n, path in enumerate(list(dv.Dataset(photos, "none").paths) * copies):
        file = work / "loose" / f"{n % 10}" / f"{n:06}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(Path(path).read_bytes() + b"%06d" % n)
    loose = work / "loose"
    packing.write_webdataset(loose, work / "tar", per_shard=500)
    packing.write_parquet(loose, work / "parquet", shards=copies // 2, per_group=100)
    packing.write_snappy(loose, work / "snappy", shards=copies // 2, per_group=100)
    packing.write_zip(loose, work / "stored.zip", 0)
    packing.write_zip(loose, work / "deflated.zip")
    _write_litdata(loose, work / "litdata")


def _write_litdata(loose, folder):
    from litdata.streaming import Cache

    cache = Cache(str(folder), chunk_bytes="64MB")
    for n, file in enumerate(packing.files_of(loose)):
        cache[n] = {"jpg": file.read_bytes(), "cls": int(file.parent.name)}
    cache.done()
    cache.merge()


class Decoder:
    """A sample's bytes to a random crop, by libjpeg-turbo's cropped decoding or by OpenCV."""

    def __init__(self, kind):
        self.kind, self.turbo = kind, None

    def __call__(self, sample):
        import cv2
        from peers import Turbo, random_box

        if self.kind == "libjpeg-turbo":
            self.turbo = self.turbo or Turbo(SIZE, True, True, 1)
            self.turbo.decode(bytes(sample["jpg"]), out := np.empty((SIZE, SIZE, 3), np.uint8))
        else:
            pixels = cv2.imdecode(np.frombuffer(sample["jpg"], np.uint8), cv2.IMREAD_COLOR_RGB)
            x, y, w, h = random_box(*pixels.shape[1::-1])
            method = cv2.INTER_AREA if max(w, h) > SIZE else cv2.INTER_LINEAR
            out = cv2.resize(pixels[y : y + h, x : x + w], (SIZE, SIZE), interpolation=method)
            out = cv2.flip(out, 1) if random.random() < 0.5 else out
        return torch.from_numpy(out), int(sample["cls"])


def _peers(work, workers):
    """Each keeps its worker processes, batches in them, and hands over uint8 in shared memory."""
    import litdata
    import webdataset

    options = {"batch_size": BATCH, "num_workers": workers, "persistent_workers": True}
    options["prefetch_factor"] = 4
    shards = sorted(map(str, (work / "tar").iterdir()))
    for kind in ("libjpeg-turbo", "OpenCV"):
        samples = webdataset.WebDataset(shards, shardshuffle=len(shards)).shuffle(1000)
        yield (
            f"WebDataset, {kind}",
            torch.utils.data.DataLoader(samples.map(Decoder(kind)), **options),
        )
        samples = litdata.StreamingDataset(
            str(work / "litdata"), shuffle=True, transform=Decoder(kind)
        )
        yield f"LitData, {kind}", torch.utils.data.DataLoader(samples, **options)


def _ours(location, threads):
    return dv.Loader(dv.Dataset(location), BATCH, SIZE, True, threads=threads, drop_last=False)


def _one_pass(loader):
    """Its images, and the seconds that they took."""
    start = time.perf_counter()
    return sum(len(labels) for _, labels in loader), time.perf_counter() - start


@app.command
def speed(work: Path, threads: int = os.cpu_count(), rounds: int = 4, peers: bool = True):
    """Images a second in the best of some interleaved rounds, after one that warms up."""
    torch.set_num_threads(1)
    loaders = dict(_peers(work, threads)) if peers else {}
    loaders |= {name: _ours(work / file, threads) for name, file in KINDS.items()}
    best, counts = dict.fromkeys(loaders, 0.0), set()
    for number in range(rounds + 1):
        for name, loader in loaders.items():
            count, seconds = _one_pass(loader)
            best[name] = max(best[name], count / seconds if number else 0)
            counts.add(count)
    assert len(counts) == 1, counts
    for name, rate in best.items():
        print(f"{name:28}{rate:8,.0f} images/s {rate / best['loose']:6.0%} of loose files")


@app.command
def store(work: Path, threads: int = 1, rounds: int = 3, delay: float = 0.02):
    """A first epoch from SeaweedFS, behind a delay, beside one from disk. Caches start empty."""
    kinds = {name: KINDS[name] for name in ("tar", "Parquet", "stored zip", "loose")}
    with tempfile.TemporaryDirectory() as home, servers.real_s3(Path(home)) as (port, client):
        for file in packing.files_of(work):
            if (key := file.relative_to(work)).parts[0] in kinds.values():
                client.put_object(Bucket="data", Key=str(key), Body=file.read_bytes())
        relay = servers.Relay(port, delay)
        os.environ.update(servers.environment(relay.url, home) | {"HOME": str(Path.home())})
        _one_pass(_ours(work / "loose" / "0", threads))
        os.sync()
        for name, file in kinds.items():
            places = str(work / file), f"s3://data/{file}"
            tries = [[_first_epoch(p, threads, relay) for p in places] for _ in range(rounds)]
            local, remote = np.min(tries, 0)
            print(
                f"{name:11} local: open {local[0]:.2f} s, epoch {local[1]:.2f} s; S3: open"
                f" {remote[0]:.2f} s, epoch {remote[1]:.2f} s ({local[1] / remote[1]:.0%}; with"
                f" opening {local[:2].sum() / remote[:2].sum():.0%}), {remote[2]:.0f} requests,"
                f" and {remote[3]:.0f} in the second epoch",
                flush=True,
            )


def _first_epoch(location, threads, relay):
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, DCTVISION_CACHE=empty):
        relay.reset()
        start = time.perf_counter()
        loader = _ours(location, threads)
        opening, epoch = time.perf_counter() - start, _one_pass(loader)[1]
        requests = len(relay.requests)
        if requests:
            _one_pass(loader)
        return opening, epoch, requests, len(relay.requests) - requests


@app.command
def memory(work: Path, times: int = 10):
    """Resident memory at each tenth of an epoch, over links to the shards, `times` over."""
    for kind in ("tar", "snappy"):
        with tempfile.TemporaryDirectory() as folder:
            for n, file in enumerate(packing.files_of(work / kind) * times):
                Path(folder, f"{n}{file.suffix}").symlink_to(file.resolve())
            size = sum(file.stat().st_size for file in Path(folder).iterdir())
            loader = dv.Loader(dv.Dataset(folder), BATCH, SIZE, True, index=False)
            resident = [psutil.Process().memory_info().rss // 10**6 for _ in loader]
        tenths = [int(part.max()) for part in np.array_split(np.array(resident), 10)]
        print(f"{kind}, {size / 1e9:.1f} GB: {tenths} MB")


@app.command
def scale(work: Path, shards: int = 1024, rows: int = 1270):
    """Opening 1.3 million rows, named and labelled as in timm's ImageNet, with token images."""
    for kind, write in (("tar", _token_tar), ("parquet", _token_parquet)):
        folder = work / f"many-{kind}"
        if not folder.exists():
            folder.mkdir(parents=True)
            template = write({f"n{n % 1000:08}_{n}": n % 1000 for n in range(rows)})
            for shard in range(shards):  # Every row gets a file name of its own.
                content = template.replace(b"SHARD", b"%05d" % shard)
                (folder / f"train-{shard:04}.{kind}").write_bytes(content)
        for attempt in ("first", "again"):
            start, cpu = time.perf_counter(), time.process_time()
            data = dv.Dataset(folder)
            opened, opened_cpu = time.perf_counter(), time.process_time()
            data.source.stamps()
            print(
                f"{kind}, {len(data):,} rows, {attempt}: open {opened - start:.1f} s"
                f" ({opened_cpu - cpu:.1f} s of CPU); ready to read after a further"
                f" {time.perf_counter() - opened:.1f} s ({time.process_time() - opened_cpu:.1f})",
                flush=True,
            )


def _token_tar(labels):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        for name, label in labels.items():
            about = {"label": label, "width": 500, "height": 375, "filename": f"{name}SHARD.JPEG"}
            for suffix, text in {"cls": str(label), "jpg": "?", "json": json.dumps(about)}.items():
                member = tarfile.TarInfo(f"{name}.{suffix}")
                member.size = len(text)
                tar.addfile(member, io.BytesIO(text.encode()))
    return file.getvalue()


def _token_parquet(labels):
    import pyarrow as pa
    import pyarrow.parquet as pq

    images = [{"bytes": b"?", "path": f"{name}SHARD.JPEG"} for name in labels]
    table = pa.table({"image": images, "label": list(labels.values())})
    pq.write_table(table, file := io.BytesIO(), 100, compression="none")
    return file.getvalue()


@app.command
def mixing(classes: Path, work: Path, seeds: int = 3, epochs: int = 5):
    """Batches and accuracy from Parquet that is sorted by class, beside the loose files.

    The window is shrunk to a quarter of the data, which would otherwise be shuffled whole.
    """
    for name, rows, megabytes in (("tar in a store", 36, 4), ("Parquet", 100, 11)):
        for count in (10, 1000):
            places = np.arange(1_280_000)
            labels = places * count // len(places)
            orders = (
                order.windowed_order(places // rows, megabytes << 20, 0, 0),
                np.random.default_rng(0).permutation(places),
            )
            ours, uniform = (_effective_classes(labels[each]) for each in orders)
            print(f"{name}, {count} classes: {ours:.1f} in a batch of 256; at random {uniform:.1f}")
    if not (packed := work / "sorted").exists():
        packing.write_snappy(classes, packed, shards=4, per_group=10)
    order.SMALL_BYTES = 0
    order.WINDOW_BYTES = sum(file.stat().st_size for file in packing.files_of(packed)) // 4
    settings = {"model": "test_resnet", "pretrained": False, "size": 32, "epochs": epochs}
    for name, data in (("loose", classes), ("Parquet", packed)):
        with tempfile.TemporaryDirectory() as runs:
            results = [
                dv.train(data, f"{runs}/{seed}", **settings, seed=seed, device="cpu")
                for seed in range(seeds)
            ]
        print(name, [round(result["val"]["accuracy"], 4) for result in results], flush=True)


def _effective_classes(labels, batch=256):
    """The mean over batches of 2 to the entropy of their labels."""
    counts = (np.unique(part, return_counts=True)[1] / batch for part in labels.reshape(-1, batch))
    return np.mean([math.exp(-(shares * np.log(shares)).sum()) for shares in counts])


if __name__ == "__main__":
    app()
