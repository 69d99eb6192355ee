"""The parts of sentences that verdicts and pages share."""

from dctvision.scores.results import Comparison, Gap, Group, Metrics, Proportion, Slice, WeakSpot


def group_name(group: Group | WeakSpot) -> str:
    return f"{group['label']} in {group['context']}" if group["context"] else group["label"]


def share(part: Proportion) -> str:
    return f"{part['accuracy']:.1%} of {part['count']:,}"


def interval(part: Proportion) -> str:
    return "95% interval {:.1%} to {:.1%}".format(*part["interval"])


def measured(part: Proportion) -> str:
    return f"{share(part)} ({interval(part)})"


def points(value: float) -> str:
    """A difference between two shares, in percentage points."""
    return f"{100 * value:z.1f}".replace("-", "−")


def drop(gap: Gap) -> str:
    sign, kind = (-1, "rise") if gap["drop"] < 0 else (1, "drop")
    low, high = map(points, sorted(sign * limit for limit in gap["interval"]))
    return f"a {kind} of {points(abs(gap['drop']))} points (99% interval {low} to {high})"


def slice_name(found: Slice) -> str:
    images = f"{found['whole']['count']:,} {'' if found['traits'] else 'similar '}images"
    of_class = f" of {found['label']}" if found["label"] else ""
    traits = f" ({'; '.join(found['traits'])})" if found["traits"] else ""
    words = " that suggest " + ", ".join(f"“{each}”" for each in found["words"])
    return images + of_class + traits + words * bool(found["words"])


def confirmation(found: Slice) -> str:
    return (
        f"In the half kept back to check this, it scores {share(found['subject'])}, against"
        f" {share(found['reference'])} outside the slice: {drop(found)}."
    )


def cautions(result: Metrics | Comparison) -> list[str]:
    """What a reader must know about how the result came about."""
    is_oracle = "selection" in result and result["selection"]["oracle"]
    notes = {
        "Targeted: training used unlabelled target images.": result.get("setting") == "Targeted",
        "Oracle: validation followed the test distribution.": is_oracle,
        "The contexts were inferred, so they can show hard slices, but not what the model relies"
        " on.": result["inferred_contexts"],
    }
    of_split = (result.get("splitting") or {}).get("notes", [])
    return [note for note, applies in notes.items() if applies] + of_split
