"""Order, determinism, ownership, failures and the index cache."""

import gc
import multiprocessing
import os
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from helpers import (
    as_batch,
    encode,
    luma_psnr,
    picture,
    pillow_crop,
    pixels_of,
    psnr,
    python,
    save,
    upright,
)
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats
from torch.utils.data import (
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from torchvision.transforms import RandomResizedCrop

import dctvision as dv
from dctvision.loading import batches
from dctvision.loading.rgb_loader import RgbLoader


def whole(loader, part=0):
    return torch.cat([batch[part] for batch in loader])


@pytest.fixture
def photos(tmp_path):
    for n in range(12):
        options = {"subsampling": n % 3, "restart_marker_blocks": n % 4, "progressive": n == 5}
        save(tmp_path / "photos" / f"{n:02}.jpg", encode(picture(320, 240, n, 100), **options))
    return dv.Dataset(tmp_path / "photos")


def index_files(cache):
    return [file for file in cache.glob("index/*/*") if file.name != "lock"]


def index_bytes(cache):
    return sum(file.stat().st_size for file in index_files(cache))


def random_crops(data, **options):
    return whole(dv.Loader(data, 5, 64, True, "jpeg-s", **options))


def test_neither_index_nor_threads_change_a_batch(photos, cache):
    expected = random_crops(photos, threads=1, index=False)
    assert index_bytes(cache) == 0
    for threads in (1, 2, 7):
        assert random_crops(photos, threads=threads).equal(expected)
    assert 0 < index_bytes(cache) <= 0.05 * sum(map(os.path.getsize, photos.paths))
    assert not random_crops(photos, seed=1).equal(expected)


def test_a_changed_file_is_not_read_with_its_old_index(photos, cache):
    random_crops(photos)
    first, second = (Path(photos.paths[row]) for row in (0, 3))
    times, size = os.stat(first), first.stat().st_size
    first.write_bytes(encode(picture(320, 240, 99, 60), subsampling=0).ljust(size, b"\0"))
    os.utime(first, ns=(times.st_atime_ns, times.st_mtime_ns))
    second.write_bytes(second.read_bytes()[:-900].ljust(second.stat().st_size, b"\xff"))
    loader = dv.Loader(photos, 12, 64, skip_errors=True)
    assert luma_psnr(whole(loader)[0], pillow_crop(upright(first), 64)) > 45
    assert list(loader.failures) == [str(second)]


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2 + 3], lambda b: b[::-1], lambda b: b""]
)
@pytest.mark.parametrize("name", ["table", "records"])
def test_a_damaged_cache_is_rebuilt(photos, cache, name, damage):
    expected = random_crops(photos)
    (file,) = cache.glob(f"index/*/{name}")
    file.write_bytes(damage(file.read_bytes()))
    for _ in range(2):
        assert random_crops(photos).equal(expected)
    settled = index_bytes(cache)
    assert random_crops(photos).equal(expected) and index_bytes(cache) == settled > 0


def test_no_writable_cache_is_needed(photos, cache):
    (cache / "index").touch()
    assert random_crops(photos).equal(random_crops(photos, index=False))


def _child(loader, expected):
    torch.set_num_threads(1)
    loader.set_epoch(0)
    os._exit(int(not whole(loader).equal(expected)))


def test_forked_processes_share_a_new_cache(photos, cache):
    expected = whole(dv.Loader(photos, 3, 32, True, index=False))
    loader = dv.Loader(photos, 3, 32, True)
    running = iter(loader)
    next(running)
    children = [
        multiprocessing.get_context("fork").Process(target=_child, args=(loader, expected))
        for _ in range(3)
    ]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0] * 3 and len(list(running)) == 3
    assert index_bytes(cache) <= 0.05 * sum(map(os.path.getsize, photos.paths))


