"""A folder of class folders, packed by each format's own library."""

import tarfile
import zipfile

import torch
from helpers import encode, picture, save

import dctvision as dv

CLASSES = ["cat", "dog é", "eel"]


def make_loose(root, per_class=8):
    """One picture is a PNG, which the loader reads by another way than a JPEG."""
    for c, name in enumerate(CLASSES):
        for n in range(per_class):
            kind = "PNG" if (c, n) == (1, 1) else "JPEG"
            content = encode(picture(64 + 8 * n, 48, (c, n)), kind)
            save(root / name / f"{n:03} #{c}%41.{kind.lower()}", content)
    return root


def files_of(loose):
    return sorted(file for file in loose.rglob("*") if file.is_file())


def write_webdataset(loose, folder, per_shard=7, name="shard"):
    import webdataset

    folder.mkdir(parents=True, exist_ok=True)
    classes = sorted(path.name for path in loose.iterdir())
    with webdataset.ShardWriter(f"{folder}/{name}-%03d.tar", per_shard, verbose=0) as shards:
        for n, file in enumerate(files_of(loose)):
            label = classes.index(file.parent.name)
            sample = {"__key__": f"{n:05}", file.suffix[1:]: file.read_bytes(), "cls": label}
            shards.write(sample | {"txt": f"picture {n}", "json": {"site": n % 2, "box": [n, 1]}})
    return folder


def hugging_face(loose):
    import datasets

    files, classes = files_of(loose), sorted(path.name for path in loose.iterdir())
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=classes)}
    columns = {
        "image": [{"bytes": file.read_bytes(), "path": file.name} for file in files],
        "label": [classes.index(file.parent.name) for file in files],
        "txt": [f"picture {n}" for n in range(len(files))],
    }
    features = datasets.Features(features | {"txt": datasets.Value("string")})
    return datasets.Dataset.from_dict(columns, features)


def write_parquet(loose, folder, shards=2, per_group=5, name="shard"):
    (folder / "data").mkdir(parents=True, exist_ok=True)
    whole = hugging_face(loose)
    for n in range(shards):
        file = folder / "data" / f"{name}-{n:05}-of-{shards:05}.parquet"
        whole.shard(shards, n, contiguous=True).to_parquet(file, batch_size=per_group)
    return folder


def write_snappy(loose, folder, **options):
    """As most of the Hub is: with the images compressed, so that they are read by row group."""
    import pyarrow.parquet as pq

    for file in files_of(write_parquet(loose, folder, **options)):
        per_group = pq.read_metadata(file).row_group(0).num_rows
        pq.write_table(pq.read_table(file), file, per_group, compression="snappy")
    return folder


def write_tar(loose, file, mode="w"):
    file.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(file, mode) as tar:
        tar.add(loose, ".")
    return file


def write_zip(loose, file, method=zipfile.ZIP_DEFLATED, zip64=False):
    file.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(file, "w", method) as archive:
        for path in files_of(loose)[::-1]:
            with archive.open(str(path.relative_to(loose)), "w", force_zip64=zip64) as member:
                member.write(path.read_bytes())
    return file


def contents(data):
    return [data.source.read(row) for row in range(len(data))]


def epoch(data, train=True, **options):
    """All images and labels of one pass."""
    loader = dv.Loader(data, 5, 32, train, "light" if train else None, 2, seed=3, **options)
    return [torch.cat(part) for part in zip(*loader, strict=True)]


def assert_same_batches(data, reference):
    assert contents(data) == contents(reference)
    for train in (True, False):
        for ours, theirs in zip(epoch(data, train), epoch(reference, train), strict=True):
            assert ours.equal(theirs)
