"""Coefficients against libjpeg's, through jpeglib; and files that are damaged or too large."""

import re
import struct

import cv2
import numpy as np
import pytest
from helpers import encode, luma_psnr, picture, pillow_crop, real_data, save, upright
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import dctvision as dv


def assert_equals_libjpeg(path):
    jpeglib = pytest.importorskip("jpeglib", reason="jpeglib has no build for Linux on Arm")
    ours, theirs = dv.read_jpeg(path), jpeglib.read_dct(str(path))
    planes = [plane for plane in (theirs.Y, theirs.Cb, theirs.Cr, theirs.K) if plane is not None]
    assert len(ours.planes) == len(planes)
    for c, plane in enumerate(planes):
        np.testing.assert_array_equal(ours.planes[c], plane, str(path))
        np.testing.assert_array_equal(ours.quant_tables[c], theirs.qt[theirs.quant_tbl_no[c]])


@given(
    st.integers(1, 70),
    st.integers(1, 70),
    st.integers(1, 100),
    st.sampled_from([0x111111, 0x211111, 0x221111, 0x121111, 0x411111, None]),
    st.booleans(),
    st.booleans(),
    st.integers(0, 5),
)
def test_coefficients_equal_libjpegs(
    tmp_path_factory, w, h, quality, sampling, progressive, optimize, restart
):
    pixels = np.asarray(picture(w, h, quality, 120))
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_PROGRESSIVE, int(progressive)]
    options += [cv2.IMWRITE_JPEG_OPTIMIZE, int(optimize), cv2.IMWRITE_JPEG_RST_INTERVAL, restart]
    options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling] if sampling else []
    content = cv2.imencode(".jpg", pixels if sampling else pixels[..., 0], options)[1].tobytes()
    assert_equals_libjpeg(save(tmp_path_factory.getbasetemp() / "sample.jpg", content))
    assert luma_psnr(dv.load_image(content, 32), pillow_crop(upright(content), 32)) > 30


@pytest.mark.parametrize("name", ["photos", "camera"])
def test_real_photos_equal_libjpegs(name):
    for path in dv.Dataset(real_data(name)).paths:
        assert_equals_libjpeg(path)


def test_every_real_huffman_jpeg_equals_libjpegs():
    index = (real_data("formats") / "INDEX.txt").read_text().splitlines()
    wanted = r"\t\d+x[1-9]\d* (baseline|extended|progressive) 8-bit"
    names = [
        line.split("\t")[0] for line in index if re.search(wanted, line) and "arith" not in line
    ]
    compared = 0
    for name in names:
        if "cmyk" not in name.lower() and "ycck" not in name.lower():
            try:
                dv.read_jpeg(real_data("formats") / name)
            except dv.ImageError:
                continue  # test_formats.py checks that Pillow refuses these too.
            assert_equals_libjpeg(real_data("formats") / name)
            compared += 1
    assert compared > 100


def test_sixteen_bit_tables(tmp_path):
    content = encode(picture(contrast=127), qtables=[list(range(250, 314))] * 2, quality=-1)
    assert dv.read_jpeg(content).quant_tables[0].max() > 255
    assert_equals_libjpeg(save(tmp_path / "a.jpg", content))


def test_missing_huffman_tables_are_the_standard_ones():
    content = stripped = encode(picture())
    while (at := stripped.find(b"\xff\xc4", 0, stripped.index(b"\xff\xda"))) >= 0:
        stripped = stripped[:at] + stripped[at + 2 + int.from_bytes(stripped[at + 2 : at + 4]) :]
    assert len(stripped) < len(content) - 400
    assert dv.load_image(stripped).equal(dv.load_image(content))


