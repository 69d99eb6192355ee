"""Declaring an augmentation. Its one kernel serves both the loader and calls on a batch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from torch import Tensor

from dctvision.base.errors import InputError, unknown
from dctvision.common.arrays import Array
from dctvision.dct.tiles import HIGHEST, LOWEST, check_tiles
from dctvision.native.jit import Exported, Record, exported
from dctvision.native.memory import Workspace
from dctvision.native.vectors import primitive
from dctvision.transforms.canvas import CANVAS, CANVAS_TYPE

Amount = float | tuple[float, float]  # A value, or a range to draw from.
Kernel = Callable[[Record, float], None]
_SIGNATURE = types.void(CANVAS_TYPE, types.float64)
OPERATIONS: dict[str, "Operation"] = {}


class Operation:
    """An augmentation. Calling it transforms a batch."""

    def __init__(
        self,
        function: Kernel,
        at_magnitude: Callable[[float], Amount] | None,
        signed: bool,
        limits: tuple[float, float],
    ) -> None:
        self.name = function.__name__.replace("_", "-")
        self.__doc__ = function.__doc__
        self.kernel = Exported(function, _SIGNATURE, by_address=True)
        self.pixel_kernel: Exported
        self.at_magnitude = self.pixel_at_magnitude = at_magnitude
        self.signed = signed
        self.limits = limits

    def __repr__(self) -> str:
        return f"<operation {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return find_operation, (self.name,)

    def check_amounts(self, amounts: Any) -> None:
        low, high = self.limits
        if not np.all((low <= np.asarray(amounts)) & (np.asarray(amounts) <= high)):
            raise InputError(
                f"{self.name} takes an amount from {low:g} to {high:g}, not {amounts}."
            )

    def __call__(
        self, tiles: Tensor, amount: float | Tensor | None = None, center: Any = (0.5, 0.5)
    ) -> Tensor:
        """Return transformed tiles of the same type and device. The work is done on the CPU.

        Args:
            tiles: (..., rows, cols, 6, 8, 8). Floats are rounded first.
            amount: One number, or one per image.
            center: Where `cutout` acts: (y, x) as fractions, or one pair per image.
        """
        check_tiles(tiles)
        if amount is None and self.at_magnitude:
            raise InputError(f"{self.name} needs an amount. {self.__doc__}")
        rounded = tiles.detach().round() if tiles.is_floating_point() else tiles
        result = rounded.clamp(LOWEST, HIGHEST).to("cpu", torch.int16).contiguous()
        parameters = torch.zeros(*tiles.shape[:-5], 3, dtype=torch.float64)
        parameters[..., 1:] = torch.as_tensor(center, dtype=torch.float64).clamp(0, 1 - 1e-9)
        if amount is not None:
            parameters[..., 0] = torch.as_tensor(amount, dtype=torch.float64)
            self.check_amounts(parameters[..., 0].numpy())
        workspace = Workspace(CANVAS)
        workspace.record["rows"], workspace.record["cols"] = tiles.shape[-5:-3]
        if result.numel():
            images = result.view(-1, tiles.shape[-5:].numel()).numpy()
            _apply(workspace.record, self.kernel.address, images, parameters.view(-1, 3).numpy())
        return result.to(tiles)


def operation(
    at_magnitude: Callable[[float], Amount] | None = None,
    signed: bool = False,
    limits: tuple[float, float] = (-1e4, 1e4),
) -> Callable[[Kernel], Operation]:
    """Register `kernel(canvas, amount)`, which changes the canvas in place.

    Args:
        at_magnitude: The amount for a RandAugment magnitude from 0 to 1, if it takes an amount.
        signed: Whether policies give that amount a random sign.
        limits: The amounts that make sense.
    """

    def register(function: Kernel) -> Operation:
        created = Operation(function, at_magnitude, signed, limits)
        OPERATIONS[created.name] = created
        return created

    return register


def on_pixels(
    *operations: Operation, at_magnitude: Callable[[float], Amount] | None = None
) -> Callable[[Kernel], None]:
    """Register `kernel(canvas, amount)` as what these operations do to a canvas's pixels.

    Args:
        at_magnitude: The amount for a magnitude, where the paper's RGB recipe has another.
    """

    def register(function: Kernel) -> None:
        compiled = Exported(function, _SIGNATURE, by_address=True)
        for each in operations:
            each.pixel_kernel, each.pixel_at_magnitude = compiled, at_magnitude or each.at_magnitude

    return register


def find_operation(name: str) -> Operation:
    try:
        return OPERATIONS[name.strip().lower().replace("_", "-")]
    except KeyError:
        raise unknown("augmentation", name, OPERATIONS) from None


def gain(magnitude: float) -> float:
    """The usual amount: a factor of 1 ± 0.9 at full magnitude."""
    return 0.9 * magnitude


@primitive
def call_operation(_: Any, address: Any, canvas: Any, amount: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [args[1].type, args[2].type])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return types.none(types.int64, canvas, types.float64), build


@exported(CANVAS_TYPE, types.int64, types.int16[:, ::1], types.float64[:, ::1])
def _apply(canvas: Record, address: int, images: Array, parameters: Array) -> None:
    for image in range(len(images)):
        canvas.address = images[image].ctypes.data
        canvas.center_y, canvas.center_x = parameters[image, 1], parameters[image, 2]
        call_operation(address, canvas, parameters[image, 0])
