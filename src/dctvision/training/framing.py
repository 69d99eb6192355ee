"""The framing that a run's settings call for. Runs of 0.1.0 have no `flip`, `fit` or `levels`."""

from dctvision.settings.framing import FramingSettings
from dctvision.transforms.crop import Crop


def crop_of(settings: FramingSettings) -> Crop:
    return Crop(
        (settings.min_area or Crop.area[0], 1.0),
        flip=Crop.flip if settings.flip is None else settings.flip,
        center=settings.center_crop,
        stretch=settings.fit == "stretch",
        pad=settings.fit == "pad",
        levels=settings.levels,
        blocks=settings.block_crop,
    )
