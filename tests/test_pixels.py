"""Pixels, views and `decode`, against Pillow as a second renderer of the same plans."""

import io

import numpy as np
import pytest
import torch
from helpers import LUMA, as_batch, encode, picture, pillow_crop, psnr, real_data, save, upright
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy import ndimage
from torch.utils.data import DataLoader

import dctvision as dv
from dctvision.loading.batches import sample_keys
from dctvision.loading.rgb_loader import RgbLoader
from dctvision.transforms.ops.registry import OPERATIONS
from dctvision.transforms.plan import Planner
from dctvision.transforms.rgb import render_picture

SHARE, SIDE = st.floats(0, 1), st.integers(1, 150)
FILE = encode(picture(203, 141, contrast=90), subsampling=0)


def as_array(pixels):
    return pixels.permute(1, 2, 0).numpy()


def plans_of(views, size, position=0):
    planner = Planner(views, True, "rgb")
    return planner(sample_keys(np.array(position), 0, 0), *size), planner.operations


@pytest.fixture
def photos(tmp_path):
    for n in range(8):
        image = picture(320, 240, n, 90).convert("L" if n == 6 else "RGB")
        options = {"subsampling": n % 3, "progressive": n == 5, "restart_marker_rows": n % 2}
        save(tmp_path / f"{n}.jpg", encode(image, "PNG") if n == 7 else encode(image, **options))
    return dv.Dataset(tmp_path)


@given(st.integers(1, 8), st.integers(0, 2), SHARE, SHARE, SHARE, SHARE, SIDE, SIDE)
def test_any_box_at_any_size_matches_pillow(orientation, subsampling, x, y, w, h, rows, cols):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encode(picture(203, 141), exif=exif, subsampling=subsampling)
    image = upright(content)
    w, h = 2 + w * (image.width - 2), 2 + h * (image.height - 2)
    box = (x * (image.width - w), y * (image.height - h), w, h)
    ours = dv.load_image(content, (rows, cols), box, output="rgb")
    assert ours.dtype == torch.uint8
    assert psnr(as_array(ours), pillow_crop(image, (rows, cols), box)) > 42


def test_real_photos_match_pillow_in_colour():
    data, found = dv.Dataset(real_data("photos"), "none").subset(np.arange(0, 400, 2)), []
    for position, (batch, _, rows) in enumerate(
        dv.Loader(data, 1, train=True, output="rgb", with_rows=True)
    ):
        image = upright(data.paths[int(rows)])
        (plan,), _ = plans_of([dv.View()], image.size, position)
        found.append(psnr(as_array(batch[0]), render_picture(image, plan, [])))
    print(f"median {np.median(found):.1f} dB, least {min(found):.1f} dB")
    assert np.median(found) >= 46 and min(found) >= 33


def test_chroma_keeps_its_full_resolution():
    stripes = np.where(np.arange(64)[None, :, None] % 2, [200, 90, 90], [56, 150, 156])
    image = Image.fromarray(stripes.repeat(64, 0).astype(np.uint8))
    content = encode(image, quality=100, subsampling=0)
    assert psnr(as_array(dv.load_image(content, 64, (0, 0, 64, 64), output="rgb")), image) > 45


def _as_jpeg(image):
    return upright(encode(image, quality=20, subsampling=0))


def _blurred(image):
    return ndimage.gaussian_filter(np.asarray(image, float), (2, 2, 0), mode="nearest", truncate=3)


WARPS = [name for name in OPERATIONS if "rotate" in name or "shear" in name]
EXACT = "autocontrast equalize invert posterize solarize solarize-add hflip vflip cutout".split()
OWN_REFERENCES = {"jpeg-quality": ("jpeg-quality:20", _as_jpeg), "blur": ("blur:2", _blurred)}


@pytest.mark.parametrize("size", [(64, 64), (45, 83)])
@pytest.mark.parametrize("name", OPERATIONS)
def test_every_operation_equals_its_counterpart(name, size):
    step, reference = OWN_REFERENCES.get(name, ("hue:40" if name == "hue" else name, None))
    content = encode(picture(*size[::-1], contrast=60), quality=100, subsampling=0)
    whole = dv.Crop((1, 1), (1, 1), flip=0, stretch=True)
    view = dv.View(size, whole, dv.Policy([step], magnitude=5))
    plain = Image.fromarray(
        as_array(dv.load_image(content, size, (0, 0, *size[::-1]), output="rgb"))
    )
    for position, ours in enumerate(
        dv.decode([content] * 3, views=[view], train=True, output="rgb", seed=0)[0]
    ):
        (plan,), operations = plans_of([view], plain.size, position)
        theirs = reference(plain) if reference else render_picture(plain, plan, operations)
        closeness = psnr(as_array(ours), theirs)
        if name in EXACT or "translate" in name:
            np.testing.assert_array_equal(as_array(ours), theirs)
        elif name in WARPS:  # Pillow takes the nearest pixel, and we interpolate.
            assert closeness > max(31, psnr(plain, theirs) + 10)
        else:
            assert closeness > max(35 if name == "autosaturation" else 42, psnr(plain, theirs) + 3)


