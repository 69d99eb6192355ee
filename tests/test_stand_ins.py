"""Large photos: cheap from the second epoch on, close to Pillow, and the same from any cache."""

import io
import os

import numpy as np
import pillow_heif
import pytest
import torch
from helpers import LUMA, encode, picture, psnr, real_data, save, upright
from PIL import Image, ImageDraw

import dctvision as dv
from dctvision.jpeg import fallback
from dctvision.loading import stand_ins, worker
from dctvision.loading.batches import sample_keys
from dctvision.transforms.plan import Planner
from dctvision.transforms.rgb import render_picture

LARGE_CROPS = dv.Crop(area=(0.5, 1))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder, exif, heic = tmp_path_factory.mktemp("large"), Image.Exif(), io.BytesIO()
    grain = np.random.default_rng(0).integers(-9, 9, (1500, 2000, 1))
    image = Image.fromarray((np.asarray(picture(2000, 1500, contrast=80)) + grain).astype(np.uint8))
    exif[0x0112] = 6
    save(folder / "a.jpg", encode(image, quality=95, exif=exif))
    save(folder / "b.png", encode(image, "PNG", compress_level=1))
    pillow_heif.from_pillow(image).save(heic, quality=60, enc_params={"preset": "ultrafast"})
    save(folder / "c.heic", heic.getvalue())
    return dv.Dataset(folder)


def crops(data, count=1, size=64, **options):
    draws = list(range(len(data))) * count
    ((batch, _),) = dv.Loader(data, len(draws), size, True, sampler=draws, output="rgb", **options)
    return batch


def closeness(data, batch, view):
    planner, images = Planner([view], True, "rgb"), [upright(path) for path in data.paths]
    for position, ours in enumerate(batch):
        image = images[position % len(images)]
        (plan,) = planner(sample_keys(np.array(position), 0, 0), *image.size)
        theirs = np.asarray(render_picture(image, plan, []))
        yield psnr(ours.permute(1, 2, 0).numpy() @ LUMA, theirs @ LUMA)


def cached_share(cache, data):
    files = [*cache.glob("standins/*/*"), *cache.glob("index/*/*")]
    return sum(map(os.path.getsize, files)) / sum(map(os.path.getsize, data.paths))


def test_a_second_epoch_decodes_no_large_photo(large, cache, monkeypatch):
    first = crops(large, 3, crop=LARGE_CROPS)
    assert min(closeness(large, first, dv.View(64, LARGE_CROPS))) >= 40
    assert len(list(cache.glob("standins/*/*"))) == 3 and cached_share(cache, large) <= 0.15
    monkeypatch.setattr(stand_ins, "open_any", None)
    monkeypatch.setattr(worker.Worker, "_fill_from_original", None)
    assert crops(large, 3, crop=LARGE_CROPS).equal(first)


def test_the_cache_changes_no_batch(large, cache, monkeypatch):
    data = large.subset([0, 1])
    first = crops(data)
    cut, changed = sorted(cache.glob("standins/*/*"))
    cut.write_bytes(cut.read_bytes()[:5000])
    changed.write_bytes(changed.read_bytes().replace(b"\x12", b"\x13"))
    monkeypatch.setenv("DCTVISION_CACHE_GB", "0")
    assert crops(data).equal(first)


def test_a_view_that_needs_more_detail_comes_from_the_photo(large, cache):
    data, close = large.subset([0]), dv.View(96, dv.Crop(area=(0.001, 0.002)))
    wide = dv.View(64, LARGE_CROPS)

    def load(views, **options):
        return next(iter(dv.Loader(data, 1, train=True, views=views, **options)))[0]

    assert load([close, wide])[0].equal(load([close], index=False)[0])
    assert load([wide, close])[0].equal(load([wide])[0])
    assert not load([wide])[0].equal(load([wide], index=False)[0])


@pytest.mark.parametrize("output", ["rgb", "tiles"])
def test_a_page_of_print_stays_sharp(tmp_path, cache, output):
    page, rng = Image.new("RGB", (1800, 1800), "white"), np.random.default_rng(0)
    for top in range(0, 1800, 54):
        line = "".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz   "), 90))
        ImageDraw.Draw(page).text((10, top), line, "black", font_size=42)
    data = dv.Dataset([save(tmp_path / "page.jpg", encode(page))])
    ((batch, _),) = dv.Loader(data, 8, 224, True, sampler=[0] * 8, output=output)
    assert (
        min(closeness(data, batch if output == "rgb" else 255 * dv.to_rgb(batch), dv.View())) >= 40
    )


def test_a_busy_picture_keeps_within_its_share_of_the_cache(tmp_path, cache):
    noise = np.random.default_rng(0).integers(0, 256, (400, 500, 3), np.uint8)
    image = Image.fromarray(noise).resize((2000, 1600), Image.BICUBIC)
    data = dv.Dataset([save(tmp_path / "busy.jpg", encode(image, quality=92))])
    assert min(closeness(data, crops(data, 4), dv.View(64))) >= 40
    assert 0 < cached_share(cache, data) <= 0.15


def test_each_choice_of_levels_has_its_own_stand_in(tmp_path, cache):
    samples = np.asarray(picture(1600, 1300).convert("L"), np.uint16) + 1000
    data = dv.Dataset([save(tmp_path / "deep.tif", encode(Image.fromarray(samples), "TIFF"))])
    plain, darker = (crops(data, crop=dv.Crop(levels=(1000, top))) for top in (1255, 1510))
    assert len(list(cache.glob("standins/*/*"))) == 2 and psnr(plain / 2, darker) > 40


def test_a_single_pass_draws_from_the_photo_itself(large, cache, monkeypatch):
    monkeypatch.setattr(stand_ins, "make_stand_in", None)
    data = large.subset([0, 1])
    ((batch, _),) = dv.Loader(data, 2, 64, index=False)
    assert batch.equal(dv.decode(list(data.paths), 64))
    assert batch.equal(torch.stack([dv.load_image(path, 64) for path in data.paths]))
    assert batch[:1].equal(next(iter(dv.Loader(data.subset([0]), 1, 64)))[0])


def test_a_close_crop_decodes_a_new_photo_once(large, cache, monkeypatch):
    data, close, decoded = large.subset([1]), dv.Crop(area=(0.001, 0.002)), []
    decode = fallback.decode_with_pillow
    monkeypatch.setattr(fallback, "decode_with_pillow", lambda *a: decoded.append(1) or decode(*a))
    first = crops(data, crop=close)
    assert len(decoded) == 1 and crops(data, crop=close).equal(first)


def test_real_camera_files_stay_close_to_pillow(cache):
    data = dv.Dataset(real_data("camera"))
    found = list(closeness(data, crops(data, 12, 224), dv.View()))
    print(
        f"median {np.median(found):.1f} dB, least {min(found):.1f}; {cached_share(cache, data):.1%}"
    )
    assert min(found) >= 40 and cached_share(cache, data) <= 0.15
