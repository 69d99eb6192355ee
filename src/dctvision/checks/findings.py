"""What an audit returns, which is also what `audit.json` holds."""

from typing import NotRequired, TypedDict

from dctvision.scores.results import Shift

ALARM_LEVEL = 0.005  # A test raises an alarm only if its p-value is this or less.


class CopySet(TypedDict):
    """Files that hold one picture."""

    paths: list[str]
    kind: str
    """`exact`, `near`, `cropped`, `mirrored`, or `cropped and mirrored`."""
    exact: bool
    labels: list[str]
    splits: list[str]


class Suspect(TypedDict):
    path: str
    label: str
    suggested: str
    score: float
    """The probability that the label is wrong."""
    resembles: list[str]
    """The most similar images, for the first few suspects."""


class WrongLabels(TypedDict):
    share: float
    """The estimated share of all labels that are wrong."""
    suspects: list[Suspect]
    alarm: bool


class Outlier(TypedDict):
    path: str
    score: float
    """How far it lies from the others, in deviations above the median."""
    is_far_out: bool
    """Whether it is unlike all others, rather than just unusual."""


class Shortcut(TypedDict):
    accuracy: float
    chance: float
    p_value: float
    alarm: bool


class Imbalance(TypedDict):
    classes: list[str]
    contexts: list[str]
    counts: list[list[int]]
    cramers_v: NotRequired[float]
    p_value: NotRequired[float]
    alarm: bool


class AuditShift(Shift):
    model: str
    alarm: bool


class Cleaning(TypedDict):
    kept: int
    left_out: dict[str, int]
    """How many images were left out for each reason."""


class AuditResult(TypedDict):
    format: int
    data: str
    count: int
    model: str | None
    """The model whose features were used, if any."""
    unreadable: dict[str, str]
    surplus_bytes: dict[str, int]
    """JPEGs that hold stray bytes, which decoders pass over."""
    duplicates: list[CopySet]
    shared_units: dict[str, int]
    """For each patient or subject column, how many of its values are in several splits."""
    alike_shots: int
    """Images that look like others without being copies, as a fixed camera's do."""
    blank: list[str]
    blurred: list[str]
    outliers: list[Outlier]
    wrong_labels: WrongLabels | None
    imbalance: Imbalance | None
    shortcuts: dict[str, Shortcut]
    ni: AuditShift | None
    cleaned: Cleaning
    alarms: list[str]
    """A sentence for each kind of problem. It is empty for clean data."""
