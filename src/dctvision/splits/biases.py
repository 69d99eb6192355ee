"""The NICO paper's kinds of bias. Each says which groups train, which test, and in what ratio."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dctvision.base.errors import InputError, unknown
from dctvision.common.arrays import Array
from dctvision.settings.base import flag
from dctvision.settings.splitting import SplitSettings
from dctvision.splits.matching import random_ranks, spread

_DOMINANT, _CONTEXTS, _TEST_DOMINANT, _CONFOUNDERS = range(1, 5)  # Streams of random numbers.
_DEFAULT_RATIO = 5.0
_OPTIONS = ("train_ratio", "test_ratio", "train_contexts", "test_contexts", "confounders", "target")


@dataclass(frozen=True)
class Census:
    counts: Array
    """(class, context): how many distinct pictures there are."""
    classes: list[str]
    contexts: list[str]

    @property
    def present(self) -> Array:
        return self.counts > 0

    def fewest_contexts(self) -> tuple[str, int]:
        """The class that has the fewest contexts, and how many it has."""
        held = np.where(self.present.any(1), self.present.sum(1), self.counts.size + 1)
        return self.classes[held.argmin()], int(held.min())


@dataclass(frozen=True)
class Side:
    """The training side or the test side."""

    groups: Array
    """(class, context): whether it draws on the group."""
    dominant: Array | None = None
    """(class, context): each class's dominant context. If None, the data's proportions are kept."""
    ratio: float = 1.0


Bias = Callable[[Census, SplitSettings], tuple[Side, Side]]
BIASES: dict[str, tuple[Bias, tuple[str, ...]]] = {}


def bias(*options: str) -> Callable[[Bias], Bias]:
    """Register a bias, with the settings that it reads."""

    def register(function: Bias) -> Bias:
        BIASES[function.__name__] = function, options
        return function

    return register


def choose_sides(census: Census, settings: SplitSettings) -> tuple[Side, Side]:
    if settings.bias and settings.hold_out:
        raise InputError("--hold-out is a bias of its own. Leave out --bias.")
    unbiased = "minimum" if settings.carves_test else "no_test"
    name = settings.bias or ("hold_out" if settings.hold_out else unbiased)
    function, options = BIASES[name]
    for option in _OPTIONS:
        if getattr(settings, option) is not None and option not in options:
            users = " or ".join(name for name, (_, read) in BIASES.items() if option in read)
            raise InputError(f"{flag(option)} needs --bias {users}.")
    if name not in ("no_test", "minimum") and not census.contexts:
        raise InputError(
            "This split needs contexts, and the data has none. Pass --layout or --context, or"
            " infer them with `dctvision contexts`."
        )
    train, test = function(census, settings)
    _check_test_options(train, test, settings)
    return train, test


def _check_test_options(train: Side, test: Side, settings: SplitSettings) -> None:
    """Refuse the options about the test set that would have no effect on this split."""
    if settings.val_like == "test" and not test.groups.any():
        raise InputError("--val-like test needs a test set. Add --bias or --hold-out.")
    most = int(test.groups.sum(1).max())
    if settings.test_ratio not in (None, 1) and most < 2:
        raise InputError("--test-ratio needs two test contexts in a class, and each has one.")
    if (settings.test_contexts or 0) > most:
        raise InputError(
            f"No class has {settings.test_contexts} unseen contexts. The nearest feasible setting"
            f" is --test-contexts {most}."
        )
    if settings.test_share is None or not test.groups.any():
        return
    if not (train.groups & test.groups).any():
        raise InputError(
            "--test-share divides the groups that training and test share, and this split has"
            " none. --test-size limits the test set."
        )
    if test.dominant is None and settings.test_share == 0:
        raise InputError("--test-share 0 leaves nothing to test on. Leave out --bias.")
    if test.dominant is None and settings.test_size and (train.groups == test.groups).all():
        raise InputError("--test-share and --test-size both set the test set's size. Pass one.")


@bias()
def no_test(census: Census, _: SplitSettings) -> tuple[Side, Side]:
    return Side(census.present), Side(np.zeros_like(census.present))


@bias()
def minimum(census: Census, _: SplitSettings) -> tuple[Side, Side]:
    return Side(census.present), Side(census.present)


@bias()
def hold_out(census: Census, settings: SplitSettings) -> tuple[Side, Side]:
    for name in settings.hold_out:
        if name not in census.contexts:
            raise unknown("context", name, census.contexts)
    held = np.isin(census.contexts, settings.hold_out)
    return Side(census.present & ~held), Side(census.present & held)


@bias("train_ratio", "test_ratio")
def proportional(census: Census, settings: SplitSettings) -> tuple[Side, Side]:
    _need_two_contexts(census)
    dominant = _dominant(census.present, settings.seed, _DOMINANT)
    return (
        Side(census.present, dominant, settings.train_ratio or _DEFAULT_RATIO),
        Side(census.present, dominant, settings.test_ratio or 1),
    )


@bias("train_ratio", "test_ratio", "train_contexts", "test_contexts")
def compositional(census: Census, settings: SplitSettings) -> tuple[Side, Side]:
    """Each class trains on only some of its contexts.

    As in the paper, it is tested on all of them or, given a training ratio, on the unseen ones.
    """
    name, fewest = _need_two_contexts(census)
    count = settings.train_contexts or fewest - 1
    if count >= fewest:
        raise InputError(
            f"The class {name!r} has {fewest} contexts, and one must stay unseen. The nearest"
            f" feasible setting is --train-contexts {fewest - 1}."
        )
    if count == 1 and settings.train_ratio not in (None, 1):
        raise InputError("A ratio needs two contexts. Use --train-contexts 2, or --train-ratio 1.")
    present, dominant = census.present, _dominant(census.present, settings.seed, _DOMINANT)
    ranks = random_ranks(present & ~dominant, settings.seed, _CONTEXTS)
    seen = dominant | present & (ranks < count - 1)
    train = Side(seen, dominant, settings.train_ratio) if settings.train_ratio else Side(seen)
    if settings.train_ratio is None and settings.test_contexts is None:
        return train, Side(present, dominant, settings.test_ratio or 1)
    unseen = present & ~seen & (ranks < count - 1 + (settings.test_contexts or ranks.size))
    dominant = _dominant(unseen, settings.seed, _TEST_DOMINANT)
    return train, Side(unseen, dominant, settings.test_ratio or 1)


@bias("confounders", "target")
def adversarial(census: Census, settings: SplitSettings) -> tuple[Side, Side]:
    """Each class is tested on contexts that it never trained on, and another class did."""
    present, count = census.present, settings.confounders or 1
    shared = present & (present.sum(0) > 1)
    limits = np.minimum(shared.sum(1), present.sum(1) - 1)
    if settings.target is not None:
        return _against_one_class(census, settings, shared, limits)
    most = min(int(limits[present.any(1)].min()), count)
    chosen = None
    while most > 0 and chosen is None:
        chosen = spread(shared, most, (present.sum(0) - 1).clip(0), settings.seed, _CONFOUNDERS)
        most -= chosen is None
    if chosen is None or most < count:
        raise _too_many_confounders(count, most, "every class")
    return Side(present & ~chosen), Side(chosen)


def _against_one_class(
    census: Census, settings: SplitSettings, shared: Array, limits: Array
) -> tuple[Side, Side]:
    """The paper's form, which misleads about one class.

    The chosen contexts occur only with other classes in training, and only with this one in test.
    """
    if settings.target not in census.classes:
        raise unknown("class", settings.target, census.classes)
    target, count = census.classes.index(str(settings.target)), settings.confounders or 1
    if count > limits[target]:
        raise _too_many_confounders(count, limits[target], repr(settings.target))
    confounding = random_ranks(shared, settings.seed, _CONFOUNDERS)[target] < count
    is_target = np.arange(len(shared))[:, None] == target
    present = census.present
    return Side(present & ~(confounding & is_target)), Side(present & ~(confounding & ~is_target))


def _too_many_confounders(count: int, most: int, who: str) -> InputError:
    nearest = f"--confounders {most}" if most > 0 else "--bias compositional"
    return InputError(
        f"--confounders {count} is impossible: {who} must keep a context to train on, and each"
        f" confounder must be one that another class trains on. The nearest feasible setting is"
        f" {nearest}."
    )


def _need_two_contexts(census: Census) -> tuple[str, int]:
    name, fewest = census.fewest_contexts()
    if fewest < 2:
        raise InputError(
            f"The class {name!r} has one context, and this bias needs two. The nearest feasible"
            " setting is --bias minimum."
        )
    return name, fewest


def _dominant(allowed: Array, seed: int, stream: int) -> Array:
    chosen = spread(allowed, 1, allowed.sum(0), seed, stream)
    assert chosen is not None  # Every context has room for all its classes.
    return chosen
