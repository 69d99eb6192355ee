"""Accurate geometry and blur: inverse DCT, a pixel operation, and DCT."""

import math

import numpy as np

from dctvision.common.arrays import Array
from dctvision.native.jit import Record, int64, kernel
from dctvision.native.memory import reserve
from dctvision.native.vectors import fma, get, load, put, splat
from dctvision.transforms.canvas import SLACK, blocks_per_tile
from dctvision.transforms.ops.registry import operation
from dctvision.transforms.ops.samples import plane_size, read_samples, write_samples

Matrix = tuple[float, float, float, float]
"""(xx, xy, yx, yy): takes an output position to its source, with x right and y down."""

SHEAR_LIMITS = (-80, 80)
_POINT = 24  # Positions are fixed-point numbers with this many fractional bits.
_ONE = 1 << _POINT


def rotation_degrees(magnitude: float) -> float:
    return 30 * magnitude


def shear_degrees(magnitude: float) -> float:
    return 17 * magnitude


@kernel
def rotation(degrees: float) -> Matrix:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return cos, -sin, sin, cos


@kernel
def shear(x_degrees: float, y_degrees: float) -> Matrix:
    return 1.0, math.tan(math.radians(x_degrees)), math.tan(math.radians(y_degrees)), 1.0


@operation(rotation_degrees, signed=True)
def rotate(canvas: Record, amount: float) -> None:
    """Turn `amount` degrees counter-clockwise about the centre."""
    _warp(canvas, rotation(amount))


@operation(shear_degrees, signed=True, limits=SHEAR_LIMITS)
def shear_x(canvas: Record, amount: float) -> None:
    """Lean the top to the right by `amount` degrees, about the centre."""
    _warp(canvas, shear(amount, 0.0))


@operation(shear_degrees, signed=True, limits=SHEAR_LIMITS)
def shear_y(canvas: Record, amount: float) -> None:
    """Lift the right side by `amount` degrees, about the centre."""
    _warp(canvas, shear(0.0, amount))


@operation(lambda magnitude: (0.1, 0.1 + 5 * magnitude), limits=(0, 32))
def blur(canvas: Record, amount: float) -> None:
    """A Gaussian blur of `amount` pixels, with the edges repeated."""
    for plane in range(3):
        height, width = plane_size(canvas, plane)
        taps = gaussian(canvas, amount * blocks_per_tile(plane) / 2)
        samples = reserve(canvas.before, (height + taps) * (width + taps) + SLACK, np.float32)
        read_samples(canvas, plane, samples, taps // 2, width + taps)
        blur_samples(canvas, samples, height, width, taps)
        write_samples(canvas, plane, samples, int64(0), width)


@kernel
def blur_samples(canvas: Record, samples: Array, height: int, width: int, taps: int) -> None:
    """Apply the filter of `gaussian`. Rows come with `taps` spare samples, and leave with none."""
    margin, stride = taps // 2, width + taps
    target = reserve(canvas.after, (height + taps) * stride + SLACK, np.float32)
    weights = reserve(canvas.spare, taps, np.float32)
    for row in range(height + 2 * margin):
        at = min(max(row - margin, 0), height - 1) * stride
        samples[at : at + margin] = samples[at + margin]
        samples[at + margin + width : at + stride] = samples[at + margin + width - 1]
        _convolve(samples, at, int64(1), weights, target[row * width :], width)
    _convolve(target, int64(0), width, weights, samples, height * width)


@kernel
def gaussian(canvas: Record, sigma: float) -> int:
    """Put the filter in `canvas.spare`, and return its length."""
    margin = int(3 * sigma + 0.5)
    weights, total = reserve(canvas.spare, 2 * margin + 1, np.float32), 0.0
    for k in range(weights.size):
        weights[k] = math.exp(-0.5 * ((k - margin) / max(sigma, 1e-3)) ** 2)
        total += weights[k]
    for k in range(weights.size):
        weights[k] /= total
    return int(weights.size)


@kernel
def _convolve(source: Array, at: int, step: int, weights: Array, target: Array, count: int) -> None:
    for x in range(0, count, 32):
        total = splat(0.0, 32)
        for k in range(weights.size):
            total = fma(splat(get(weights, k), 32), load(source, at + x + k * step, 32), total)
        put(target, x, total)


@kernel
def _warp(canvas: Record, matrix: Matrix) -> None:
    """Bilinear interpolation. A border of zeros, which are mid-grey, stands for all outside."""
    xx, xy, yx, yy = matrix
    for plane in range(3):
        height, width = plane_size(canvas, plane)
        stride = width + 3
        source = reserve(canvas.before, (height + 3) * stride, np.float32)
        target = reserve(canvas.after, height * width, np.float32)
        source[:] = 0
        read_samples(canvas, plane, source, stride + 1, stride)
        middle_x, middle_y = (width - 1) / 2, (height - 1) / 2
        for row in range(height):
            x = round((1 + middle_x - xx * middle_x + xy * (row - middle_y)) * _ONE)
            y = round((1 + middle_y - yx * middle_x + yy * (row - middle_y)) * _ONE)
            line = target[row * width : (row + 1) * width]
            _sample_line(source, height, stride, x, y, round(xx * _ONE), round(yx * _ONE), line)
        write_samples(canvas, plane, target, int64(0), width)


@kernel
def _sample_line(
    source: Array, height: int, stride: int, x: int, y: int, dx: int, dy: int, line: Array
) -> None:
    right, bottom, unit = line.size + 1 << _POINT, height + 1 << _POINT, np.float32(1 / _ONE)
    for col in range(line.size):
        px, py = min(max(x + col * dx, 0), right), min(max(y + col * dy, 0), bottom)
        at = (py >> _POINT) * stride + (px >> _POINT)
        fx, fy = np.float32(px & _ONE - 1) * unit, np.float32(py & _ONE - 1) * unit
        upper = get(source, at) + fx * (get(source, at + 1) - get(source, at))
        at += stride
        lower = get(source, at) + fx * (get(source, at + 1) - get(source, at))
        put(line, col, upper + fy * (lower - upper))
