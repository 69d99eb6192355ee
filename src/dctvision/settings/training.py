"""How a model is trained."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field

from dctvision.settings.base import Count, Names, Positive, Settings, Weight, Whole
from dctvision.settings.framing import FramingSettings
from dctvision.settings.methods import MethodSettings
from dctvision.settings.splitting import SplitSettings

DEFAULT_MODEL = "vit_small_patch16_224.augreg_in21k_ft_in1k"

_BY_REGIME: dict[str, dict[str, Any]] = {
    "frozen": {"epochs": 60, "batch_size": 64, "lr": 1e-2, "augment": ["none"], "min_area": 1},
    "pretrained": {
        "epochs": 10,
        "batch_size": 32,
        "lr": 1e-4,
        "augment": ["light"],
        "min_area": 0.35,
    },
    "scratch": {
        "epochs": 100,
        "batch_size": 128,
        "lr": 1e-3,
        "augment": ["jpeg-s"],
        "min_area": 0.08,
    },
}


class MachineSettings(Settings):
    device: str | None = None
    """cpu, cuda, cuda:1 or mps. By default the best there is."""
    threads: Count | None = None
    """Loader threads. By default one per core, up to 16."""


class ModelSettings(Settings):
    model: str = DEFAULT_MODEL
    """One of ours, such as jpeg_ti or nico_convnet, or any of timm's."""
    pretrained: bool | None = None
    """Start from published weights. By default, if the model is timm's."""
    size: Count | None = None
    """The side of the input in pixels, a multiple of 16. By default the model's own."""


class AugmentSettings(Settings):
    augment: Names | None = None
    """A policy (none, light, jpeg-ti, jpeg-s, randaugment), or steps such as blur:0.5..2@0.3."""
    draws: Whole | None = None
    """Draw this many of the operations for each image, as RandAugment does, rather than all."""
    magnitude: Annotated[float, Field(ge=0, le=10)] | None = None
    """The strength of the operations, from 0 to 10."""


class TrainSettings(
    MethodSettings, FramingSettings, AugmentSettings, MachineSettings, SplitSettings, ModelSettings
):
    freeze: bool = False
    """Train the head alone, on features that are computed once."""
    epochs: Count | None = None
    """By default 10 for a pretrained model, 60 if frozen, and 100 from scratch."""
    max_steps: Count | None = None
    """End the schedule after this many steps, if that is sooner."""
    batch_size: Count | None = None
    """Images per step, over all ranks. By default 32 pretrained, 64 frozen, 128 from scratch."""
    micro_batch: Count | None = None
    """The most images that one rank works on at once; gradients are accumulated."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    """SGD has a momentum of 0.9."""
    lr: Positive | None = None
    """The peak learning rate. By default 1e-4 for fine-tuning, 1e-2 frozen, 1e-3 from scratch."""
    head_lr: Positive | None = None
    """The same for the new layers. By default 10 times lr for fine-tuning, and otherwise lr."""
    weight_decay: Weight = 0.05
    """Of weight matrices, as PyTorch defines it."""
    warmup: Weight = 0.1
    """Steps of warm-up, or if under 1, a share of all steps. A cosine decay follows."""
    clip: Weight = 1.0
    """The largest norm of the gradient; 0 for no limit."""
    precision: Literal["fp32", "bf16", "fp16"] | None = None
    """By default mixed precision on a GPU, and fp32 elsewhere."""
    compile: bool = False
    """Use torch.compile, which pays on a GPU."""
    tensorboard: bool = False
    """Log to the run's folder `tensorboard`."""

    mixup: Weight = 0
    """Mixup's alpha; 0 for none."""
    cutmix: Weight = 0
    """CutMix's alpha; 0 for none. With both, each batch gets one at random."""
    pipeline: Literal["dct", "rgb", "rgb-encode"] = "dct"
    """Or a baseline: torchvision's RGB pipeline, alone or followed by a DCT."""

    embedding: Literal["grouped", "separate", "concatenated"] | None = None
    """For the jpeg_* models. By default grouped."""
    subblock: bool | None = None
    """For the jpeg_* models: sub-block conversion, which is on by default."""
    patch: Count | None = None
    """For the paper's ViTs: 4, 8 or, by default, 16."""
    neck: Whole | None = None
    """The width of a tanh layer before the head. By default 50 if the method needs one."""

    def with_defaults(self, pretrained: bool) -> Self:
        """Fill in what depends on whether we freeze, fine-tune or start from scratch."""
        regime = "frozen" if self.freeze else "pretrained" if pretrained else "scratch"
        unset = {k: v for k, v in _BY_REGIME[regime].items() if getattr(self, k) is None}
        lr = self.lr or unset["lr"]
        head_lr = self.head_lr or (10 * lr if regime == "pretrained" else lr)
        return self.but(**unset, pretrained=pretrained, head_lr=head_lr)


CAN_CHANGE_ON_RESUME = {"device", "threads", "compile", "micro_batch", "tensorboard"}