@pytest.mark.parametrize("output", ["tiles", "rgb"])
def test_each_view_equals_its_box_alone(photos, output):
    large = dv.View(96, dv.Crop(area=(0.4, 1), flip=0))
    views = [
        dv.View(32, dv.Crop(area=(0.05, 0.4), flip=0)),
        large,
        large,
        dv.View((16, 48), dv.Crop(flip=0)),
    ]
    for order in (views, views[::-1], views):  # The index is cold at first.
        loader = dv.Loader(photos, 8, train=True, views=order, output=output, with_rows=True)
        ((batches, _, rows),) = loader
        assert not batches[1].equal(batches[2])
        for slot, row in enumerate(rows.tolist()):
            for view, batch, plan in zip(
                order, batches, plans_of(order, (320, 240), slot)[0], strict=True
            ):
                alone = dv.load_image(
                    photos.paths[row], view.size, tuple(plan["box"]), output=output
                )
                assert batch[slot].equal(alone)


def test_views_have_their_own_policies():
    views = [dv.View(32, augment=["grayscale"]), dv.View(32), dv.View(32, augment=["invert"])]
    grey, plain, inverted = dv.decode([FILE], views=views, output="rgb")
    assert inverted.equal(255 - plain) and not plain[0, 0].equal(plain[0, 1])
    np.testing.assert_allclose(as_array(grey[0])[..., 2], as_array(plain[0]) @ LUMA, atol=0.51)
    with pytest.raises(dv.InputError, match="own size"):
        dv.decode([FILE], 32, views=views)


def test_joined_steps_run_together_or_not_at_all():
    plain = dv.decode([FILE], 8, output="rgb")[0]
    batch = dv.decode([FILE] * 400, 8, output="rgb", augment=["invert & hflip@0.8"], seed=1)
    both, neither = ((batch == each).flatten(1).all(1) for each in (255 - plain.flip(-1), plain))
    assert (both | neither).all() and 0.73 < both.float().mean() < 0.87


def test_the_pillow_loader_draws_the_same_crops(photos):
    options = {"train": True, "augment": "light", "seed": 3}
    ((ours, _),) = dv.Loader(photos, 8, 50, output="rgb", **options)
    ((theirs, _),) = RgbLoader(photos, 8, 50, threads=0, **options)
    assert psnr(ours, theirs) > 42


@pytest.mark.parametrize("tall", [False, True])
def test_stretching_and_padding_show_the_whole_picture(tall):
    image = picture(*((40, 160) if tall else (160, 40)))
    content = encode(image, quality=100, subsampling=0)
    padded = ImageOps.pad(image, (64, 64), Image.BILINEAR, (128, 128, 128))
    for fit, expected in (("pad", padded), ("stretch", image.resize((64, 64), Image.BILINEAR))):
        crop = dv.Crop((1, 1), (1, 1), 0, 1, **{fit: True})
        for train in (False, True):
            ours = dv.decode([content], 64, crop=crop, train=train, output="rgb")
            assert psnr(ours, as_batch(expected)) > 45
        assert psnr(255 * dv.to_rgb(dv.decode([content], 64, crop=crop)), as_batch(expected)) > 36
        (plan,), _ = plans_of([dv.View(64, crop)], image.size)
        assert psnr(render_picture(image, plan, []), expected) > 45


@pytest.mark.parametrize("output", ["tiles", "rgb"])
def test_decode_gives_the_loaders_batch(photos, output):
    options = {"train": True, "augment": "randaugment", "seed": 5, "output": output}
    ((expected, _),) = dv.Loader(photos, 8, 48, sampler=range(8), **options)
    files = [photos.source.read(row) for row in range(8)]
    mixed = [bytearray(files[0]), np.frombuffer(files[1], np.uint8), photos.paths[2], *files[3:]]
    for images, threads in ((files, 1), (mixed, 3), (iter(files), 20)):
        assert dv.decode(images, 48, threads=threads, **options).equal(expected)
    assert dv.decode([], 48, output=output).shape == (0, *expected.shape[1:])


def test_decode_draws_afresh_in_each_worker_and_call():
    dv.decode([FILE] * 2, 16, threads=2)  # Its threads do not survive the fork.
    crops = DataLoader(
        [FILE] * 8,
        2,
        num_workers=2,
        collate_fn=lambda files: dv.decode(files, 16, train=True, threads=2),
    )
    assert len({image.numpy().tobytes() for batch in crops for image in batch}) == 8


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (FILE[:900], "cut short"),
        (b"", "empty"),
        (b"text", "not an image"),
        (io.BytesIO(), "BytesIO"),
    ],
    ids=range(4),
)
def test_decode_names_the_image_that_fails(bad, message):
    with pytest.raises(dv.InputError, match=f"image 2 .*{message}"):
        dv.decode([FILE, FILE, bad], 16, threads=2)
