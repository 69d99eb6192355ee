"""Augmentations on coefficients. Each is a function on a batch, and a step of a loader's policy."""

from dctvision.transforms.ops.color import (
    autosaturation,
    chroma_drop,
    color,
    grayscale,
    hue,
    saturation,
)
from dctvision.transforms.ops.frequency import freq_enhance, jpeg_quality, midfreq, sharpness
from dctvision.transforms.ops.layout import (
    cutout,
    hflip,
    rotate90,
    translate_x,
    translate_y,
    vflip,
)
from dctvision.transforms.ops.spectral import dft_rotate, dft_shear_x, dft_shear_y
from dctvision.transforms.ops.tone import (
    autocontrast,
    brightness,
    contrast,
    equalize,
    exact_brightness,
    exact_contrast,
    invert,
    posterize,
    solarize,
    solarize_add,
)
from dctvision.transforms.ops.warp import blur, rotate, shear_x, shear_y
