"""The linear operator that crops, resizes and mirrors one axis of one plane.

It does the work of an inverse DCT, a resampling and a DCT in one step, since their matrices are
multiplied together beforehand. Most of that product is zero: an output block depends only on a
short run of source blocks, through one 8x8 matrix each. To give pixels, the last DCT is left out.
"""

import math

import numpy as np

from dctvision.common.arrays import Array
from dctvision.dct.matrices import CHROMA_DCT, dct_matrix
from dctvision.jpeg.state import COLUMN_GROUP
from dctvision.native.blocks import Rows, block_product, put_rows
from dctvision.native.jit import Record, kernel, macro, small_kernel
from dctvision.native.memory import BUFFER, reserve
from dctvision.native.vectors import fma, get, interleave, load, put, splat

TRIANGLE, CUBIC, SUBBAND = range(3)  # Filters: Pillow's bilinear, a sharper one, and the paper's.
AXIS = np.dtype(
    [
        # What is asked for. Lengths are in pixels of the stored picture.
        ("start", np.float64),
        ("length", np.float64),
        ("extent", np.int64),
        ("sampling", np.int64),  # The plane has `sampling` samples for every `max_sampling` pixels.
        ("max_sampling", np.int64),
        ("smooth", np.bool_),  # Whether half-size samples are interpolated, or repeated.
        ("mirrored", np.bool_),
        ("filter", np.int64),
        ("horizontal", np.bool_),
        ("is_chroma", np.bool_),
        ("to_pixels", np.bool_),
        ("is_large", np.bool_),
        ("output_px", np.int64),
        # The operator.
        ("blocks", np.int64),  # Of the output, each covering `block_px` pixels.
        ("block_px", np.int64),
        ("kept", np.int64),  # How many of a source block's frequencies it reads.
        ("first", np.int64),  # The source blocks that it reads.
        ("end", np.int64),
        ("reach", np.int64),  # The most source blocks that one output block can need.
        ("cosines", np.float32, 8),
        ("runs", BUFFER),
        ("weights", BUFFER),
        ("taps", BUFFER),
    ],
    align=True,
)
_INVERSE_DCT = np.ascontiguousarray(dct_matrix(8).T, np.float32)
# What each pixel adds to the output: a row per pixel, for luma, chroma and plain pixels in turn.
_FORWARD = np.hstack([dct_matrix(8), CHROMA_DCT, np.eye(8)]).T.astype(np.float32, "C")
_PIXEL_ROWS = 24
# Source frequencies are dropped above these multiples of what the output can hold. The triangle
# filter lets a little of them through, and luma must match it closely.
_LUMA_MARGIN, _CHROMA_MARGIN = 1.5, 1.15


@macro
def runs_of(axis: Record) -> Array:
    """For each output block, its first source block and how many it reads."""
    return reserve(axis.runs, 2 * axis.blocks, np.int64)


@macro
def weights_of(axis: Record) -> Array:
    """(output block, source block in the run, source frequency < `kept`, output frequency).

    On a horizontal axis, each `COLUMN_GROUP` source frequencies are interleaved.
    """
    return reserve(axis.weights, axis.blocks * axis.reach * axis.kept * 8 + 64, np.float32)


