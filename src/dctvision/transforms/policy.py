"""Policies: which operations a sample gets, and by how much."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dctvision.base.errors import InputError, unknown
from dctvision.common.arrays import Array
from dctvision.transforms import pixel_ops  # noqa: F401
from dctvision.transforms.ops.registry import (
    OPERATIONS,
    Amount,
    Operation,
    find_operation,
)

MAX_STEPS = 64
STEP = np.dtype(
    [
        ("low", np.float64),
        ("high", np.float64),
        ("probability", np.float64),
        ("signed", np.bool_),
        ("is_joined", np.bool_),
        ("family", np.int64),  # A bit. It is 0 for a step that nothing rules out.
        ("rules_out", np.int64),  # The families that cannot be drawn after this step.
    ],
    align=True,
)
# Each is (family, rules_out). A picture is not both made grey and changed in colour.
_GREY, _COLORFUL = (1, 3), (2, 1)
_EXCLUSIONS = {"grayscale": _GREY} | dict.fromkeys(
    ["color", "autosaturation", "chroma-drop"], _COLORFUL
)


@dataclass(frozen=True)
class Step:
    """One operation of a policy. As text: `name`, `name:amount` or `name:low..high`, then `@p`.

    Steps that are joined by `&` share the `@p` at their end, and run all together or not at all.
    """

    operation: Operation
    amount: Amount | None = None
    """A value or a range. By default the policy's magnitude sets it, and its sign is random."""
    probability: float = 1.0
    is_joined: bool = False
    """Whether it runs exactly when the step before it does."""

    @staticmethod
    def parse(step: "str | Operation | Step") -> "list[Step]":
        if not isinstance(step, str):
            return [step if isinstance(step, Step) else Step(step)]
        rest, _, chance = step.partition("@")
        return [Step._parse(step, part, chance, n > 0) for n, part in enumerate(rest.split("&"))]

    @staticmethod
    def _parse(step: str, part: str, chance: str, is_joined: bool) -> "Step":
        name, _, amounts = part.partition(":")
        operation = find_operation(name)
        try:
            low, _, high = amounts.partition("..")
            amount = (float(low), float(high or low)) if amounts else None
            probability = float(chance or 1)
        except ValueError:
            raise InputError(f"{step!r} should look like 'blur:0.5..2@0.3'.") from None
        return Step(operation, amount, probability, is_joined)

    def __post_init__(self) -> None:
        if self.amount is not None:
            self.operation.check_amounts(self.amount)
        if not 0 <= self.probability <= 1:
            raise InputError(f"{self.operation.name}: {self.probability} is not a probability.")

    @property
    def signed(self) -> bool:
        return self.operation.signed and self.amount is None

    def amounts(self, magnitude: float, on_pixels: bool = False) -> tuple[float, float]:
        """The range that the amount is drawn from, before any random sign."""
        amount, operation = self.amount, self.operation
        rule = operation.pixel_at_magnitude if on_pixels else operation.at_magnitude
        if amount is None:
            amount = rule(magnitude / 10) if rule else 0
        return amount if isinstance(amount, tuple) else (amount, amount)


@dataclass(frozen=True)
class Policy:
    """Steps that run in order or, given `draws`, are drawn from as in RandAugment."""

    steps: Sequence[str | Operation | Step] = ()
    """Operations, each as `name`, `name:amount` or `name:low..high`, and then `@probability`."""
    draws: int = 0
    """How many of the steps to draw at random for each picture. With 0, all run in order."""
    magnitude: float = 3
    """The strength of the steps that give no amount of their own, from 0 to 10."""

    def __post_init__(self) -> None:
        if not 0 <= self.magnitude <= 10 or self.draws < 0:
            raise InputError("A policy needs a magnitude from 0 to 10, and 0 or more draws.")

    def parsed(self) -> list[Step]:
        steps = [each for step in self.steps for each in Step.parse(step)]
        if max(len(steps), self.draws) > MAX_STEPS:
            raise InputError(f"A policy has at most {MAX_STEPS} steps, and as many draws.")
        if self.draws and any(step.is_joined for step in steps):
            raise InputError("A policy that draws its steps cannot join them with `&`.")
        return steps

    def table(self, on_pixels: bool) -> Array:
        """The policy as kernels read it."""
        rows = []
        for step in self.parsed():
            draw = (*step.amounts(self.magnitude, on_pixels), step.probability, step.signed)
            rows.append((*draw, step.is_joined, *_EXCLUSIONS.get(step.operation.name, (0, 0))))
        return np.array(rows, STEP)


def _jitter(tone: float, saturation: float, degrees: float) -> list[str]:
    """The colour distortion of self-supervised recipes."""
    reach = {"exact-brightness": tone, "exact-contrast": tone, "saturation": saturation}
    steps = [f"{name}:-{most}..{most}" for name, most in (reach | {"hue": degrees}).items()]
    return [" & ".join(steps) + "@0.8", "grayscale@0.2"]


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
    "simclr": Policy([*_jitter(0.8, 0.8, 72), "blur:0.1..2@0.5"]),
    "dino-first": Policy([*_jitter(0.4, 0.2, 36), "blur:0.1..2"]),
    "dino-second": Policy([*_jitter(0.4, 0.2, 36), "blur:0.1..2@0.1", "solarize:0@0.2"]),
    "dino-local": Policy([*_jitter(0.4, 0.2, 36), "blur:0.1..2@0.5"]),
}
PolicyLike = Policy | str | Sequence[str | Operation | Step] | None


def make_policy(
    policy: PolicyLike, draws: int | None = None, magnitude: float | None = None
) -> Policy:
    """Resolve a policy's name or a list of steps, and override its settings."""
    if callable(policy):
        raise InputError(
            "augment takes a policy's name or a list of steps. A function of your own, such as a"
            " torchvision transform, goes in the loader's `transform`."
        )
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
