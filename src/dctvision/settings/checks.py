"""Settings of the commands that examine data."""

from dctvision.settings.data import DataSettings
from dctvision.settings.training import MachineSettings, ModelSettings


class AuditSettings(MachineSettings, ModelSettings, DataSettings):
    ni: bool = True
    """Measure NI, with the features of --model. It needs splits or contexts."""
    seed: int = 0
    """Of every random choice."""
