"""How data is split."""

from typing import ClassVar, Literal

from dctvision.settings.base import Count, Names, Ratio, Share
from dctvision.settings.data import DataSettings


class SplitSettings(DataSettings):
    heading: ClassVar[str] = "Splitting"

    bias: Literal["minimum", "proportional", "compositional", "adversarial"] | None = None
    """Make a test set whose contexts differ from training's in this way."""
    hold_out: Names = []  # noqa: RUF012
    """Contexts to test on and never train on, in place of a bias."""
    train_ratio: Ratio | None = None
    """A class's dominant context against each other one, in training: 5 or 5:1."""
    test_ratio: Ratio | None = None
    """That ratio in the test set. By default 1."""
    train_contexts: Count | None = None
    """Compositional bias: how many contexts each class trains on. By default all but one."""
    test_contexts: Count | None = None
    """Compositional bias: test each class only on this many contexts that it never trained on."""
    confounders: Count | None = None
    """Adversarial bias: how many contexts mislead, for each class. By default 1."""
    target: str | None = None
    """Adversarial bias: mislead about this class alone, as the NICO paper does."""
    train_size: Count | None = None
    """The exact number of training images. By default as many as fit."""
    test_size: Count | None = None
    """The exact number of test images. By default as many as fit."""
    test_share: Share | None = None
    """The share of each group to test on. With a bias it is 0.2, or 0.3 given a ratio."""
    val_share: Share | None = None
    """The share of the training images to validate on. By default 0.15, and less for large data."""
    val_like: Literal["train", "test"] = "train"
    """Which distribution validation follows. Results chosen on `test` are marked as oracle."""
    keep_together: Names = []  # noqa: RUF012
    """Columns whose values each stay on one side. Patient and subject do unasked, unless `none`."""
    find_duplicates: bool = True
    """Read every image once, to keep copies of a picture on one side."""
    seed: int = 0
    """The seed of every random choice."""

    @property
    def is_biased(self) -> bool:
        """Whether new splits replace any that come with the data."""
        return bool(self.bias or self.hold_out)

    @property
    def carves_test(self) -> bool:
        return bool(self.test_share or self.test_size)
