"""Each augmentation's counterpart on RGB pixels, for loaders with `output="rgb"`.

Amounts are in the units of the operation on coefficients, so one policy drives both.
"""

from dctvision.transforms.pixel_ops import color, filters, geometry, tone
