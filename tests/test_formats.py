"""Crops against Pillow's, for every kind of file."""

import io

import cv2
import numpy as np
import pillow_heif
import pytest
from helpers import encode, luma_psnr, picture, pillow_crop, pixels_of, psnr, real_data, upright
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import dctvision as dv

SHARE = st.floats(0, 1)


@given(
    st.integers(1, 8),
    st.integers(0, 2),
    SHARE,
    SHARE,
    SHARE,
    SHARE,
    st.sampled_from([16, 48, (32, 80), 160]),
)
def test_any_box_in_any_orientation_matches_pillow(orientation, subsampling, x, y, w, h, size):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encode(picture(203, 141), exif=exif, subsampling=subsampling)
    image = upright(content)
    w, h = 2 + w * (image.width - 2), 2 + h * (image.height - 2)
    box = (x * (image.width - w), y * (image.height - h), w, h)
    tiles, reference = dv.load_image(content, size, box), pillow_crop(image, size, box)
    assert luma_psnr(tiles, reference) > 45
    assert psnr(pixels_of(tiles), reference) > 34


@pytest.mark.parametrize("name", ["photos", "camera"])
def test_real_photos_match_pillow(name):
    data, rng, centred, anywhere = dv.Dataset(real_data(name)), np.random.default_rng(0), [], []
    for (tiles, _), path in zip(dv.Loader(data, 1), data.paths, strict=True):
        image = upright(path)
        centred.append(luma_psnr(tiles[0], pillow_crop(image, 224)))
        sides = rng.uniform(0.05, 1, 2) * image.size
        corner = rng.choice([0, 1, rng.random()], 2) * (image.size - sides)
        box = (*corner, *sides)
        anywhere.append(luma_psnr(dv.load_image(path, 224, box), pillow_crop(image, 224, box)))
    for each in (centred, anywhere):
        print(f"{name}: median {np.median(each):.1f} dB, least {min(each):.1f} dB")
        assert np.median(each) >= 45 and min(each) >= 30


def test_every_real_file_that_pillow_opens_matches_it():
    opened = 0
    for path in dv.Dataset([real_data("formats")]).paths:
        try:
            image = upright(path)
        except OSError:
            with pytest.raises(dv.ImageError, match=path.rpartition("/")[2]):
                dv.load_image(path)
            continue
        box = (0, 0, *image.size)
        tiles, reference = dv.load_image(path, 128, box), pillow_crop(image, 128, box)
        assert luma_psnr(tiles, reference) > 30, path
        assert psnr(pixels_of(tiles).clip(0, 255), reference) > 22, path
        opened += 1
    assert opened > 150


@pytest.mark.parametrize(
    ("format", "mode"),
    [
        *((f, "RGB") for f in ("PNG", "WEBP", "BMP", "TIFF")),
        ("GIF", "P"),
        ("PNG", "P"),
        ("PNG", "1"),
        ("JPEG", "CMYK"),
        ("TIFF", "CMYK"),
    ],
)
def test_other_formats_match_pillow(format, mode):
    content = encode(picture().convert(mode), format)
    assert luma_psnr(dv.load_image(content, 64), pillow_crop(upright(content), 64)) > 38


def test_transparency_is_white():
    palette = Image.new("P", (20, 20), 0)
    files = [encode(Image.new(mode, (20, 20)), "PNG") for mode in ("RGBA", "LA")]
    for content in [*files, encode(palette, "GIF", transparency=0)]:
        assert dv.to_rgb(dv.load_image(content, 16)).min() > 0.99


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled_not_clipped(format):
    content = encode(Image.fromarray(np.full((20, 20), 100 * 257, np.uint16)), format)
    np.testing.assert_allclose(pixels_of(dv.load_image(content, 16)), 100, atol=0.5)


def test_a_box_outside_the_picture_is_refused():
    with pytest.raises(dv.InputError, match="96x80"):
        dv.load_image(encode(picture()), 32, (50, 0, 50, 50))


@pytest.mark.parametrize("quality", [60, 100])
@pytest.mark.parametrize("size", [32, 160])
def test_passing_over_detail_changes_nothing(quality, size, monkeypatch):
    """A progressive file holds the same coefficients, and all of them are decoded."""
    monkeypatch.setattr("PIL.ImageFile.MAXBLOCK", 1 << 23)
    noise = np.random.default_rng(0).integers(-25, 25, (640, 720, 3))
    image = Image.fromarray((np.asarray(picture(720, 640)) + noise).astype(np.uint8))
    options = {"quality": quality, "subsampling": 0, "restart_marker_rows": 3}
    files = [encode(image, progressive=progressive, **options) for progressive in (False, True)]
    assert dv.load_image(files[0], size).equal(dv.load_image(files[1], size))


@pytest.mark.parametrize(("format", "dtype"), [("PNG", np.uint16), ("TIFF", np.float32)])
def test_levels_spread_deep_samples_over_the_greys(format, dtype):
    samples = np.repeat([[51_000, 51_300, 51_400, 51_555, 60_000]], 5, 0).astype(dtype)
    content, crop = (
        encode(Image.fromarray(samples), format),
        dv.Crop(center=1, levels=(51_300, 51_555)),
    )
    assert dv.load_image(content, 5, crop=crop, output="rgb")[1, 2].tolist() == [
        0,
        0,
        100,
        255,
        255,
    ]
    assert dv.decode([content], 5, crop=crop, output="rgb")[0, 1, 2].tolist() == [
        0,
        0,
        100,
        255,
        255,
    ]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [3, 4])
def test_sixteen_bit_colour_keeps_its_low_byte(suffix, channels):
    samples = np.random.default_rng(0).integers(200, 456, (8, 8, channels), np.uint16)
    samples[..., 3:] = 65535
    content, crop = cv2.imencode(suffix, samples)[1].tobytes(), dv.Crop(center=1, levels=(200, 455))
    ours = dv.load_image(content, 8, crop=crop, output="rgb").permute(1, 2, 0)
    np.testing.assert_array_equal(ours, samples[..., 2::-1] - 200)


@pytest.mark.parametrize("orientation", [1, 6])
def test_heic_photos_load_upright(orientation):
    exif, stored, file = Image.Exif(), picture(128, 96), io.BytesIO()
    exif[0x0112] = orientation
    pillow_heif.from_pillow(stored).save(file, quality=95, exif=exif.tobytes())
    expected = stored.rotate(-90, expand=True) if orientation == 6 else stored
    assert luma_psnr(dv.load_image(file.getvalue(), 64), pillow_crop(expected, 64)) > 38
    with pytest.raises(dv.ImageError, match="cannot be decoded"):
        dv.load_image(file.getvalue()[:-900])
