"""Rendering: from an open picture and its plans to tiles or pixels. Nothing here is random.

The region that any view needs is decoded once, a band of MCU rows at a time, and each band is at
once resized horizontally for every view. So memory does not grow with the picture's area.
"""

import numba
import numpy as np
from numba import types

from dctvision.common.arrays import Array
from dctvision.dct.tiles import TILE_PX
from dctvision.jpeg.decode import begin_region, fetch_mcus
from dctvision.jpeg.header import ceil_div
from dctvision.jpeg.seek import pass_over_detail
from dctvision.jpeg.state import DECODER_TYPE
from dctvision.native.jit import Record, exported, kernel, small_kernel
from dctvision.native.memory import Workspace, array_at, copy
from dctvision.transforms.canvas import CANVAS, CANVAS_TYPE, pixels_of, plane_stride
from dctvision.transforms.ops.layout import transpose_canvas
from dctvision.transforms.ops.registry import call_operation
from dctvision.transforms.pixel_ops.geometry import transpose_pixels
from dctvision.transforms.plan import PLANS_TYPE
from dctvision.transforms.resize import (
    RESIZER,
    operators_of,
    prepare_resize,
    resize_band,
    resize_to_pixels,
    resize_to_tiles,
)

RESIZERS_TYPE = numba.from_dtype(RESIZER)[::1]
_BAND_BYTES = 1 << 19  # Of coefficients decoded at a time: half of a typical L2 cache.
_MIN_BAND_ROWS = 8
_BLOCKS_WORTH_A_TABLE = 2000


class Renderer:
    """Lets Python call `render_views`. It has scratch memory, so each thread needs its own."""

    def __init__(self) -> None:
        self._canvas, self._resizers = Workspace(CANVAS), Workspace(RESIZER)

    def resizers(self, count: int) -> Array:
        if len(self._resizers.records) < count:
            self._resizers = Workspace(RESIZER, count)
        return self._resizers.records

    def __call__(self, decoder: Record, plans: Array, kernels: Array, outputs: Array) -> None:
        """See `render_views`."""
        if not _render(
            decoder, plans, kernels, outputs, self.resizers(len(plans)), self._canvas.record
        ):
            raise RuntimeError("A seek index that was just checked has proved wrong.")


def size_of(decoder: Record) -> tuple[int, int]:
    """The width and height of an open picture, once its orientation is applied."""
    frame = decoder["frame"]
    size = int(frame["width"]), int(frame["height"])
    return size[::-1] if frame["orientation"] >= 5 else size


@small_kernel
def upright_size(frame: Record) -> tuple[int, int]:
    """`size_of`, for kernels."""
    return (frame.height, frame.width) if frame.orientation >= 5 else (frame.width, frame.height)


@kernel
def render_views(
    decoder: Record, plans: Array, kernels: Array, outputs: Array, resizers: Array, canvas: Record
) -> bool:
    """Draw each plan at its address in `outputs`. It fails only if the seek index is wrong.

    Args:
        kernels: The address of the operation of each step that the plans name.
        resizers: Scratch memory, one for each plan.
    """
    for view in range(plans.size):
        prepare_resize(resizers[view], decoder.frame, plans[view])
    if not _decode_region(decoder, resizers[: plans.size]):
        return False
    for view in range(plans.size):
        _finish(decoder.frame, plans[view], kernels, outputs[view], resizers[view], canvas)
    return True


@kernel
def _decode_region(decoder: Record, resizers: Array) -> bool:
    """Decode the MCUs that any view needs, and give them each view's horizontal resize."""
    frame = decoder.frame
    top, left, bottom, right = frame.mcu_rows, frame.mcu_cols, 0, 0
    for view in range(resizers.size):
        for c in range(frame.components):
            plane = resizers[view].planes[operators_of(frame, c)]
            x, y = plane.x, plane.y
            top, bottom = min(top, y.first // y.sampling), max(bottom, ceil_div(y.end, y.sampling))
            left, right = min(left, x.first // x.sampling), max(right, ceil_div(x.end, x.sampling))
    begin_region(decoder, bottom, right)
    for c in range(frame.components):
        blocks = (bottom - top) * (right - left) * frame.across[c] * frame.down[c]
        if blocks > _BLOCKS_WORTH_A_TABLE:
            _keep_what_is_read(decoder, resizers, c)
    most_rows = max(_BAND_BYTES // (128 * frame.mcu_blocks * (right - left)), _MIN_BAND_ROWS)
    band_rows = ceil_div(bottom - top, ceil_div(bottom - top, most_rows))
    for band in range(top, bottom, band_rows):
        rows = min(band_rows, bottom - band)
        mcus, origin, stride = fetch_mcus(decoder, band, rows, left, right - left)
        if origin < 0:
            return False
        corner = origin - band * stride - left * 64 * frame.mcu_blocks
        for view in range(resizers.size):
            resize_band(resizers[view], frame, mcus, corner, stride, band, band + rows)
    return True


@kernel
def _keep_what_is_read(decoder: Record, resizers: Array, c: int) -> None:
    """Let the decoder skip the high frequencies of component `c` that no view reads."""
    rows = cols = 0
    for view in range(resizers.size):
        plane = resizers[view].planes[operators_of(decoder.frame, c)]
        rows, cols = max(rows, plane.y.kept), max(cols, plane.x.kept)
    pass_over_detail(decoder, c, rows, cols)


@kernel
def _finish(
    frame: Record, plan: Record, kernels: Array, output: int, resizer: Record, canvas: Record
) -> None:
    """Give one view its vertical resize, and then apply its plan's operations."""
    canvas.address, canvas.height, canvas.width = output, plan.height, plan.width
    canvas.rows, canvas.cols = plan.height // TILE_PX, plan.width // TILE_PX
    if plan.to_pixels:
        resize_to_pixels(resizer, frame, canvas)
        if frame.orientation >= 5:
            transpose_pixels(canvas)
    else:
        resize_to_tiles(resizer, frame, canvas)
        if frame.orientation >= 5:
            transpose_canvas(canvas)
    for number in range(plan.action_count):
        action = plan.actions[number]
        canvas.center_y, canvas.center_x = action.center[0], action.center[1]
        call_operation(kernels[action.step], canvas, action.amount)
    if plan.to_pixels:
        pixels, area = pixels_of(canvas), plan.height * plan.width
        for c in range(3):
            start = c * plane_stride(canvas)
            copy(pixels[start : start + area], array_at(output + c * area, area, np.uint8))


@exported(DECODER_TYPE, PLANS_TYPE, types.int64[::1], types.int64[::1], RESIZERS_TYPE, CANVAS_TYPE)
def _render(
    decoder: Record, plans: Array, kernels: Array, outputs: Array, resizers: Array, canvas: Record
) -> bool:
    return render_views(decoder, plans, kernels, outputs, resizers, canvas)
