"""Policies: which operations a sample gets, and by how much."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dctvision.base.errors import InputError, unknown
from dctvision.common.arrays import Array
from dctvision.native.hashing import uniform
from dctvision.native.jit import Record, kernel
from dctvision.transforms.crop import CROP_DRAWS
from dctvision.transforms.ops.registry import (
    OPERATIONS,
    Amount,
    Operation,
    call_operation,
    find_operation,
)

STEP = np.dtype(
    [
        ("address", np.int64),
        ("low", np.float64),
        ("high", np.float64),
        ("probability", np.float64),
        ("signed", np.bool_),
        ("family", np.int64),  # Once a family of 1 or 2 is drawn, those in `rules_out` are not.
        ("rules_out", np.int64),
    ],
    align=True,
)
_GREY, _COLORFUL = (1, 3), (2, 1)
_EXCLUSIONS = {"grayscale": _GREY} | dict.fromkeys(
    ["color", "autosaturation", "chroma-drop"], _COLORFUL
)


@dataclass(frozen=True)
class Step:
    """One operation of a policy. As text: `name`, `name:amount` or `name:low..high`, then `@p`."""

    operation: Operation
    amount: Amount | None = None
    """A value or a range. By default the policy's magnitude sets it, and its sign is random."""
    probability: float = 1.0

    @staticmethod
    def parse(step: "str | Operation | Step") -> "Step":
        if not isinstance(step, str):
            return step if isinstance(step, Step) else Step(step)
        rest, _, chance = step.partition("@")
        name, _, amounts = rest.partition(":")
        operation = find_operation(name)
        try:
            low, _, high = amounts.partition("..")
            amount = (float(low), float(high or low)) if amounts else None
            probability = float(chance or 1)
        except ValueError:
            raise InputError(f"{step!r} should look like 'blur:0.5..2@0.3'.") from None
        return Step(operation, amount, probability)

    def __post_init__(self) -> None:
        if self.amount is not None:
            self.operation.check_amounts(self.amount)
        if not 0 <= self.probability <= 1:
            raise InputError(f"{self.operation.name}: {self.probability} is not a probability.")

    @property
    def signed(self) -> bool:
        return self.operation.signed and self.amount is None

    def amounts(self, magnitude: float) -> tuple[float, float]:
        """The range that the amount is drawn from, before any random sign."""
        amount, rule = self.amount, self.operation.at_magnitude
        if amount is None:
            amount = rule(magnitude / 10) if rule else 0
        return amount if isinstance(amount, tuple) else (amount, amount)


@dataclass(frozen=True)
class Policy:
    """Steps that run in order or, given `draws`, are drawn from as in RandAugment."""

    steps: Sequence[str | Operation | Step] = ()
    draws: int = 0
    magnitude: float = 3
    """From 0 to 10."""

    def __post_init__(self) -> None:
        if not 0 <= self.magnitude <= 10 or self.draws < 0:
            raise InputError("A policy needs a magnitude from 0 to 10, and 0 or more draws.")

    def parsed(self) -> list[Step]:
        return [Step.parse(step) for step in self.steps]

    def table(self) -> Array:
        """The policy as kernels read it."""
        rows = []
        for step in self.parsed():
            draw = (*step.amounts(self.magnitude), step.probability, step.signed)
            exclusion = _EXCLUSIONS.get(step.operation.name, (0, 0))
            rows.append((step.operation.kernel.address, *draw, *exclusion))
        return np.array(rows, STEP)


_CORE = (
    "autocontrast autosaturation brightness contrast color midfreq posterize grayscale"
    " chroma-drop translate-x translate-y cutout rotate90"
).split()
_RGB_LIST = (
    "autocontrast equalize invert posterize solarize solarize-add exact-brightness exact-contrast"
    " saturation sharpness translate-x translate-y shear-x shear-y rotate cutout"
).split()
POLICIES = {
    "none": Policy(),
    "light": Policy(
        ["exact-brightness:-0.2..0.2", "exact-contrast:-0.2..0.2", "saturation:-0.2..0.2"]
    ),
    "jpeg-ti": Policy([*_CORE, "solarize-add"], draws=2),
    "jpeg-s": Policy([*_CORE, "sharpness"], draws=2),
    "randaugment": Policy(_RGB_LIST, draws=2, magnitude=9),
}
PolicyLike = Policy | str | Sequence[str | Operation | Step] | None


def make_policy(
    policy: PolicyLike, draws: int | None = None, magnitude: float | None = None
) -> Policy:
    """Resolve a policy's name or a list of steps, and override its settings."""
    if not isinstance(policy, Policy):
        steps = [policy] if isinstance(policy, str) else list(policy or ())
        name = steps[0] if len(steps) == 1 and isinstance(steps[0], str) else ""
        if name.replace("-", "").isalnum() and name not in {*POLICIES, *OPERATIONS}:
            raise unknown("policy or augmentation", name, [*POLICIES, *OPERATIONS])
        policy = POLICIES.get(name, Policy(steps))
    policy.parsed()  # Fails now, rather than at the first batch.
    if draws is not None:
        policy = replace(policy, draws=draws)
    return policy if magnitude is None else replace(policy, magnitude=magnitude)


@kernel
def apply_policy(canvas: Record, steps: Array, draws: int, key: np.uint64) -> None:
    ruled_out = 0
    for turn in range(draws or steps.size):
        draw = CROP_DRAWS + 6 * turn
        number = _draw_step(steps, ruled_out, uniform(key, draw)) if draws else turn
        if number >= 0 and uniform(key, draw + 1) < steps[number].probability:
            step = steps[number]
            ruled_out |= step.rules_out
            amount = step.low + (step.high - step.low) * uniform(key, draw + 2)
            if step.signed and uniform(key, draw + 3) < 0.5:
                amount = -amount
            canvas.center_y, canvas.center_x = uniform(key, draw + 4), uniform(key, draw + 5)
            call_operation(step.address, canvas, amount)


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