@pytest.mark.parametrize("progressive", [False, True])
def test_the_end_marker_is_optional_and_may_be_followed(progressive):
    content = encode(picture(), progressive=progressive)
    for variant in (content[:-2], content + b"\0\xff\xd8 trailer" * 50):
        assert dv.load_image(variant).equal(dv.load_image(content))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_every_truncation_is_refused_even_outside_the_crop(options):
    content = encode(picture(48, 64), **options)
    for length in range(1, len(content) - 3, 7):
        # Whole scans and an end marker make a valid, coarser JPEG.
        ends_scan = re.search(rb"\xff[\xc4\xda]", content[length - 1 : length + 2])
        for cut in (content[:length], content[:length] + b"\xff\xd9")[: 1 if ends_scan else 2]:
            with pytest.raises(dv.ImageError):
                dv.load_image(cut, 16, (0, 0, 8, 8))


def test_errors_name_the_file_and_the_cause(tmp_path):
    content = encode(picture())
    cases = {"cut short": content[:-400], "empty": b"", "not an image": b"<html>404</html>"}
    for reason, broken in cases.items():
        with pytest.raises(dv.ImageError, match=f"broken.jpg: .*{reason}"):
            dv.load_image(save(tmp_path / "broken.jpg", broken))


@pytest.mark.parametrize(("progressive", "side"), [(False, 20_000), (True, 14_000)])
def test_huge_sizes_are_refused(progressive, side):
    content = bytearray(encode(picture(), progressive=progressive))
    at = content.index(b"\xff\xc2" if progressive else b"\xff\xc0") + 5
    content[at : at + 4] = struct.pack(">HH", side, side)
    with pytest.raises(dv.ImageError, match="over the limit"):
        dv.load_image(content)


def test_two_hundred_megapixels_load():
    content = encode(Image.new("L", (16_320, 12_256), 77), quality=100)
    assert (dv.to_rgb(dv.load_image(content)) * 255 - 77).abs().max() < 0.5


def test_read_jpeg_reports_orientation_and_does_not_apply_it():
    exif = Image.Exif()
    exif[0x0112] = 6
    jpeg = dv.read_jpeg(encode(picture(96, 40), exif=exif))
    assert (jpeg.orientation, jpeg.planes[0].shape) == (6, (5, 12, 8, 8))


MARKERS = {
    "end": rb"\xff\xd9",
    "restart": rb"\xff\xd1",
    "scan": rb"\xff\xda",
    "table": rb"\xff\xc4",
}


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("marker", MARKERS)
def test_surplus_bytes_before_any_marker_change_nothing(marker, progressive):
    rng = np.random.default_rng(0)
    for seed in range(8):
        clean = encode(picture(200, 160, seed), progressive=progressive, restart_marker_rows=1)
        junk = bytes(rng.integers(1, 255, rng.choice([1, 20, 3000])).tolist())
        at = [found.start() for found in re.finditer(MARKERS[marker], clean)][-1]
        padded = clean[:at] + junk + clean[at:]
        assert upright(padded) == upright(clean)
        assert dv.load_image(padded, 64).equal(dv.load_image(clean, 64))
        assert [dv.read_jpeg(each).surplus_bytes for each in (clean, padded)] == [0, len(junk)]


@pytest.mark.parametrize("options", [{"subsampling": 0}, {"restart_marker_blocks": 5}])
def test_scouts_neither_hide_damage_nor_misread_it(options, tmp_path):
    """In a file long enough for scouts, a changed byte is refused or read as libjpeg reads it."""
    content, outcomes = encode(picture(256, 192, contrast=127), quality=98, **options), set()
    rng = np.random.default_rng(0)
    for at in rng.integers(700, len(content) - 2, 150):
        changed = content[:at] + bytes([rng.integers(255)]) + content[at + 1 :]
        try:
            dv.read_jpeg(changed)
        except dv.ImageError:
            outcomes.add("refused")
        else:
            assert_equals_libjpeg(save(tmp_path / "a.jpg", changed))
            outcomes.add("read")
    assert len(content) > 10_000 and outcomes == {"refused", "read"}
