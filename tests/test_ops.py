"""Every operation against a computation on pixels. Run with -s to see how close each is."""

import io

import numpy as np
import pytest
import torch
from helpers import LUMA, as_batch, block_dct, encode, picture, pixels_of, psnr, ycc_of
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from scipy import ndimage

import dctvision as dv
from dctvision.transforms.ops.registry import OPERATIONS

TILES = dv.from_rgb(as_batch(picture(224, 224)))[0]
RGB = pixels_of(TILES)
YCC, GREY = ycc_of(RGB), (RGB @ LUMA)[..., None]
IMAGE = Image.fromarray(RGB.round().astype(np.uint8))
DC = [8 * YCC[..., c].reshape(224 // n, n, -1, n).mean((1, 3)) for c, n in enumerate((8, 16, 16))]


def apply(name, amount=None, tiles=TILES):
    return pixels_of(OPERATIONS[name](tiles, amount))


def with_dc(luma=DC[0], cb=DC[1], cr=DC[2]):
    """The picture with each block's mean moved."""
    moves = [
        np.kron(new - old, np.ones((224 // len(old),) * 2)) / 8
        for new, old in zip((luma, cb, cr), DC, strict=True)
    ]
    return YCC + np.dstack(moves)


def stretch(dc, among):
    return -1024 + 2040 * (dc - np.min(among)) / np.ptp(among)


def equalized():
    dc = DC[0].round()
    at_most = (dc[..., None] >= dc.ravel()).sum(-1)
    return -1024 + 2039 * (at_most - at_most.min()) / (dc.size - at_most.min())


def shifted(rows, cols):
    return ndimage.shift(YCC, (rows, cols, 0), order=0)


def solarized(threshold):
    above = DC[0].round() > threshold
    masks = [np.kron(above, np.ones((8, 8))), *[np.kron(above[::2, ::2], np.ones((16, 16)))] * 2]
    return YCC * (1 - 2 * np.dstack(masks))


def cut_out():
    result = YCC.copy()
    result[96:160, 80:144] = 0
    return result


def filtered(gains):
    from scipy.fft import idctn

    blocks = idctn(block_dct(YCC[..., 0], 8) * np.outer(gains, gains), axes=(-2, -1), norm="ortho")
    return np.dstack([blocks.swapaxes(1, 2).reshape(224, 224), YCC[..., 1:]])


MEANS = YCC - with_dc(0, 0, 0)
DISTANCES = np.array([0.5, 1.5, 2.5, 3.5, 3.5, 2.5, 1.5, 0.5])
COS, SIN = np.cos(np.radians(40)), np.sin(np.radians(40))
EXACT = {
    "exact-brightness": (0.3, ycc_of(1.3 * RGB)),
    "exact-contrast": (-0.4, ycc_of(GREY.mean() + 0.6 * (RGB - GREY.mean()))),
    "saturation": (0.5, ycc_of(GREY + 1.5 * (RGB - GREY))),
    "grayscale": (None, ycc_of(GREY.repeat(3, 2))),
    "hue": (40, YCC @ np.array([[1, 0, 0], [0, COS, SIN], [0, -SIN, COS]])),
    "invert": (None, ycc_of(256 - RGB)),
    "chroma-drop": (-1, YCC * [1, 0, 1]),
    "hflip": (None, YCC[:, ::-1]),
    "vflip": (None, YCC[::-1]),
    "rotate90": (1, np.rot90(YCC)),
    "translate-x": (1 / 7, shifted(0, 32)),
    "translate-y": (-1 / 7, shifted(-32, 0)),
    "cutout": (2, cut_out()),
    "brightness": (0.27, with_dc(DC[0] + 0.27 * np.abs(DC[0]).mean())),
    "contrast": (0.27, with_dc(1.27 * DC[0])),
    "color": (-0.27, with_dc(DC[0], 0.73 * DC[1], 0.73 * DC[2])),
    "autocontrast": (None, with_dc(stretch(DC[0], DC[0]))),
    "autosaturation": (None, with_dc(DC[0], *stretch(np.array(DC[1:]), DC[1:]))),
    "equalize": (None, with_dc(equalized())),
    "posterize": (5, with_dc(*(-1024 + np.round((d.round() + 1024) / 32) * 2040 / 64 for d in DC))),
    "solarize": (50, solarized(50)),
    "solarize-add": (264, with_dc(DC[0] + 264 * (DC[0].round() < 0))),
    "freq-enhance": (0.5, MEANS + 1.5 * (YCC - MEANS)),
    "sharpness": (0.27, filtered(1 + 2 * 0.27 * np.arange(8) / 7)),
    "midfreq": (-0.27, filtered(np.exp(-(DISTANCES**2) / (2 * (4 - 2.2 * 0.27) ** 2)))),
}


def sheared(x, y):
    x, y = np.tan(np.radians([x, y]))
    return IMAGE.transform(
        IMAGE.size, Image.AFFINE, (1, x, -112 * x, y, 1, -112 * y), Image.BILINEAR
    )


def sharpened(amount):
    """Pillow's `Sharpness` in floats. In uint8 its rounding is as large as its effect."""
    smoothing = np.reshape(ImageFilter.SMOOTH.filterargs[3], (3, 3, 1)) / 13
    return RGB + amount * (RGB - ndimage.convolve(RGB, smoothing))


# Name, amount, the operation on pixels, the least PSNR, and how strong ours is beside that one.
APPROXIMATE = [
    ("rotate", 9, IMAGE.rotate(9, Image.BILINEAR), 45, 1),
    ("rotate", -130, IMAGE.rotate(-130, Image.BILINEAR), 45, 1),
    ("shear-x", 15, sheared(15, 0), 45, 1),
    ("shear-y", 15, sheared(0, 15), 45, 1),
    ("blur", 2, ndimage.gaussian_filter(RGB, (2, 2, 0), mode="nearest"), 45, 1),
    ("jpeg-quality", 30, Image.open(io.BytesIO(encode(IMAGE, quality=30))), 38, 1),
    ("dft-rotate", 25, IMAGE.rotate(25, Image.BILINEAR), 21, 1),
    ("dft-shear-x", 25, sheared(25, 0), 21, 1),
    ("dft-shear-y", 25, sheared(0, 25), 21, 1),
    ("contrast", 0.27, ImageEnhance.Contrast(IMAGE).enhance(1.27), 35, 0.9),
    ("color", 0.27, ImageEnhance.Color(IMAGE).enhance(1.27), 43, 0.8),
    ("autocontrast", None, ImageOps.autocontrast(IMAGE), 18, 1),
    ("equalize", None, ImageOps.equalize(IMAGE), 18, 1),
    # The paper's formulas for these two go Pillow's way, but not as far, or much further.
    ("brightness", 0.27, ImageEnhance.Brightness(IMAGE).enhance(1.27), 18, 0.15),
    ("sharpness", 0.27, sharpened(0.27), 45, 5),
]


def test_every_operation_is_tested_by_value():
    assert set(OPERATIONS) == {*EXACT, *(case[0] for case in APPROXIMATE)}


@pytest.mark.parametrize("name", EXACT)
def test_equal_to_rounding(name):
    amount, expected = EXACT[name]
    error = ycc_of(apply(name, amount)) - expected
    for plane, side in enumerate((8, 16, 16)):  # No coefficient is off by more than rounding.
        assert np.abs(block_dct(error[..., plane], side)).max() * 8 / side < 0.51
    assert np.abs(expected - YCC).max() > 1.6


@pytest.mark.parametrize(
    ("name", "amount", "expected", "least", "strength"),
    APPROXIMATE,
    ids=lambda v: v if isinstance(v, str) else "",
)
def test_approximations(name, amount, expected, least, strength):
    """PSNR alone would pass a mild operation that did nothing, so the two changes are compared."""
    inside = np.s_[48:-48, 48:-48]
    ours, theirs = apply(name, amount).clip(0, 255)[inside], np.asarray(expected, float)[inside]
    our_change, their_change = (ours - RGB[inside]).ravel(), (theirs - RGB[inside]).ravel()
    ratio = np.linalg.norm(our_change) / np.linalg.norm(their_change)
    cosine = our_change @ their_change / (ratio * their_change @ their_change)
    print(
        f"{name} {amount}: {psnr(ours, theirs):.1f} dB, untouched {psnr(RGB[inside], theirs):.1f},"
        f" direction {cosine:.2f}, strength {ratio:.2f}"
    )
    assert psnr(ours, theirs) > least
    assert cosine > 0.6 and ratio == pytest.approx(strength, rel=0.15)


@pytest.mark.parametrize("name", OPERATIONS)
def test_batches_loaders_and_single_images_agree(name, data):
    operation = OPERATIONS[name]
    amount = float(np.mean(operation.at_magnitude(0.6))) if operation.at_magnitude else 0
    plain = next(iter(dv.Loader(data, 3, (32, 48))))[0]
    before = plain.clone()
    together = operation(plain, amount)
    assert plain.equal(before) and together[2].equal(operation(plain[2], amount))
    if name != "cutout":
        assert together.equal(
            next(iter(dv.Loader(data, 3, (32, 48), augment=f"{name}:{amount}")))[0]
        )


def test_the_papers_bugs_are_mended():
    flat = torch.zeros_like(TILES)
    flat[..., 0, 0] = 200
    for operation in (dv.ops.autocontrast, dv.ops.equalize, dv.ops.autosaturation):
        assert operation(flat).equal(flat)
    assert dv.ops.midfreq(TILES, 0).equal(TILES)
    assert (dv.ops.midfreq(TILES, 1e-4) - dv.ops.midfreq(TILES, -1e-4)).abs().max() <= 1
    right, left = dv.ops.translate_x(TILES, 0.134), dv.ops.translate_x(dv.ops.hflip(TILES), -0.134)
    assert right.equal(dv.ops.hflip(left))


def test_randaugment_never_mixes_grey_with_colour_operations(data):
    policy = dv.Policy(["grayscale", "autosaturation", "invert"], draws=2)
    plain = next(iter(dv.Loader(data, 1, 32)))[0]
    drawn = next(iter(dv.Loader(data, 300, 32, augment=policy, sampler=[0] * 300)))[0]
    grey, colorful, invert = dv.ops.grayscale, dv.ops.autosaturation, dv.ops.invert
    pairs = [
        (grey, invert),
        (colorful, colorful),
        (colorful, invert),
        (invert, colorful),
        (invert, invert),
    ]
    allowed = {second(first(plain)).numpy().tobytes() for first, second in pairs}
    assert {image.numpy().tobytes() for image in drawn} == allowed


def test_mixup_and_cutmix_match_their_labels():
    values = torch.tensor([0, 400, 800], dtype=torch.int16)
    tiles = values.view(3, 1, 1, 1, 1, 1).expand(3, 5, 7, 6, 8, 8)
    for mix in (dv.mixup, dv.cutmix):
        mixed, labels = mix(tiles, torch.arange(3), 3, 4.0, np.random.default_rng(1))
        assert 0 < labels[0, 0] < 1
        torch.testing.assert_close(mixed.float().flatten(1).mean(1), labels @ values.float())


@pytest.mark.parametrize("policy", ["blurr", "blur:x", "blur:1@2", "blur:99"])
def test_bad_policies_are_refused_at_once(policy, data):
    with pytest.raises(dv.InputError, match="blur"):
        dv.Loader(data, augment=policy)
