"""Making a user's own timm model take tiles."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

from timm.layers import PatchEmbed
from timm.models import beit, cait, eva, swin_transformer, swin_transformer_v2
from timm.models.vision_transformer import VisionTransformer
from timm.models.vision_transformer_relpos import VisionTransformerRelPos
from torch import Tensor, nn

from dctvision.base.errors import InputError
from dctvision.dct.tiles import is_tiles
from dctvision.models.folding import FoldedPatchEmbed, fits_tiles
from dctvision.models.inputs import NormalizedRgb, normalize

Model = TypeVar("Model", bound=nn.Module)

_ONLY_EMBEDDING_SEES_PIXELS = (
    *(VisionTransformer, VisionTransformerRelPos, beit.Beit, cait.Cait, eva.Eva),
    *(swin_transformer.SwinTransformer, swin_transformer_v2.SwinTransformerV2),
)
_METHODS_ON_IMAGES = ("forward", "forward_features", "forward_intermediates")


def convert(
    model: Model, mean: Sequence[float] | None = None, std: Sequence[float] | None = None
) -> Model:
    """Make a timm model take a loader's batches, as tiles or as uint8 pixels.

    The model is changed in place and returned. It keeps its class, methods, parameters and state
    keys, and it still takes normalised float pixels, for which it answers exactly as before.

    Args:
        mean: What the model's training subtracted from pixels in [0, 1]. By default, timm's record.
        std: What its training then divided them by.
    """
    if hasattr(model, "input_mean"):
        if mean is not None or std is not None:
            raise InputError("The model is converted already, so its mean and std are fixed.")
        return model
    normalized = normalization(model, mean, std)
    fold(model, normalized)
    # Buffers, not a layer: some models run each of their children in turn.
    model.register_buffer("input_mean", normalized.mean, persistent=False)
    model.register_buffer("input_std", normalized.std, persistent=False)
    for name in _METHODS_ON_IMAGES:
        if hasattr(type(model), name):
            setattr(model, name, partial(_call, model, name))  # It can be copied and pickled.
    return model


def fold(model: Any, normalized: NormalizedRgb) -> None:
    """Let the patch embedding read tiles, if it can and no other layer looks at the picture."""
    embedding = getattr(model, "patch_embed", None)
    is_plain = isinstance(model, _ONLY_EMBEDDING_SEES_PIXELS) and type(embedding) is PatchEmbed
    if is_plain and fits_tiles(embedding):
        model.patch_embed = FoldedPatchEmbed(embedding, normalized)


def is_folded(model: nn.Module) -> bool:
    return isinstance(getattr(model, "patch_embed", None), FoldedPatchEmbed)


def normalization(
    model: nn.Module, mean: Sequence[float] | None = None, std: Sequence[float] | None = None
) -> NormalizedRgb:
    """The layer that gives a model the pixels that it expects."""
    config = getattr(model, "pretrained_cfg", {})
    mean = config.get("mean") if mean is None else mean
    std = config.get("std") if std is None else std
    if mean is None or std is None:
        raise InputError(
            f"This {type(model).__name__} does not record how its pixels are normalised, as models"
            " from timm.create_model do. Pass `mean` and `std`."
        )
    first = next((layer for layer in model.modules() if isinstance(layer, nn.Conv2d)), None)
    channels = getattr(model, "in_chans", 1 if first is not None and first.in_channels == 1 else 3)
    if channels != 3:
        raise InputError(f"The model takes {channels} channels, and loaders give 3.")
    return NormalizedRgb(mean, std).to(next(model.parameters()))


def _call(model: Any, name: str, x: Tensor, *arguments: Any, **options: Any) -> Any:
    """Run a method of the model's class, on a form of the images that it understands."""
    folds = is_tiles(x) and is_folded(model)
    # `forward_intermediates` reads the size off its input, so it needs pixels. Unclipped, they
    # give what the folded embedding gives.
    is_ready = name != "forward_intermediates" if folds else x.is_floating_point() and x.ndim == 4
    if not is_ready:
        x = normalize(x, model.input_mean, model.input_std, clamp=not folds)
    return getattr(type(model), name)(model, x, *arguments, **options)
