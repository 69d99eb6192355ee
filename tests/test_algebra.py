"""The block algebra and the colour conversion, against SciPy."""

import contextlib

import numpy as np
import pytest
import torch
from helpers import as_batch, block_dct, picture, pixels_of, psnr
from scipy.fft import dctn, idctn
from torch.overrides import TorchFunctionMode

import dctvision as dv

PIXELS = np.random.default_rng(0).normal(size=(32, 64))
PLANE = torch.from_numpy(block_dct(PIXELS, 8))


@pytest.mark.parametrize("factor", [2, 4])
def test_merging_and_splitting_give_the_dct_of_the_same_pixels(factor):
    np.testing.assert_allclose(
        dv.dct.merge_blocks(PLANE, factor), block_dct(PIXELS, 8 * factor), atol=1e-9
    )
    np.testing.assert_allclose(
        dv.dct.split_blocks(PLANE, factor), block_dct(PIXELS, 8 // factor), atol=1e-9
    )


def test_subband_resize_cuts_and_pads_spectra():
    halved = block_dct(PIXELS, 16)[..., :8, :8] / 2
    np.testing.assert_allclose(dv.dct.subband_resize(PLANE, 2, 4), halved, atol=1e-9)
    doubled = 2 * idctn(PLANE.numpy(), s=(16, 16), axes=(-2, -1), norm="ortho")
    doubled = block_dct(doubled.swapaxes(1, 2).reshape(64, 128), 8)
    np.testing.assert_allclose(dv.dct.subband_resize(PLANE, 8, 16), doubled, atol=1e-9)


def test_the_dft():
    expected = np.fft.ifft(np.fft.fft(PIXELS, axis=0, norm="ortho"), axis=1, norm="ortho")
    np.testing.assert_allclose(dv.dct.to_dft(PLANE), expected, atol=1e-9)
    np.testing.assert_allclose(dv.dct.from_dft(dv.dct.to_dft(PLANE)), PLANE, atol=1e-9)


def test_to_rgb_and_its_inverse():
    tiles = torch.randint(-30, 30, (70, 4, 5, 6, 8, 8), dtype=torch.int16)
    pixels = dv.to_rgb(tiles, clamp=False)
    np.testing.assert_allclose(255 * pixels[-1].permute(1, 2, 0), pixels_of(tiles[-1]), atol=1e-2)
    assert dv.from_rgb(pixels).equal(tiles)
    assert dv.dct.from_planes(*dv.dct.to_planes(tiles)).equal(tiles)
    assert psnr(pixels_of(dv.from_rgb(as_batch(picture()))[0]), picture()) > 48


def test_dc_is_eight_times_the_mean():
    tiles = dv.from_rgb(torch.full((3, 16, 16), 138, dtype=torch.uint8))
    assert tiles[0, 0, 0, 0, 0] == dctn(np.full((8, 8), 10.0), norm="ortho")[0, 0].round() == 80


def test_to_rgb_compiles_as_one_graph_and_copies_its_constants_once():
    tiles = dv.from_rgb(as_batch(picture(32, 48)))
    compiled = torch.compile(dv.to_rgb, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(tiles), dv.to_rgb(tiles))
    copied = []

    class Copies(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.Tensor.to and args[0].is_cpu:
                copied.append(args[0].shape)
            return function(*args, **kwargs or {})

    elsewhere = tiles.to("meta")
    with Copies(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
        for _ in range(3):
            dv.to_rgb(elsewhere)
    assert len(copied) == 3  # The luma, chroma and colour matrices.
