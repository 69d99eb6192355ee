"""Models by name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import timm

from dctvision.base.errors import InputError, unknown
from dctvision.dct.tiles import MAX_SIZE_PX, tile_grid
from dctvision.models.classifier import Classifier
from dctvision.models.convnets import (
    NICO_WIDTH,
    RESNET_WIDTH,
    ChannelSubset,
    DeconvolutionRfa,
    NicoConvNet,
)
from dctvision.models.encoder import Encoder
from dctvision.models.released import is_checkpoint, read_checkpoint
from dctvision.models.sizes import Size, as_size, sides
from dctvision.models.timm_models import CONFIG, HUB, LOCAL, from_timm
from dctvision.models.transformers import SWIN, PlainVit, Swin

_PAPERS_OPTIONS = {"embedding", "subblock", "patch", "released"}


class _Design(NamedTuple):
    build: Callable[..., Encoder]  # From the size and the options, the encoder.
    width: int
    size: int
    neck: int = 0
    options: tuple[str, ...] = ()
    published: str | None = None  # The timm model to fold, when pretrained weights are asked for.


def _vit(width: int, **fixed: Any) -> _Design:
    options = ("patch", "released") if fixed else tuple(_PAPERS_OPTIONS)
    return _Design(
        lambda _, **chosen: PlainVit(width, **fixed, **chosen), width, 224, width, options
    )


OWN_MODELS = {
    "jpeg_ti": _vit(192),
    "jpeg_s": _vit(384),
    "rgb_ti": _vit(192, embedding="rgb"),
    "rgb_s": _vit(384, embedding="rgb"),
    "jpeg_swinv2_t": _Design(Swin, 768, 256, 0, ("embedding", "subblock", "released"), SWIN),
    "rgb_swinv2_t": _Design(lambda size: Swin(size, "rgb"), 768, 256, published=SWIN),
    "dct_resnet50_rfa": _Design(lambda _: DeconvolutionRfa(), RESNET_WIDTH, 224),
    "dct_resnet50_24": _Design(lambda _: ChannelSubset(24), RESNET_WIDTH, 448),
    "dct_resnet50_64": _Design(lambda _: ChannelSubset(64), RESNET_WIDTH, 448),
    "nico_convnet": _Design(lambda size: NicoConvNet(size, False), NICO_WIDTH, 64, 50),
    "nico_convnet_bn": _Design(lambda size: NicoConvNet(size, True), NICO_WIDTH, 64, 50),
}


def own_neck(name: str) -> int:
    """The width of the tanh layer that a model has as published, or 0."""
    if is_checkpoint(name):
        name = read_checkpoint(name).blueprint["name"]
    return OWN_MODELS[name].neck if name in OWN_MODELS else 0


def published_framing(name: str) -> dict[str, Any]:
    """The framing settings that a released checkpoint was trained for. Other models have none."""
    return read_checkpoint(name).framing if is_checkpoint(name) else {}


def resolve_name(name: str, pretrained: bool) -> str:
    """The name that will mean the same model later, and from any working directory.

    timm's names get their tag, and paths become absolute.
    """
    if design := OWN_MODELS.get(name):
        if not pretrained:
            return name
        if design.published is None:
            raise InputError(f"{name} has no pretrained weights. Try a timm model, such as a ViT.")
        name = design.published
    if name.startswith(HUB):
        return name
    if is_checkpoint(name):
        return str(Path(name).resolve())
    try:
        tag = timm.get_pretrained_cfg(name, allow_unregistered=False).tag
    except RuntimeError:
        if name.startswith(LOCAL) or Path(name, CONFIG).is_file():
            return LOCAL + str(Path(name.removeprefix(LOCAL)).resolve())
        if Path(name).is_dir():
            raise InputError(
                f"The folder {name} has no {CONFIG}, so it is not a timm model. To start from a"
                " run, export it first: dctvision export RUN --out FOLDER"
            ) from None
        raise unknown("model", name, [*OWN_MODELS, *timm.list_pretrained()]) from None
    return f"{name}.{tag}" if tag and "." not in name else name


def create_model(
    name: str,
    pretrained: bool = False,
    num_classes: int | None = None,
    *,
    size: Size | None = None,
    neck: int | None = None,
    new_head: bool = False,
    trim_edges: bool = False,
    **options: Any,
) -> Classifier:
    """Build a classifier that takes the loader's batches.

    Args:
        name: One of ours, such as `jpeg_ti`; any of timm's, `hf-hub:` and `local-dir:` included;
            the folder of a timm export; or a checkpoint that the authors of "RGB no more" released.
        pretrained: Load the published weights.
        num_classes: By default as published, with the published head. With 0, outputs are features.
        size: The side of the input in pixels, or its (height, width), if not the model's usual.
        neck: The width of a tanh layer before the head; 0 for none. By default as published.
        new_head: Never keep the published head, even if it has `num_classes` outputs.
        trim_edges: If `size` is not a multiple of the patch size, leave out the right and bottom
            edges, as runs saved in format 1 did. By default the picture is resized to fit.
        options: For the paper's transformers `embedding`, `subblock` and `patch`. For timm's
            models, whatever `timm.create_model` takes.
    """
    name, size = resolve_name(name, pretrained), None if size is None else _checked(size)
    design = OWN_MODELS.get(name)
    allowed = design.options if design else set(options) - _PAPERS_OPTIONS
    if strangers := sorted(set(options) - set(() if is_checkpoint(name) else allowed)):
        raise InputError(f"{name} has no option {strangers[0]!r}.")
    if is_checkpoint(name):
        return _from_checkpoint(name, pretrained, num_classes, size, neck, new_head)
    if design is None:
        shape = (num_classes, size, neck or 0, new_head, trim_edges)
        return from_timm(name, pretrained, *shape, **options)
    size, neck = size or design.size, design.neck if neck is None else neck
    tile_grid(size)
    num_classes = 1000 if num_classes is None else num_classes
    model = Classifier(design.build(size, **options), design.width, num_classes, size, neck)
    model.blueprint = {"name": name, "size": size, "neck": neck, **options}
    return model


def _checked(size: Size) -> Size:
    if not all(0 < side <= MAX_SIZE_PX for side in sides(size)):
        raise InputError(f"size is {size}; a side must be from 1 to {MAX_SIZE_PX} pixels.")
    return as_size(*sides(size))


def _from_checkpoint(
    file: str,
    pretrained: bool,
    num_classes: int | None,
    size: Size | None,
    neck: int | None,
    new_head: bool,
) -> Classifier:
    """The released tanh layer stays if `neck` is its width, and the head if both fit."""
    checkpoint = read_checkpoint(file)
    published, (classes, aliases) = own_neck(checkpoint.blueprint["name"]), checkpoint.names
    num_classes = len(classes) if num_classes is None else num_classes
    model = create_model(**checkpoint.blueprint, num_classes=num_classes, size=size, neck=neck)
    model.framing = checkpoint.framing
    if pretrained:
        keeps_neck = neck in (None, published)
        keeps_head = keeps_neck and num_classes == len(classes) and not new_head
        checkpoint.load_into(model, keeps_neck, keeps_head)
        if keeps_head:
            model.classes, model.aliases = classes, aliases
    return model
