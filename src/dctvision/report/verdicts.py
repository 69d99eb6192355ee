"""A model's scores in a few sentences, of which the first is the headline.

Every figure comes with its count and its interval. A sentence draws a conclusion only if that
interval supports it, and only about a model that does better than chance.
"""

from dctvision.base.console import counted
from dctvision.report import phrases
from dctvision.scores.accuracy import LARGE_GROUP, chance_of, is_above_chance
from dctvision.scores.results import (
    Calibration,
    EvalMetrics,
    Metrics,
    Proportion,
    Scores,
    ShiftGap,
    Slice,
    WeakSpot,
    held_out,
)

_NOTABLE = 0.05  # A smaller drop in accuracy, or error in confidence, is of little concern.


def scores_verdict(metrics: Metrics, baseline: Metrics | None = None) -> list[str]:
    scores = held_out(metrics)
    if scores is None:
        return ["No images were held out, so there is no score.", *phrases.cautions(metrics)]
    if metrics["job"] == "eval":
        lines = _evaluated(metrics)
    else:
        lines = [_headline(scores, "test images" if "test" in metrics else "validation images")]
    if not is_of_training(metrics):
        lines += _findings(metrics, scores)
    if baseline and (theirs := held_out(baseline)):
        lines.append(_beside(str(baseline["method"]), theirs))
    return lines + _units(scores) + _skipped(metrics) + phrases.cautions(metrics)


def is_of_training(metrics: Metrics) -> bool:
    """Whether the scores in the report include images that the model was trained on."""
    return metrics["job"] == "eval" and metrics["trained_on"] > 0 and "unseen" not in metrics


def _headline(scores: Scores, images: str) -> str:
    return (
        f"{scores['accuracy']:.1%} of {scores['count']:,} {images} are classified correctly"
        f" ({phrases.interval(scores)})."
    )


def _evaluated(metrics: EvalMetrics) -> list[str]:
    uses = {"trained on": metrics["trained_on"], "validated on": metrics["validated_on"]}
    seen = " and ".join(f"{use} {count:,}" for use, count in uses.items() if count)
    if not seen:
        return [_headline(metrics["test"], "images")]
    if "unseen" not in metrics:
        return [
            f"None of these images is new to the model: it was {seen} of them.",
            f"It scores {phrases.measured(metrics['test'])}, which may flatter it.",
        ]
    return [
        _headline(metrics["unseen"], "unseen images"),
        f"The model was {seen} more, which the findings leave out. With them, it scores"
        f" {phrases.measured(metrics['test'])}.",
    ]


def _findings(metrics: Metrics, scores: Scores) -> list[str]:
    chance = chance_of(scores)
    shift = _shift(scores["shift"], chance) if "shift" in scores else []
    if not is_above_chance(scores):
        # A model that has learnt only the context is at chance on a balanced test set.
        leaning = shift if shift and _is_drop(scores["shift"], chance) else []
        return [f"That is not clearly above chance, which is {chance:.1%}.", *leaning]
    spots = scores.get("weak_spots", [])[:1]
    weak = [_weak_spot(spot, metrics["inferred_contexts"]) for spot in spots]
    worst = scores["worst_group"]
    is_told = phrases.group_name(worst) in map(phrases.group_name, spots)
    if worst["accuracy"] < scores["accuracy"] and worst["count"] >= LARGE_GROUP and not is_told:
        weak.append(f"Its lowest score is on {_lowest(scores)}.")
    told = [(spot["label"], spot["subject"]) for spot in spots]
    slices = [s for s in metrics.get("slices", []) if (s["label"], s["whole"]) not in told]
    return [
        *shift,
        *weak,
        *map(_slice, slices[:1]),
        *(_confidence(scores["calibration"], scores) if "calibration" in scores else []),
    ]


