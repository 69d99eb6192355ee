"""Training settings that cannot work together, or that would have no effect."""

from dctvision.base.errors import InputError
from dctvision.settings.methods import check_options
from dctvision.settings.training import TrainSettings


def check_conflicts(chosen: TrainSettings) -> None:
    """This needs neither the data nor PyTorch, so a mistake is reported at once."""
    if chosen.method:
        check_options(chosen, [chosen.method])
    augments = chosen.augment not in (None, ["none"]) or chosen.flip
    crops, mixes = chosen.min_area not in (None, 1), chosen.mixup or chosen.cutmix
    if chosen.freeze and (augments or crops or mixes or chosen.draws or chosen.magnitude):
        raise InputError(
            "--freeze computes features once, so it cannot augment, flip, crop or mix."
        )
    if chosen.block_crop and chosen.pipeline != "dct":
        raise InputError("--block-crop needs --pipeline dct.")
    if chosen.block_crop and chosen.fit not in (None, "crop"):
        raise InputError(f"--block-crop frames pictures in its own way, not by --fit {chosen.fit}.")
