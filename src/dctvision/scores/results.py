"""What `metrics.json` holds. Callers get plain dicts, and shares run from 0 to 1.

A key that is `NotRequired` is absent where it does not apply, or from the files of 0.1.0.
"""

from typing import Any, Literal, NotRequired, TypedDict

GroupSizes = dict[str, dict[str, int]]
"""Images by class, then by context, which is "" if there are none."""


class Proportion(TypedDict):
    accuracy: float
    interval: list[float]
    """Wilson's 95% interval."""
    count: int


class Group(Proportion):
    label: str
    context: str | None


class ClassScores(TypedDict):
    count: int
    precision: float | None
    """None if the class was never predicted."""
    recall: float
    f1: float


class Confusion(TypedDict):
    label: str
    predicted: str
    count: int


class Gap(TypedDict):
    """How far accuracy drops from some images to others."""

    reference: Proportion
    subject: Proportion
    drop: float
    """Taken class for class, so it need not be the difference between those two accuracies."""
    interval: list[float]
    """The drop's 99% interval. It is wider if the subject was picked from among several."""


class ShiftGap(Gap):
    """The drop from familiar to unfamiliar contexts, or else from validation to test images."""

    between: Literal["contexts", "splits"]
    uses_validation: bool


class WeakSpot(Gap):
    """A group against the rest of its class or, without a context, a class against the rest."""

    label: str
    context: str | None


class Slice(Gap):
    """Similar images on which the model fails.

    It is found on one half of the images, and its gap is measured on the other half.
    """

    whole: Proportion
    """Its accuracy over both halves."""
    label: str | None
    """The class that nearly all of it belongs to, if there is one."""
    traits: list[str]
    words: list[str]
    examples: list[str]
    """Paths, the most typical first."""


class Bin(Proportion):
    confidence: float


class Calibration(TypedDict):
    confidence: float
    """The mean confidence over all answers."""
    error: float
    """The mean distance between confidence and accuracy, over `bins` by their sizes (ECE)."""
    accuracy_interval: list[float]
    """The exact 99% interval of accuracy. A mean confidence outside it is too high or too low."""
    bins: list[Bin]


class Units(TypedDict):
    """Sets of images that are not independent, such as those of one patient."""

    columns: list[str]
    count: int
    design_effect: float
    """How many images are worth one independent image. Every interval allows for it."""


class Scores(Proportion):
    unscored: int
    mean_group_accuracy: float
    worst_class_accuracy: float
    worst_group: Group
    groups: list[Group]
    worst_group_accuracy: NotRequired[float]
    worst_large_group_accuracy: NotRequired[float | None]
    tenth_percentile_group_accuracy: NotRequired[float]
    units: NotRequired[Units]
    chance: NotRequired[float]
    """What the same answers would score if they were dealt out at random."""
    macro_f1: NotRequired[float]
    classes: NotRequired[dict[str, ClassScores]]
    confusions: NotRequired[list[Confusion]]
    """The commonest mistakes, the commonest first."""
    calibration: NotRequired[Calibration]
    familiar: NotRequired[Proportion]
    unfamiliar: NotRequired[Proportion]
    shift: NotRequired[ShiftGap]
    weak_spots: NotRequired[list[WeakSpot]]


class Correlation(TypedDict):
    r: float
    p_value: float


class NonIid(TypedDict):
    ni: float
    floor: float
    per_feature: float
    p_value: float


class ClassShift(NonIid):
    dead_features: int
    sizes: tuple[int, int]
    error: NotRequired[float]


class Shift(NonIid):
    classes: dict[str, ClassShift]
    between: NotRequired[str]
    against_error: NotRequired[Correlation | None]


class Selection(TypedDict):
    rule: str
    epoch: int
    oracle: bool


class Trained(TypedDict):
    count: int
    groups: GroupSizes


class Origin(TypedDict):
    format: int
    model: str
    pretrained: bool | None
    frozen: bool
    method: NotRequired[str | None]
    """Absent for a model that is not one of our runs."""
    setting: NotRequired[Literal["General", "Targeted"]]


class _Described(Origin):
    inferred_contexts: bool
    selection: NotRequired[Selection]
    splitting: NotRequired[Any]
    """A `SplitSummary`, or None."""


class _Scored(_Described):
    train: NotRequired[Trained]
    ni: NotRequired[Shift | None]
    slices: NotRequired[list[Slice]]
    skipped: dict[str, str]


class RunMetrics(_Scored):
    job: Literal["train"]
    val: NotRequired[Scores]
    test: NotRequired[Scores]
    temperature: NotRequired[float]
    """What calibration divided the head by."""
    history: NotRequired[list[dict[str, float]]]
    method_account: NotRequired[dict[str, Any]]


class EvalMetrics(_Scored):
    job: Literal["eval"]
    data: str
    split: str
    out: str
    from_file: bool
    """Whether `model` names a file of predictions."""
    test: Scores
    """The scores of every image, whether or not the model has seen it."""
    trained_on: int
    validated_on: int
    unseen: NotRequired[Scores]
    """Without the images that the run trained or validated on, if there are both kinds."""


Metrics = RunMetrics | EvalMetrics


class Estimate(TypedDict):
    mean: float
    half_width: float | None
    """Half the width of the 95% interval over seeds, by Student's t. None for one seed."""
    values: list[float]


class Gain(Estimate):
    corrected_half_width: float | None
    """A wider interval that also covers the choice of test images, and all gains at once."""


class MethodResult(TypedDict):
    value: str
    """The value of the swept setting, or an empty string."""
    method: str
    setting: str
    train_size: int
    count: int
    above_chance: bool
    validation: float | None
    """Mean accuracy over validation groups, by which a method is chosen."""
    accuracy: Estimate
    accuracy_gain: Gain
    mean_group_accuracy: Estimate
    mean_group_accuracy_gain: Estimate
    worst_group_accuracy: NotRequired[Estimate]
    worst_group_accuracy_gain: NotRequired[Gain]
    ni: NotRequired[Estimate]
    floor: NotRequired[Estimate]
    groups: list[Group]
    """Added up over seeds."""


class ShiftPoint(TypedDict):
    label: str
    ni: float
    error: float


class Comparison(_Described):
    job: Literal["compare"]
    data: str
    split: Literal["val", "test"]
    seeds: list[int]
    sweep: str | None
    results: list[MethodResult]
    means: list[MethodResult]
    """Each method over all held-out contexts, if those were swept."""
    comparisons: int
    """How many gains the verdict judges: those of `means`, or else of `results`."""
    ni_points: list[ShiftPoint]
    ni_against_error: Correlation | None


def with_job(metrics: Any) -> Metrics:
    """Add the key `job` to the metrics of a run of 0.1.0, which lack it."""
    return metrics if "job" in metrics else metrics | {"job": "train"}


def held_out(metrics: Metrics) -> Scores | None:
    """The scores that a report is about: of unseen images, or else test, or else val."""
    if metrics["job"] == "eval":
        return metrics.get("unseen", metrics["test"])
    return metrics.get("test") or metrics.get("val")