def _beside(method: str, scores: Scores) -> str:
    is_drop = "shift" in scores and _is_drop(scores["shift"], chance_of(scores))
    more = _shift(scores["shift"], chance_of(scores)) if is_drop else []
    lowest = f"Its lowest score is on {_lowest(scores)}."
    return " ".join(
        [f"On the same split, {method} scores {phrases.measured(scores)}.", *more, lowest]
    )


def _lowest(scores: Scores) -> str:
    worst = scores["worst_group"]
    return f"{phrases.group_name(worst)}: {phrases.measured(worst)}"


def _is_drop(gap: ShiftGap, chance: float) -> bool:
    low, high = gap["interval"]
    return low > 0 and high >= _NOTABLE and gap["reference"]["interval"][0] > chance


def _shift(gap: ShiftGap, chance: float) -> list[str]:
    before, after = phrases.share(gap["reference"]), phrases.share(gap["subject"])
    drop = f"Class for class, that is {phrases.drop(gap)}."
    if gap["between"] == "splits":
        finding = f"It does worse here than on its validation images: {after}, against {before}."
        return [f"{finding} {drop}"] if _is_drop(gap, chance) else []
    source = " (validation images)" if gap["uses_validation"] else ""
    return [
        f"{_leaning(gap, chance)}: {before} in the contexts that training favoured{source}, and"
        f" {after} in the others. {drop}"
    ]


def _leaning(gap: ShiftGap, chance: float) -> str:
    before, after = (side["interval"][0] > chance for side in (gap["reference"], gap["subject"]))
    if _is_drop(gap, chance):
        return "It leans on context"
    if after and gap["interval"][1] < 0 and gap["interval"][0] <= -_NOTABLE:
        return "It does worse where it had more to learn from"
    is_narrow = gap["interval"][1] < _NOTABLE and gap["interval"][0] > -4 * _NOTABLE
    if before and after and is_narrow:
        return "It holds up when the context changes"
    return "There are too few images to tell whether context matters"


def _weak_spot(spot: WeakSpot, is_inferred: bool) -> str:
    name = phrases.group_name(spot)
    if not spot["context"]:
        finding, rest = f"The class {name} is a hard one", "the other classes"
    else:
        kind = "a hard slice" if is_inferred else "a weak spot"
        finding, rest = f"The group {name} is {kind}", "the rest of its class"
    return (
        f"{finding}: {phrases.share(spot['subject'])}, against {phrases.share(spot['reference'])}"
        f" in {rest}. That is {phrases.drop(spot)}."
    )


def _slice(found: Slice) -> str:
    return f"It fails on a slice: {phrases.slice_name(found)}. {phrases.confirmation(found)}"


def _confidence(calibration: Calibration, scores: Proportion) -> list[str]:
    mean, (low, high) = calibration["confidence"], calibration["accuracy_interval"]
    if low <= mean <= high or abs(mean - scores["accuracy"]) < _NOTABLE:
        return []
    return [
        f"It is {'over' if mean > high else 'under'}confident: its mean confidence is {mean:.1%},"
        f" at an accuracy of {phrases.share(scores)} (99% interval {low:.1%} to {high:.1%})."
    ]


def _units(scores: Scores) -> list[str]:
    if "units" not in scores or scores["units"]["design_effect"] < 1 + _NOTABLE:
        return []
    units = scores["units"]
    kinds = " or ".join(name for name in units["columns"] if name != "sha256") or "file"
    return [
        f"The {scores['count']:,} images fall into {units['count']:,} sets of the same {kinds}, so"
        f" the intervals count them as {scores['count'] / units['design_effect']:,.0f}."
    ]


def _skipped(metrics: Metrics) -> list[str]:
    skipped, scores = len(metrics["skipped"]), metrics.get("test") or held_out(metrics)
    if not skipped or not scores:
        return []
    if metrics["job"] == "eval" and metrics["from_file"]:
        images = counted(skipped, "more image")
        return [f"The file has no answer for {images}, which the scores leave out."]
    return [
        f"{counted(skipped, 'file')} could not be read, of which {scores['unscored']:,} would have"
        " been scored."
    ]
