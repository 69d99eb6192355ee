"""Which trials a comparison has, and what each is asked to do. It imports no PyTorch."""

import itertools
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import quote

from dctvision.base.errors import InputError, unknown
from dctvision.data.dataset import Dataset
from dctvision.settings.base import flag
from dctvision.settings.comparison import CompareSettings
from dctvision.settings.conflicts import check_conflicts
from dctvision.settings.data import DataSettings
from dctvision.settings.methods import check_options, default_method, own_options
from dctvision.settings.splitting import SplitSettings
from dctvision.settings.training import TrainSettings
from dctvision.splits.assignment import check_request
from dctvision.workflows.common import Data
from dctvision.workflows.train import open_for_training

_OF_SPLITTING = SplitSettings.model_fields.keys() - DataSettings.model_fields.keys()


class Trial(NamedTuple):
    """One run of a comparison."""

    value: str
    """The value of the swept setting, or an empty string if nothing is swept."""
    method: str
    seed: int


class Design:
    """The plan of a comparison. Making one checks everything that needs no model.

    Args:
        flags: The settings that were given directly, rather than in a file.
    """

    def __init__(self, data: Data, chosen: CompareSettings, flags: Collection[str]) -> None:
        self.chosen, self.key = chosen, (chosen.sweep or "").replace("-", "_")
        self._check(flags)
        self.flags = set() if self.key == "augment" else {*flags, self.key}
        """The settings that must act in every trial."""
        self.values = list(dict.fromkeys(chosen.values)) or [""]
        self.sources = self._open(data)
        """The data for each value. It differs only in a sweep of how data is read."""
        first = self.sources[self.values[0]]
        if self.key == "hold_out" and not chosen.values:
            self.values = _contexts_of(first)
            self.sources = dict.fromkeys(self.values, first)
        mixes = any(each.mixup or each.cutmix for each in map(self._with_value, self.values))
        usual = default_method(len(first.context_names), mixes)
        self.methods = list(dict.fromkeys(["erm", *(chosen.methods or [usual])]))
        self.seeds = range(chosen.seed, chosen.seed + chosen.seeds)
        check_options(chosen, [method.partition("@")[0] for method in self.methods], self.key)
        for value, method in itertools.product(self.values, self.methods):
            settings = self.settings(Trial(value, method, chosen.seed))
            check_conflicts(settings)
            check_request(self.sources[value], settings)

    def trials(self) -> list[Trial]:
        return [Trial(v, m, s) for v in self.values for s in self.seeds for m in self.methods]

    def name(self, trial: Trial) -> str:
        """The trial's folder, below `trials`."""
        value = [f"{self.key}={trial.value}"] if self.key else []
        parts = [*value, trial.method, f"seed-{trial.seed}"]
        return "/".join(quote(part, safe="=+@") for part in parts)

    def settings(self, trial: Trial) -> TrainSettings:
        """What `train` would be asked for. Data with nothing held out gets a random test set."""
        method, _, model = trial.method.partition("@")
        settings = self._with_value(trial.value).but(method=method, seed=trial.seed)
        settings = own_options(settings.but(model=model) if model else settings)
        source = self.sources[trial.value]
        has_test = settings.is_biased or settings.carves_test or source.has_splits
        return settings if has_test or settings.test_share == 0 else settings.but(bias="minimum")

    @property
    def fixes_train_size(self) -> bool:
        """Whether all values of the sweep train on the same number of images.

        A sweep of held-out contexts does not by default, as papers train on all other contexts.
        """
        if self.chosen.same_train_size is None:
            return self._can_fix_train_size() and self.key in _OF_SPLITTING - {"hold_out"}
        return self.chosen.same_train_size

    def _can_fix_train_size(self) -> bool:
        is_free = self.chosen.train_size is None and self.key != "train_size"
        return is_free and self.key in SplitSettings.model_fields

    def _with_value(self, value: str) -> TrainSettings:
        settings = TrainSettings.part_of(self.chosen)
        return settings.but(**{self.key: value}) if value else settings

    def _open(self, data: Data) -> dict[str, Dataset]:
        if self.key in DataSettings.model_fields:
            return {v: open_for_training(data, self._with_value(v)) for v in self.values}
        return dict.fromkeys(self.values, open_for_training(data, self.chosen))

    def _check(self, flags: Collection[str]) -> None:
        chosen, sweepable = self.chosen, TrainSettings.model_fields.keys() - {"method", "seed"}
        if chosen.method:
            raise InputError("compare takes --methods, not --method.")
        if self.key and self.key not in sweepable:
            raise unknown("setting to sweep", chosen.sweep, sorted(sweepable))
        is_paired = bool(self.key) == bool(chosen.values) or self.key == "hold_out"
        if not is_paired or "" in chosen.values:
            raise InputError("--sweep and --values go together.")
        if self.key in flags:
            raise InputError(f"{flag(self.key)} is swept, so give it through --values alone.")
        if self.key == "model" and any("@" in method for method in chosen.methods):
            raise InputError("--sweep model does nothing for a method that names its own model.")
        if chosen.same_train_size is not None and not self._can_fix_train_size():
            raise InputError(
                "--same-train-size needs a --sweep of how the data is split, and no --train-size."
            )


def _contexts_of(data: Dataset) -> list[str]:
    if len(data.context_names) < 2:
        raise InputError(
            f"--sweep hold-out leaves out each context in turn, and {data.name} has fewer than two."
            " Name them with --layout or --context."
        )
    return data.context_names
