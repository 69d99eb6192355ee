"""Which model, how it is fed, and how it is trained. A field's own default is how 0.1.0 ran."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from dctvision.settings.base import Count, Names, Positive, Settings, Weight, Whole
from dctvision.settings.framing import FramingSettings
from dctvision.settings.methods import SOLVED_METHODS, MethodSettings
from dctvision.settings.splitting import SplitSettings

DEFAULT_MODEL = "vit_small_patch16_224.augreg_in21k_ft_in1k"

_FIXED_VIEW = {"augment": ["none"], "min_area": 1}
_LIGHT_VIEW = {"augment": ["light"], "min_area": 0.35}
_BY_REGIME: dict[str, dict[str, Any]] = {
    "solved": _FIXED_VIEW,
    "frozen": {"epochs": 60, "batch_size": 64, "lr": 1e-2, **_FIXED_VIEW},
    "fine-tuning": _LIGHT_VIEW,  # training/defaults.py fills in the rest.
    "plain fine-tuning": {"epochs": 10, "batch_size": 32, "lr": 1e-4, **_LIGHT_VIEW},
    "scratch": {
        "epochs": 100,
        "batch_size": 128,
        "lr": 1e-3,
        "augment": ["jpeg-s"],
        "min_area": 0.08,
    },
}


class MachineSettings(Settings):
    heading: ClassVar[str] = "Machine"

    device: str | None = None
    """cpu, cuda, cuda:1 or mps. By default the best there is."""
    threads: Count | None = None
    """Loader threads. By default one per core, up to 16."""


class ModelSettings(Settings):
    heading: ClassVar[str] = "Model"

    model: str = DEFAULT_MODEL
    """One of ours, such as jpeg_ti or nico_convnet, or any of timm's."""
    pretrained: bool | None = None
    """Start from published weights. By default, if the model is timm's."""
    size: Count | None = None
    """The side of the input in pixels, a multiple of 16. By default the model's own."""


class ArchitectureSettings(ModelSettings):
    heading: ClassVar[str] = "Model"

    freeze: bool = False
    """Train the head alone, on features that are computed once."""
    neck: Whole | None = None
    """The width of a tanh layer before the head. By default 50 if the method needs one."""
    embedding: Literal["grouped", "separate", "concatenated"] | None = None
    """For the jpeg_* models. By default grouped."""
    subblock: bool | None = None
    """For the jpeg_* models: sub-block conversion, which is on by default."""
    patch: Count | None = None
    """For the paper's ViTs: 4, 8 or, by default, 16."""


class InferenceSettings(FramingSettings, MachineSettings, ArchitectureSettings):
    """All that it takes to build a model and show it pictures."""

    heading: ClassVar[str] = "Machine"

    precision: Literal["mixed", "fp32", "bf16", "fp16"] | None = None
    """By default mixed: 16 bits on a GPU, or on a CPU with native bf16, and fp32 elsewhere."""
    micro_batch: Count | None = None
    """The most images that one rank works on at once; gradients are accumulated."""
    input_form: Literal["tiles", "pixels"] | None = None
    """What the loader gives the model. By default whichever is quicker."""
    pipeline: Literal["dct", "rgb", "rgb-encode"] = "dct"
    """dct is our loader. rgb is a baseline that decodes with Pillow, and rgb-encode adds a DCT."""
    seed: int = 0
    """The seed of every random choice."""

    def with_defaults(self, pretrained: bool) -> Self:
        return self.but(pretrained=pretrained)


class AugmentSettings(Settings):
    heading: ClassVar[str] = "Augmentation"

    augment: Names | None = None
    """A policy (none, light, jpeg-ti, jpeg-s, randaugment), or steps such as blur:0.5..2@0.3."""
    draws: Whole | None = None
    """Draw this many of the operations for each image, as RandAugment does, rather than all."""
    magnitude: Annotated[float, Field(ge=0, le=10)] | None = None
    """The strength of the operations, from 0 to 10."""


class MixSettings(Settings):
    heading: ClassVar[str] = "Augmentation"

    mixup: Weight = 0
    """Mixup's alpha; 0 for none."""
    cutmix: Weight = 0
    """CutMix's alpha; 0 for none. With both, each batch gets one at random."""


class LoopSettings(Settings):
    heading: ClassVar[str] = "Training"

    schedule: Literal["progressive", "plain"] | None = None
    """By default progressive: fewer patches or smaller pictures first, and whole pictures last.
    plain shows whole pictures throughout."""
    epochs: Count | None = None
    """By default 6 to fine-tune a ViT and 9 for other models, fewer on large data, and 100 from
    scratch."""
    max_steps: Count | None = None
    """End the schedule after this many steps, if that is sooner."""
    batch_size: Count | None = None
    """Images per step, over all ranks. By default 16 to fine-tune, more on large data, and 128
    from scratch."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    """AdamW, or SGD with a momentum of 0.9."""
    lr: Positive | None = None
    """The peak learning rate. By default at most 2e-4 to fine-tune, and 1e-3 from scratch."""
    head_lr: Positive | None = None
    """The peak rate of the new layers. By default lr, and more than that to fine-tune."""
    layer_decay: Annotated[float, Field(gt=0, le=1)] | None = None
    """Each layer's learning rate over the next one's. Fine-tuning suits it to the model."""
    weight_decay: Weight = 0.05
    """The weight decay, as PyTorch defines it. It applies to weight matrices only."""
    warmup: Weight = 0.1
    """Steps of warm-up, or if under 1, a share of all steps. The rate then falls to zero."""
    clip: Weight = 1.0
    """The largest norm of the gradient; 0 for no limit."""
    compile: bool | None = None
    """Use torch.compile. By default on a GPU, if the run is long enough to repay it."""
    tensorboard: bool = False
    """Log to the run's folder `tensorboard`."""


class TrainSettings(
    MethodSettings, MixSettings, AugmentSettings, LoopSettings, InferenceSettings, SplitSettings
):
    @property
    def solves_head(self) -> bool:
        """Whether the head is solved exactly. Any option of the loop asks for the loop."""
        options = self.model_dump(include=set(LoopSettings.model_fields), exclude_defaults=True)
        asks = any(value is not False for value in options.values())
        return self.freeze and self.method in SOLVED_METHODS and not self.neck and not asks

    @property
    def is_progressive(self) -> bool:
        return self.schedule == "progressive"

    def with_defaults(self, pretrained: bool) -> Self:
        """Fill in what depends on whether we freeze, fine-tune or start from scratch."""
        regime = self._regime(pretrained)
        defaults = dict(_BY_REGIME[regime], pretrained=pretrained)
        if regime != "solved":
            defaults["schedule"] = "plain" if self.freeze else "progressive"
        if regime not in ("solved", "fine-tuning"):
            lr = self.lr or defaults["lr"]
            defaults["head_lr"] = 10 * lr if regime == "plain fine-tuning" else lr
        return self.filled(**defaults)

    def filled(self, **defaults: Any) -> Self:
        """With these values for the settings that have none yet."""
        return self.but(**{k: v for k, v in defaults.items() if getattr(self, k) is None})

    def _regime(self, pretrained: bool) -> str:
        if self.freeze:
            return "solved" if self.solves_head else "frozen"
        if not pretrained:
            return "scratch"
        return "plain fine-tuning" if self.schedule == "plain" else "fine-tuning"


CAN_CHANGE_ON_RESUME = {"device", "threads", "compile", "micro_batch", "tensorboard"}