def test_random_crops_are_distributed_as_torchvisions(tmp_path):
    x, y = np.meshgrid(np.linspace(20, 235, 320), np.linspace(20, 235, 240))
    ramps = Image.fromarray(np.dstack([x, y, 0 * x + 128]).astype(np.uint8))
    data = dv.Dataset([save(tmp_path / "ramps.jpg", encode(ramps, quality=100))])
    ours = dv.to_rgb(whole(dv.Loader(data, 500, 32, True, sampler=[0] * 1500)))
    torch.manual_seed(0)
    theirs = torch.cat([as_batch(RandomResizedCrop(32)(ramps)) for _ in range(1500)]) / 255
    across = ours[:, 0, 16, 28] - ours[:, 0, 16, 3]
    assert 0.45 < (across < 0).float().mean() < 0.55
    for measure in (
        lambda p: p[:, 0].mean((1, 2)),
        lambda p: p[:, 0].std((1, 2)),
        lambda p: p[:, 1].std((1, 2)),
    ):
        assert stats.ks_2samp(measure(ours), measure(theirs)).statistic < 0.06


@pytest.mark.parametrize("side", [256, 512])
def test_the_block_crop_is_the_papers(tmp_path, side):
    path = save(tmp_path / "a.jpg", encode(picture(side, side), subsampling=2))
    tiles = whole(dv.Loader(dv.Dataset([path]), crop=dv.Crop(blocks=True)))[0]
    jpeg, (luma, chroma) = dv.read_jpeg(path), dv.dct.to_planes(tiles)
    for ours, plane, table in zip((luma, *chroma), jpeg.planes, jpeg.quant_tables, strict=True):
        edge = len(plane) // 16
        kept = torch.from_numpy(plane[edge:-edge, edge:-edge] * table.astype(float))
        assert (ours - dv.dct.subband_resize(kept, *ours.shape[:2])).abs().max() < 0.51


def test_epochs_differ_and_can_be_set_and_resumed(data):
    loader = dv.Loader(data, 10, 16, True, with_rows=True)
    first, second = whole(loader), whole(loader)
    assert not first.equal(second) and len(loader) == 10
    loader.set_epoch(1)
    running = iter(loader)
    head = [next(running)[0] for _ in range(3)]
    other = dv.Loader(data, 7, 16, True)
    other.load_state_dict(loader.state_dict())
    other.set_epoch(1)
    assert torch.cat([*head, whole(other)]).equal(second)
    assert sorted(whole(loader, 2).tolist()) == list(range(len(data)))


@given(st.integers(1, 30), st.integers(1, 5), st.integers(1, 4), st.booleans())
def test_ranks_share_an_epoch(data, count, batch_size, world, train):
    part, shares = data.subset(np.arange(count)), []
    with pytest.MonkeyPatch.context() as patch:
        for rank in range(world):
            patch.setattr(batches, "rank_and_world", lambda rank=rank: (rank, world))
            loader = dv.Loader(part, batch_size, 16, train, threads=1, with_rows=True)
            shares.append(list(loader))
            assert len(shares[-1]) == len(loader)
    merged = [
        share[step] for step in range(len(shares[0])) for share in shares if step < len(share)
    ]
    assert whole(merged)[:count].equal(whole(dv.Loader(part, 64, 16, train)))
    if train:
        assert len({len(share) for share in shares}) == 1
    else:
        assert whole(merged, 2).tolist() == list(range(count))


def test_samplers_labels_and_transforms(data):
    loader = dv.Loader(data, 4, 16, sampler=[95, 0, 95], transform=dv.to_rgb)
    pixels, labels = next(iter(loader))
    assert labels.tolist() == [2, 0, 2] and pixels.shape == (3, 3, 16, 16)
    with pytest.raises(dv.InputError, match="outside"):
        list(dv.Loader(data, sampler=[96]))


