"""The choice of method, and each method's own options."""

from collections.abc import Iterable
from typing import Annotated, ClassVar, TypeVar

from pydantic import Field

from dctvision.base.errors import InputError, unknown
from dctvision.settings.base import Positive, Settings, Share, Weight, flag

_AVERAGE = "average"
_OPTIONS: dict[str, set[str]] = {
    "auto": set(),
    "rebalance": {"adjustment"},
    "erm": set(),
    "logit-adjust": {"adjustment"},
    "balanced": set(),
    "groupdro": {"groupdro_step"},
    "dfr": {"dfr_share"},
    "xrm": {"groupdro_step"},
    "afr": {"afr_share", "afr_gamma", "afr_penalty"},
    "coral": {"coral_weight", "target_images"},
    "cnbb": {"cnbb_alpha", "cnbb_lambda"},
    "crlr": {"cnbb_alpha"},
}
METHOD_NAMES = list(_OPTIONS)
SOLVED_METHODS = _OPTIONS.keys() - {"coral", "cnbb"}
"""With --freeze, these need no training loop. The other two have a tanh layer to train."""


class MethodSettings(Settings):
    heading: ClassVar[str] = "Method"

    method: str | None = None
    """How to train. The default is rebalance if the data has contexts, and otherwise auto. The
    others are erm (plain training), logit-adjust, balanced, groupdro, dfr, xrm, afr, coral, cnbb
    and crlr. Add +average to a name to average the weights."""
    adjustment: Weight = 1.0
    """For rebalance and logit-adjust: how strongly to correct for the link between class and
    context. A value over 1 can overcorrect."""
    groupdro_step: Weight = 0.01
    """For groupdro and xrm: how fast weight moves to the groups with the highest loss."""
    dfr_share: Annotated[Share, Field(gt=0)] = 0.3
    """For dfr: the share of each training group that is held out to refit the head."""
    afr_share: Annotated[Share, Field(gt=0)] = 0.2
    """For afr: the share of each class that is held out to refit the head."""
    afr_gamma: Weight = 4.0
    """For afr: how much more weight goes to the images that the first head gets wrong."""
    afr_penalty: Positive = 1.0
    """For afr: how strongly the new head is held close to the first one."""
    coral_weight: Weight = 10.0
    """For coral: the weight of the loss that makes the features of all contexts alike."""
    target_images: str | None = None
    """For coral: unlabelled images whose features training should match, or `test` for the test
    images. The results are then marked as Targeted."""
    cnbb_alpha: Weight = 1e4
    """For cnbb and crlr: a larger value keeps the images' weights more even. It is stated for 50
    features, and scaled for other widths."""
    cnbb_lambda: Weight = 0.02
    """For cnbb: the weight of the loss that pushes each feature towards -1 or 1."""


_S = TypeVar("_S", bound=MethodSettings)
_ALL_OPTIONS = MethodSettings.model_fields.keys() - {"method"}


def default_method(contexts: int, mixes: bool) -> str:
    """The method for data with this many contexts. docs/context-shift.md gives the reasons.

    Args:
        mixes: Whether mixup or CutMix is on. A mixed image has no group, which rebalance needs.
    """
    return "auto" if contexts < 2 else "balanced" if mixes else "rebalance"


def parse_method(name: str) -> tuple[str, bool]:
    """The method in a name such as `balanced+average`, and whether weights are averaged."""
    base, _, extra = (f"erm+{name}" if name == _AVERAGE else name).partition("+")
    if base not in _OPTIONS or extra not in ("", _AVERAGE):
        raise unknown("method", name, [*_OPTIONS, f"METHOD+{_AVERAGE}"])
    return base, bool(extra)


def options_of(name: str) -> set[str]:
    return _OPTIONS[parse_method(name)[0]]


def check_options(settings: MethodSettings, methods: Iterable[str], swept: str = "") -> None:
    """Refuse an option that was given, or is swept, and that none of these methods has."""
    names = list(dict.fromkeys(methods))
    given = settings.given_names() | {swept}
    if strangers := sorted((given & _ALL_OPTIONS).difference(*map(options_of, names))):
        owners = [name for name, options in _OPTIONS.items() if strangers[0] in options]
        raise InputError(
            f"{flag(strangers[0])} needs --method {' or '.join(owners)};"
            f" it does nothing for {' or '.join(names)}."
        )


def own_options(settings: _S) -> _S:
    """The same settings, without the options of other methods."""
    foreign = _ALL_OPTIONS - options_of(str(settings.method))
    return settings.load(**{k: v for k, v in settings.chosen().items() if k not in foreign})
