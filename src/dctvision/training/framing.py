"""The framing that a run's settings call for."""

from dctvision.settings.framing import FramingSettings
from dctvision.transforms.crop import Crop


def crop_of(settings: FramingSettings) -> Crop:
    area = (settings.min_area or Crop.area[0], 1.0)
    return Crop(area, center=settings.center_crop, blocks=settings.block_crop)