def test_any_column_can_be_the_target(photos, tmp_path):
    rows = [
        f'{photos.paths[n]},{"ab"[n % 2]},{n / 4},{n},"Cat, {n}",{("z", "x|z", "x|y")[n % 3]}'
        for n in range(6)
    ]
    manifest = save(
        tmp_path / "all.csv", "\n".join(["path,label,age,count,caption,tags", *rows]).encode()
    )

    def drawn(target):
        loader = dv.Loader(manifest, 4, 16, sampler=[5, 0], target=target)
        return next(iter(loader))[1], loader.target_names

    assert drawn("caption")[0] == ["Cat, 5", "Cat, 0"]
    assert drawn(["age", "count"])[0].tolist() == [[1.25, 5], [0, 0]]
    tags, names = drawn("tags")
    assert tags.tolist() == [[1, 1, 0], [0, 0, 1]] and names == ["x", "y", "z"]
    both, _ = drawn(["label", "caption"])
    assert both["label"].tolist() == [1, 0] and both["caption"] == ["Cat, 5", "Cat, 0"]
    with pytest.raises(dv.InputError, match="captions"):
        drawn("captions")


def test_a_target_needs_no_classes_and_keeps_the_splits(photos):
    labels, splits = ["a", "", "b"], ["train", "train", "test"]
    items = ({"path": photos.paths[n], "label": labels[n], "split": splits[n]} for n in range(3))
    ((_, paths),) = dv.Loader(items, 4, 16, True, target="path")
    assert sorted(paths) == sorted(list(photos.paths)[:2])


def test_training_never_draws_from_other_splits(data):
    split = data.with_splits(np.arange(len(data)) % 3)
    assert sorted(whole(dv.Loader(split, 8, 16, True, with_rows=True), 2)) == list(range(0, 96, 3))


STOCK_SAMPLERS = {
    "random": (RandomSampler, 32),
    "sequential": (SequentialSampler, 32),
    "subset": (lambda data: SubsetRandomSampler(range(len(data))), 32),
    "of the split": (lambda data: RandomSampler(data.split("train")), 32),
    "distributed": (lambda data: DistributedSampler(data, 1, 0), 32),
    "weighted": (lambda data: WeightedRandomSampler([1.0] * len(data), 2000), 2000),
}


