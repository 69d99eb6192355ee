"""Planning: from a sample's random key and its picture's size to what will be drawn.

A plan gives one view's box, flip, size and operations, as plain numbers.

Every crop and every augmentation is chosen here, for all renderers. Nothing here sees a file.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np
import torch
from numba import types

from dctvision.base.errors import InputError, unknown
from dctvision.common.arrays import Array
from dctvision.dct.tiles import TILE_SHAPE, Size, pixel_size, tile_grid
from dctvision.native.hashing import derive_key, uniform
from dctvision.native.jit import Record, exported, kernel
from dctvision.transforms.axis import SUBBAND, TRIANGLE
from dctvision.transforms.crop import CROP, CROP_DRAWS, Box, Crop, choose_box, is_flipped
from dctvision.transforms.ops.registry import Operation
from dctvision.transforms.policy import MAX_STEPS, STEP, PolicyLike, make_policy

OUTPUTS = ("tiles", "rgb")
_OUTPUT = [("height", np.int64), ("width", np.int64), ("to_pixels", np.bool_)]
VIEW = np.dtype(
    [*_OUTPUT, ("crop", CROP), ("first_step", np.int64), ("steps", np.int64), ("draws", np.int64)],
    align=True,
)
_ACTION = np.dtype([("step", np.int64), ("amount", np.float64), ("center", np.float64, 2)])
PLAN = np.dtype(
    [
        *_OUTPUT,
        ("box", np.float64, 4),
        ("flip", np.bool_),
        ("filter", np.int64),
        ("action_count", np.int64),
        ("actions", _ACTION, MAX_STEPS),  # Operations in their order, by their place in `steps`.
    ],
    align=True,
)
VIEWS_TYPE, STEPS_TYPE, PLANS_TYPE = (numba.from_dtype(each)[::1] for each in (VIEW, STEP, PLAN))


@dataclass(frozen=True)
class View:
    """One of several crops that a loader takes from each picture."""

    size: Size = 224
    """In pixels: one side, or (height, width)."""
    crop: Crop | None = None
    """Which part of the picture it shows. By default `Crop()`."""
    augment: PolicyLike = None
    """A policy's name, a list of operations, or a `Policy`."""

    def __post_init__(self) -> None:
        if not isinstance(self.crop, Crop | None):
            raise InputError(f"crop is {self.crop!r}; it must be a `dv.Crop`.")


def choose_views(
    views: Sequence[View] | None, size: Size | None, crop: Crop | None, augment: PolicyLike
) -> Sequence[View]:
    """The given views, or else the one that the other arguments describe."""
    if views is None:
        return [View(View.size if size is None else size, crop, augment)]
    if any(each is not None for each in (size, crop, augment)):
        raise InputError("Each view has its own size, crop and augment. Leave those out.")
    if not isinstance(views, Sequence) or not views or not all(isinstance(v, View) for v in views):
        raise InputError("views must be a list of one or more `dv.View`.")
    return views


class Planner:
    """Holds views in the form that kernels read, and makes plans from them when it is called.

    If a `box` is given, it takes the place of every view's own crop.
    """

    def __init__(
        self, views: Sequence[View], train: bool, output: str, box: Box | None = None
    ) -> None:
        if output not in OUTPUTS:
            raise unknown("output", output, OUTPUTS)
        self.to_pixels = output == "rgb"
        self.dtype = torch.uint8 if self.to_pixels else torch.int16
        crops = [view.crop or Crop() for view in views]
        self.levels = crops[0].levels
        if any(crop.levels != self.levels for crop in crops):
            raise InputError("All views share one decode, so their crops need the same levels.")
        if self.to_pixels and any(crop.blocks for crop in crops):
            raise InputError('Crops on the block grid need output="tiles".')
        self.shapes = [self._shape(view.size) for view in views]
        """For each view, the shape of one image."""
        self.views, tables = np.zeros(len(views), VIEW), []
        self.operations: list[Operation] = []
        """The operation of each of `steps`."""
        for number, view in enumerate(views):
            policy = make_policy(view.augment)
            tables.append(policy.table(self.to_pixels))
            steps = len(self.operations), len(tables[-1]), policy.draws
            crop = crops[number].record(train, box)
            self.views[number] = (*pixel_size(view.size), self.to_pixels, crop, *steps)
            self.operations += [step.operation for step in policy.parsed()]
        self.steps = np.concatenate(tables, dtype=STEP)

    def _shape(self, size: Size) -> tuple[int, ...]:
        return (3, *pixel_size(size)) if self.to_pixels else (*tile_grid(size), *TILE_SHAPE)

    def kernels(self) -> Array:
        """For a renderer, the address of each step's operation in this process."""
        chosen = (each.pixel_kernel if self.to_pixels else each.kernel for each in self.operations)
        return np.array([each.address for each in chosen], np.int64)

    def __call__(self, key: int, width: int, height: int) -> Array:
        """A `PLAN` for each view of an upright picture of this size."""
        plans = np.zeros(len(self.views), PLAN)
        _plan(self.views, self.steps, np.uint64(key), width, height, plans)
        return plans


@kernel
def plan_views(
    views: Array, steps: Array, key: np.uint64, width: int, height: int, plans: Array
) -> None:
    """Fill in `plans`. A view's random draws depend on its place in the list, not on the others."""
    for number in range(views.size):
        view, plan = views[number], plans[number]
        own_key = derive_key(key, number) if number else key
        plan.height, plan.width, plan.to_pixels = view.height, view.width, view.to_pixels
        box = choose_box(view.crop, own_key, width, height, view.width, view.height)
        plan.box[0], plan.box[1], plan.box[2], plan.box[3] = box
        plan.flip = is_flipped(view.crop, own_key)
        plan.filter = SUBBAND if view.crop.blocks else TRIANGLE
        _draw_actions(view, steps[view.first_step : view.first_step + view.steps], own_key, plan)


@kernel
def _draw_actions(view: Record, steps: Array, key: np.uint64, plan: Record) -> None:
    ruled_out, is_taken, plan.action_count = 0, False, 0
    for turn in range(view.draws or steps.size):  # A policy has at most `MAX_STEPS` of either.
        draw = CROP_DRAWS + 6 * turn
        number = _draw_step(steps, ruled_out, uniform(key, draw)) if view.draws else turn
        if number < 0:
            continue
        step = steps[number]
        if not step.is_joined:
            is_taken = uniform(key, draw + 1) < step.probability
        if is_taken:
            ruled_out |= step.rules_out
            action = plan.actions[plan.action_count]
            plan.action_count += 1
            action.step = view.first_step + number
            action.amount = step.low + (step.high - step.low) * uniform(key, draw + 2)
            if step.signed and uniform(key, draw + 3) < 0.5:
                action.amount = -action.amount
            action.center[0], action.center[1] = uniform(key, draw + 4), uniform(key, draw + 5)


@kernel
def _draw_step(steps: Array, ruled_out: int, chance: float) -> int:
    """One of the steps that are still allowed, or -1."""
    allowed = 0
    for number in range(steps.size):
        allowed += steps[number].family & ruled_out == 0
    left = int(chance * allowed)
    for number in range(steps.size):
        left -= steps[number].family & ruled_out == 0
        if left < 0:
            return number
    return -1


@exported(VIEWS_TYPE, STEPS_TYPE, types.uint64, types.int64, types.int64, PLANS_TYPE)
def _plan(
    views: Array, steps: Array, key: np.uint64, width: int, height: int, plans: Array
) -> None:
    plan_views(views, steps, key, width, height, plans)
