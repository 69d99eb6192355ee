"""The linear operator that crops, resizes and mirrors one axis of one plane.

It is (DCT) (resampling) (inverse DCT), multiplied out. That is banded: an output block depends on
a short run of source blocks, through one 8x8 matrix each.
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
        ("subband", np.bool_),
        ("horizontal", np.bool_),
        ("blocks", np.int64),  # Of the output, each covering `block_px` pixels.
        ("block_px", np.int64),
        # The operator.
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
_FORWARD = np.hstack([dct_matrix(8), CHROMA_DCT]).T.astype(np.float32, "C")  # A row per pixel.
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
    density = axis.sampling / axis.max_sampling
    scale = axis.length / (axis.blocks * axis.block_px)
    source_per_output = axis.length * density / (8 * axis.blocks)
    margin = _LUMA_MARGIN if axis.block_px == 8 else _CHROMA_MARGIN
    axis.kept = 8 if axis.subband else 2 * math.ceil(min(4 * margin / source_per_output, 4))
    axis.reach = int((axis.block_px * scale + 2 * max(scale, 1) + 6) * density / 8) + 2
    runs, weights = runs_of(axis), weights_of(axis)
    taps = reserve(axis.taps, 64 * axis.reach, np.float32)
    axis.first, axis.end = axis.extent, 0
    for block in range(axis.blocks):
        taps[:] = 0
        if axis.subband:
            first, end = _subband_taps(axis, block, taps)
        else:
            first, end = _triangle_taps(axis, block, taps)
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


@kernel
def _triangle_taps(axis: Record, block: int, taps: Array) -> tuple[int, int]:
    """Fill (source sample, output frequency) as Pillow's bilinear filter does. Return the run."""
    size, scale = axis.block_px, axis.length / (axis.blocks * axis.block_px)
    support, last = max(scale, 1.0), _sample_of(axis, axis.extent - 1)
    start = axis.start + (axis.blocks - 1 - block if axis.mirrored else block) * size * scale
    first = end = 0
    for pixel in range(size):
        center = start + (pixel + 0.5) * scale
        low = min(max(int(center - support + 0.5), 0), axis.extent - 1)
        high = max(min(int(center + support + 0.5), axis.extent), low + 1)
        if pixel == 0:
            first = max(_sample_of(axis, low) - axis.smooth, 0) >> 3
        end = (min(_sample_of(axis, high - 1) + axis.smooth, last) >> 3) + 1
        total = 1e-30
        for x in range(low, high):
            total += support - abs(x + 0.5 - center)
        row = size - 8 + (size - 1 - pixel if axis.mirrored else pixel)
        frequencies = load(_FORWARD, 8 * row, 8) * splat(1 / total, 8)
        for x in range(low, high):
            weight, sample = support - abs(x + 0.5 - center), _sample_of(axis, x)
            if axis.smooth:  # libjpeg's "fancy" upsampling: three parts to one of a neighbour.
                neighbour = min(max(sample + 2 * (x & 1) - 1, 0), last)
                _add_tap(taps, neighbour - 8 * first, weight / 4, frequencies)
                weight *= 0.75
            _add_tap(taps, sample - 8 * first, weight, frequencies)
    return first, end


@kernel
def _subband_taps(axis: Record, block: int, taps: Array) -> tuple[int, int]:
    """The same for the sub-band resize: both sides' cosines, summed over their common fine grid.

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