@pytest.mark.parametrize("name", STOCK_SAMPLERS)
def test_no_sampler_brings_held_out_rows_into_training(data, name):
    split, (make, count) = data.with_splits(np.arange(len(data)) % 3), STOCK_SAMPLERS[name]
    loader = dv.Loader(split, 10, 16, True, sampler=make(split), with_rows=True)
    assert len(loader) == -(-count // 10)
    rows = whole(loader, 2).tolist()
    assert len(rows) == count and set(rows) == set(range(0, 96, 3))


def test_ranks_of_a_distributed_sampler_draw_different_crops(photos):
    same = photos.subset([0] * 4)
    parts = [random_crops(same, sampler=DistributedSampler(same, 2, rank)) for rank in (0, 1)]
    assert len(torch.cat(parts).unique(dim=0)) == 4


def test_every_view_is_transformed_and_loses_its_bad_files(photos):
    os.remove(photos.paths[1])
    options = {"views": [dv.View(16), dv.View(32)], "skip_errors": True, "transform": dv.to_rgb}
    ((batches, _),) = dv.Loader(photos, 12, **options)
    assert [each.shape for each in batches] == [(11, 3, 16, 16), (11, 3, 32, 32)]


def test_the_indexes_of_changed_files_do_not_pile_up(photos, cache):
    for seed in range(4):
        for path in photos.paths:
            save(Path(path), encode(picture(320, 240, seed, 100)))
        random_crops(photos)
    assert 0 < index_bytes(cache) <= 0.05 * sum(map(os.path.getsize, photos.paths))


def test_a_distributed_sampler_gives_ranks_equal_parts_of_the_training_split(data):
    split, parts = data.with_splits(np.arange(len(data)) % 3), []
    for rank in range(4):
        loader = dv.Loader(
            split, 3, 16, True, sampler=DistributedSampler(split, 4, rank), with_rows=True
        )
        parts.append(whole(loader, 2).tolist())
        assert len(parts[-1]) == 8 and whole(loader, 2).tolist() != parts[-1]
    assert sorted(np.ravel(parts)) == list(range(0, 96, 3))
    with pytest.raises(dv.InputError, match="only val and test"):
        whole(dv.Loader(split, train=True, sampler=[1, 2]))


@pytest.mark.skipif(torch.accelerator.is_available(), reason="this machine has a device 0")
def test_a_device_number_is_not_taken_for_the_cpu(data):
    with pytest.raises(dv.InputError, match="no device 0"):
        dv.Loader(data, device=0)


LEAVE_EARLY = """
import glob, os, sys, dctvision as dv
loader = dv.Loader(sys.argv[1], 2, 32, True)
list(loader)
running = iter(loader)
next(running)
for file in glob.glob(os.environ["DCTVISION_CACHE"] + "/index/*/records"):
    os.truncate(file, 0)
assert len(list(running)) == 5
left_open = iter(loader)
next(left_open)
"""


def test_a_cut_index_and_a_pass_left_open_end_in_silence(photos, cache):
    assert python("-c", LEAVE_EARLY, photos.name).stderr == "" and index_bytes(cache) > 0


def test_the_caller_owns_each_batch(data):
    loader, kept = dv.Loader(data, 4, 16), []
    for images, _ in loader:
        kept.append((images[1], images[1].clone()))
    whole(loader)
    assert all(view.equal(copy) for view, copy in kept)


def test_leaving_early_and_iterating_twice_leak_no_thread(data):
    loader, before = dv.Loader(data, 4, 16, threads=3), threading.active_count()
    for _ in loader:
        break
    assert all(first[0].equal(second[0]) for first, second in zip(loader, loader, strict=True))
    assert threading.active_count() == before


def test_memory_stays_flat(photos):
    loader, used = dv.Loader(photos, 4, 128, True, "randaugment", threads=2), []
    for epoch in range(120):
        whole(loader)
        if epoch in (19, 119):
            gc.collect()
            used.append(psutil.Process().memory_info().rss)
    assert used[1] - used[0] < 25e6


@pytest.mark.parametrize("kind", [dv.Loader, RgbLoader])
def test_bad_files_are_replaced_in_training_and_named_once(photos, kind, capfd):
    os.remove(photos.paths[1])
    Path(photos.paths[2]).write_bytes(Path(photos.paths[2]).read_bytes()[:3000])
    loader = kind(photos, 5, 32, True, threads=1, with_rows=True)
    first, rows = whole(loader), whole(loader, 2)
    assert len(rows) == 12 and not {1, 2} & set(rows.tolist())
    assert capfd.readouterr().err.count("Skipping") == 2
    assert first.equal(whole(kind(photos, 5, 32, True, threads=2)))
    with pytest.raises(dv.ImageError, match=r"01\.jpg"):
        whole(kind(photos, 5, 32))
    assert len(whole(kind(photos, 5, 32, skip_errors=True))) == 10


def test_training_stops_when_too_many_files_fail(photos):
    for row in range(6):
        os.remove(photos.paths[row])
    with pytest.raises(dv.InputError, match="over 1%"):
        whole(dv.Loader(photos, 4, 16, True))


def test_a_named_pipe_does_not_hang(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(dv.ImageError, match="regular"):
        whole(dv.Loader(dv.Dataset(tmp_path)))


def test_the_rgb_pipelines_frame_pictures_as_ours_does(photos):
    ours = pixels_of(whole(dv.Loader(photos, 12, 64))[0])
    assert psnr(whole(RgbLoader(photos, 12, 64, threads=0))[0].permute(1, 2, 0), ours) > 30
    assert psnr(pixels_of(whole(RgbLoader(photos, 12, 64, threads=0, encode=True))[0]), ours) > 42
