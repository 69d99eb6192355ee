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
    """How many training images a class has in its dominant context for each one in another
    context, such as 5 or 5:1."""
    test_ratio: Ratio | None = None
    """The same ratio for the test set. The default is 1."""
    train_contexts: Count | None = None
    """For compositional bias: how many contexts each class trains on. The default is all but
    one."""
    test_contexts: Count | None = None
    """For compositional bias: test each class only on this many contexts that it never trained
    on."""
    confounders: Count | None = None
    """For adversarial bias: how many misleading contexts each class has. The default is 1."""
    target: str | None = None
    """For adversarial bias: mislead about this class alone, as the NICO paper does."""
    train_size: Count | None = None
    """The exact number of training images. By default as many as fit."""
    test_size: Count | None = None
    """The exact number of test images. By default as many as fit."""
    test_share: Share | None = None
    """The share of each group to test on. With --bias the default is 0.2, or 0.3 if the bias is
    proportional or compositional."""
    val_share: Share | None = None
    """The share of the training images to validate on. By default 0.15, and less for large data."""
    val_like: Literal["train", "test"] = "train"
    """Whether validation images are mixed like the training or the test images. With `test`,
    results are marked as oracle, since they use knowledge of the test set."""
    keep_together: Names = []  # noqa: RUF012
    """Columns, such as a video's name, whose images must all go into the same split. Columns
    called patient or subject count without being named, unless this is `none`."""
    find_duplicates: bool = True
    """Read every image first, so that all copies of a picture go into the same split."""
    seed: int = 0
    """The seed of every random choice."""

    @property
    def is_biased(self) -> bool:
        """Whether new splits replace any that come with the data."""
        return bool(self.bias or self.hold_out)

    @property
    def carves_test(self) -> bool:
        return bool(self.test_share or self.test_size)
