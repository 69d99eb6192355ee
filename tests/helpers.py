"""Pictures, files and reference computations that owe nothing to the code under test."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter, ImageOps
from scipy.fft import dctn, idctn

VIT_TI = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
TINY = {"model": "test_vit", "pretrained": False, "size": 32, "device": "cpu"}
QUICK = TINY | {"layout": "class/context", "bias": "minimum", "epochs": 3, "batch_size": 16}
LUMA = np.array([0.299, 0.587, 0.114])
_TO_YCC = np.array([LUMA, [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])


def real_data(name):
    root = os.environ.get("DCTVISION_TEST_DATA")
    if not root or not Path(root, name).exists():
        pytest.skip(f"DCTVISION_TEST_DATA has no folder {name}")
    return Path(root, name)


def picture(width=96, height=80, seed=0, contrast=40):
    """Detail at every scale, smooth colour, and no clipping."""
    rng = np.random.default_rng(seed)

    def noise(scale):
        coarse = rng.normal(size=(height // scale + 2, width // scale + 2)).astype(np.float32)
        return np.asarray(Image.fromarray(coarse).resize((width, height), Image.BICUBIC))

    luma = noise(24) + noise(8) / 2 + noise(3) / 4
    pixels = 128 + contrast * np.tanh(luma[..., None] + np.dstack([noise(24) for _ in "rgb"]) / 2)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def encode(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **({"quality": 90} if format == "JPEG" else {}) | options)
    return file.getvalue()


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else encode(content))
    return path


def upright(source):
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    return ImageOps.exif_transpose(Image.open(file)).convert("RGB")


def pillow_crop(image, size, box=None):
    if box is None:
        side = 0.875 * min(image.size)
        box = ((image.width - side) / 2, (image.height - side) / 2, side, side)
    left, top, w, h = box
    size = (size, size) if isinstance(size, int) else size[::-1]
    return np.asarray(image.resize(size, Image.BILINEAR, (left, top, left + w, top + h)), float)


def pixels_of(tiles):
    """One image's tiles as float (height, width, 3) RGB from 0 to 255, unclipped, by SciPy."""
    tiles = np.asarray(tiles, float)
    rows, cols = tiles.shape[:2]
    luma = idctn(tiles[:, :, :4], axes=(-2, -1), norm="ortho").reshape(rows, cols, 2, 2, 8, 8)
    planes = [luma.transpose(0, 2, 4, 1, 3, 5).reshape(16 * rows, 16 * cols)]
    for c in (4, 5):
        chroma = 2 * idctn(tiles[:, :, c], s=(16, 16), axes=(-2, -1), norm="ortho")
        planes.append(chroma.transpose(0, 2, 1, 3).reshape(16 * rows, 16 * cols))
    return np.dstack(planes) @ np.linalg.inv(_TO_YCC).T + 128


def ycc_of(pixels):
    return (np.asarray(pixels, float) - 128) @ _TO_YCC.T


def block_dct(plane, side):
    height, width = plane.shape
    blocks = plane.reshape(height // side, side, width // side, side).swapaxes(1, 2)
    return dctn(blocks, axes=(-2, -1), norm="ortho")


def as_batch(image):
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)[None]


def psnr(first, second):
    error = np.mean((np.asarray(first, float) - np.asarray(second, float)) ** 2)
    return 10 * np.log10(255**2 / max(error, 1e-12))


def luma_psnr(tiles, reference):
    return psnr(pixels_of(tiles).clip(0, 255) @ LUMA, reference @ LUMA)


def make_tree(root, per_group=12, classes=("cat", "dog", "eel"), contexts=("day", "night")):
    """`class/context/*.jpg`. The class shows as a tint, and the context as brightness or blur."""
    for c, label in enumerate(classes):
        for k, context in enumerate(contexts):
            for n in range(per_group):
                pixels = np.array(picture(64, 48, (c, k, n), 25)) - 20.0 * k
                pixels[..., c % 3] += 50
                image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
                save(root / label / context / f"{n}.jpg", image.filter(ImageFilter.BoxBlur(k)))
    return root


def python(*arguments, check=True, **options):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert not check or done.returncode == 0, done.stderr[-3000:]
    return done


def flags(settings):
    pairs = [(f"--{key.replace('_', '-')}", value) for key, value in settings.items()]
    return [f"{flag}={value}" for flag, value in pairs]
