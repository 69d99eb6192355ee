"""Settings of the commands that preview and time the loader."""

from typing import Annotated, Literal

from pydantic import Field

from dctvision.settings.base import Count, Positive
from dctvision.settings.data import DataSettings
from dctvision.settings.training import AugmentSettings, MachineSettings


class PreviewSettings(AugmentSettings, DataSettings):
    operations: bool = False
    """Show one image under each operation, beside its RGB counterpart, rather than a batch."""
    count: Annotated[int, Field(ge=1, le=256)] = 24
    """The number of images in the batch."""
    size: Annotated[int, Field(le=512)] = 224
    """The side of each picture in pixels, a multiple of 16."""
    seed: int = 0
    """The seed of every random choice."""


class BenchSettings(AugmentSettings, MachineSettings, DataSettings):
    model: str = "jpeg_ti"
    """The model to time, which is one of ours or any of timm's. Its weights are random."""
    size: Count | None = None
    """The side of the input in pixels, a multiple of 16. By default the model's own."""
    batch_size: Count | None = None
    """Images per batch. The default is 256 on a GPU, and 16 on a CPU."""
    precision: Literal["fp32", "bf16", "fp16"] | None = None
    """The number format to compute in. The default is the device's 16-bit type, if it has one."""
    compile: bool = False
    """Use torch.compile, which makes a GPU faster."""
    seconds: Positive = 2
    """How long each measurement lasts, after warming up."""