@kernel
def build_operator(axis: Record) -> None:
    axis.block_px = 16 if axis.is_chroma and not axis.to_pixels else 8
    axis.blocks = (axis.output_px + axis.block_px - 1) // axis.block_px
    density, scale = axis.sampling / axis.max_sampling, axis.length / axis.output_px
    source_per_output = axis.length * density / (8 * axis.output_px // axis.block_px)
    margin = _CHROMA_MARGIN if axis.is_chroma or axis.filter == CUBIC else _LUMA_MARGIN
    is_subband = axis.filter == SUBBAND
    axis.kept = 8 if is_subband else 2 * math.ceil(min(4 * margin / source_per_output, 4))
    if margin == _LUMA_MARGIN and source_per_output < 12 and (axis.to_pixels or axis.is_large):
        axis.kept = max(axis.kept, 4)  # A page of print has a PSNR of 33 dB with 2, and 53 with 4.
    axis.reach = int((axis.block_px * scale + 2 * _support(axis) + 6) * density / 8) + 2
    runs, weights = runs_of(axis), weights_of(axis)
    taps = reserve(axis.taps, 64 * axis.reach, np.float32)
    axis.first, axis.end = axis.extent, 0
    for block in range(axis.blocks):
        taps[:] = 0
        if is_subband:
            first, end = _subband_taps(axis, block, taps)
        else:
            first, end = _filter_taps(axis, block, taps)
        runs[2 * block], runs[2 * block + 1] = first, end - first
        axis.first, axis.end = min(axis.first, first), max(axis.end, end)
        for source in range(end - first):
            # All eight frequencies are written, and the next block's overwrite those not kept.
            at = (block * axis.reach + source) * axis.kept * 8
            _put_weights(axis, weights, at, block_product(_INVERSE_DCT, 0, taps, 64 * source, 8))


@small_kernel
def _put_weights(axis: Record, weights: Array, at: int, rows: Rows) -> None:
    if COLUMN_GROUP == 2 and axis.horizontal:
        for pair in range(4):
            put(weights, at + 16 * pair, interleave(rows[2 * pair], rows[2 * pair + 1]))
    else:
        put_rows(weights, at, 8, rows)


@small_kernel
def _add_tap(taps: Array, sample: int, weight: float, frequencies: Array) -> None:
    put(taps, 8 * sample, fma(splat(weight, 8), frequencies, load(taps, 8 * sample, 8)))


@small_kernel
def _sample_of(axis: Record, pixel: int) -> int:
    if axis.sampling == axis.max_sampling:
        return pixel
    return pixel >> 1 if axis.smooth else pixel * axis.sampling // axis.max_sampling


@small_kernel
def _support(axis: Record) -> float:
    """How far the filter reaches to each side, in source pixels."""
    return float(max(axis.length / axis.output_px, 1.0) * (2 if axis.filter == CUBIC else 1))


@small_kernel
def _weight(axis: Record, support: float, distance: float) -> float:
    if axis.filter != CUBIC:
        return support - distance
    t = 2 * distance / support  # Keys' kernel with a = -0.75, whose passband is the flattest.
    return (1.25 * t - 2.25) * t * t + 1 if t < 1 else ((3.75 - 0.75 * t) * t - 6) * t + 3


@kernel
def _filter_taps(axis: Record, block: int, taps: Array) -> tuple[int, int]:
    """Fill `taps` with each source sample's weight in each frequency of one output block.

    The weights are those of Pillow's resize. Returns the range of source blocks that have any.

    Output pixels whose centres lie outside the picture get nothing, which makes them mid-grey.
    """
    size, scale = axis.block_px, axis.length / axis.output_px
    support, last = _support(axis), _sample_of(axis, axis.extent - 1)
    before = axis.output_px - (block + 1) * size if axis.mirrored else block * size
    start, first_row = axis.start + before * scale, _PIXEL_ROWS if axis.to_pixels else size - 8
    first = end = 0
    for pixel in range(size):
        center = start + (pixel + 0.5) * scale
        low = min(max(int(center - support + 0.5), 0), axis.extent - 1)
        high = max(min(int(center + support + 0.5), axis.extent), low + 1)
        if pixel == 0:
            first = max(_sample_of(axis, low) - axis.smooth, 0) >> 3
        end = (min(_sample_of(axis, high - 1) + axis.smooth, last) >> 3) + 1
        if not 0 <= center <= axis.extent:
            continue
        total = 1e-30
        for x in range(low, high):
            total += _weight(axis, support, abs(x + 0.5 - center))
        row = first_row + (size - 1 - pixel if axis.mirrored else pixel)
        frequencies = load(_FORWARD, 8 * row, 8) * splat(1 / total, 8)
        for x in range(low, high):
            weight, sample = _weight(axis, support, abs(x + 0.5 - center)), _sample_of(axis, x)
            if axis.smooth:  # libjpeg's "fancy" upsampling: three parts to one of a neighbour.
                neighbour = min(max(sample + 2 * (x & 1) - 1, 0), last)
                _add_tap(taps, neighbour - 8 * first, weight / 4, frequencies)
                weight *= 0.75
            _add_tap(taps, sample - 8 * first, weight, frequencies)
    return first, end


@kernel
def _subband_taps(axis: Record, block: int, taps: Array) -> tuple[int, int]:
    """Like `_filter_taps`, for the paper's sub-band resize.

    The cosines of the source and of the output are multiplied and summed on a grid fine enough for
    both.

    Samples outside the plane count as zero.
    """
    density, outputs = axis.sampling / axis.max_sampling, 8 * axis.blocks
    inputs = max(round(axis.length * density), 1)
    points = 8 * inputs // math.gcd(inputs, outputs)
    step = inputs / axis.blocks / points
    start = (
        axis.start * density + (axis.blocks - 1 - block if axis.mirrored else block) * points * step
    )
    planes_end = (_sample_of(axis, axis.extent - 1) >> 3) + 1
    first = min(max(int(start) >> 3, 0), planes_end - 1)
    end = first + 1
    for point in range(points):
        position = start + (point + 0.5) * step
        if 0 <= position < 8 * planes_end:
            end = (int(position) >> 3) + 1
            inside = (point + 0.5) / points
            frequencies = load(_cosines(axis, 1 - inside if axis.mirrored else inside), 0, 8)
            cosines = _cosines(axis, position / 8 % 1)
            for sample in range(8):
                weight = 0.0
                for k in range(8):
                    weight += get(cosines, k) * get(_INVERSE_DCT, 8 * sample + k)
                _add_tap(taps, 8 * (end - 1 - first) + sample, weight * 8 / points, frequencies)
    return first, end


@macro
def _cosines(axis: Record, inside: float) -> Array:
    """The eight DCT basis functions, at a fraction of the way through a block."""
    values, first = axis.cosines, math.cos(math.pi * inside)
    before, value = 0.5, 0.5 * first
    values[0] = math.sqrt(1 / 8)
    for k in range(1, 8):
        values[k] = value
        before, value = value, 2 * first * value - before
    return values
