"""The default without context labels."""

from dctvision.data.dataset import Dataset
from dctvision.settings.training import TrainSettings
from dctvision.training.methods.base import Method


class Auto(Method, name="auto"):
    """Context labels are never read."""

    def __init__(self, settings: TrainSettings, data: Dataset) -> None:
        super().__init__(settings, data.with_column("context", None))
