"""What a result comes to, in a few sentences. The first is the headline."""

from typing import Any

Result = dict[str, Any]
_NOTABLE_GAP = 0.05


def group_name(group: Result) -> str:
    return f"{group['label']} in {group['context']}" if group["context"] else str(group["label"])


def scores_verdict(metrics: Result, baseline: Result | None = None) -> list[str]:
    name = next((name for name in ("test", "val") if name in metrics), None)
    if name is None:
        return ["No images were held out, so there is no score."]
    scores, worst = metrics[name], metrics[name]["worst_group"]
    kind = "" if "split" in metrics else "test " if name == "test" else "validation "
    lines = [
        f"{scores['accuracy']:.1%} of {scores['count']:,} {kind}images are classified correctly.",
        f"The weakest {'group' if worst['context'] else 'class'} is {group_name(worst)}:"
        f" {worst['accuracy']:.1%} of {worst['count']:,}.",
    ]
    if "familiar" in scores:
        lines.insert(1, _leaning(scores["familiar"], scores["unfamiliar"]))
    elif not worst["context"]:
        lines.append("The data has no contexts. `dctvision contexts` can infer some.")
    if baseline:
        theirs = baseline[name]
        lines.append(
            f"On the same split, {baseline['method']} scores {theirs['accuracy']:.1%}, and"
            f" {theirs['worst_group']['accuracy']:.1%} on its weakest group."
        )
    if seen := metrics.get("trained_on"):
        rest = metrics.get("unseen")
        others = (
            f" On the other {rest['count']:,} it scores {rest['accuracy']:.1%}." if rest else ""
        )
        lines.insert(1, f"The model was trained on {seen:,} of these images.{others}")
    if skipped := len(metrics["skipped"]):
        unscored = f"; {scores['unscored']:,} of them would have been scored"
        lines.append(f"{skipped:,} files could not be read and were skipped{unscored}.")
    return lines + _cautions(metrics)


def _leaning(familiar: Result, other: Result) -> str:
    gap = familiar["accuracy"] - other["accuracy"]
    if gap < -_NOTABLE_GAP:
        finding = "It does worse where it had more to learn from"
    elif gap < _NOTABLE_GAP:
        finding = "It holds up when the context changes"
    elif other["interval"][1] < familiar["interval"][0]:
        finding = "It leans on context"
    else:
        finding = "There are too few images to tell whether it leans on context"
    return (
        f"{finding}: {familiar['accuracy']:.1%} in the contexts that training favoured, and"
        f" {other['accuracy']:.1%} in the others."
    )


def _cautions(result: Result) -> list[str]:
    notes = {
        "Targeted: training used unlabelled target images.": result.get("setting") == "Targeted",
        "Oracle: validation followed the test distribution.": result.get("selection", {}).get(
            "oracle"
        ),
        "The contexts were inferred, not given.": result["inferred_contexts"],
    }
    return [note for note, applies in notes.items() if applies]


def comparison_verdict(summary: Result) -> list[str]:
    key = "worst_group_accuracy" if "worst_group_accuracy" in summary["results"][0] else "accuracy"
    measure, lines = key.replace("_", "-").replace("-accuracy", " accuracy"), []
    for value in dict.fromkeys(row["value"] for row in summary["results"]):
        base, *others = (row for row in summary["results"] if row["value"] == value)
        where = f"At {summary['sweep'].replace('_', ' ')} {value}, " if summary["sweep"] else ""
        best = max(others, key=lambda row: row[key]["mean"], default=None)
        if best is None or best[f"{key}_gain"]["mean"] <= 0:
            nothing = ", and no other method beats it" if others else ""
            lines.append(f"{where}erm has a {measure} of {base[key]['mean']:.1%}{nothing}.")
            continue
        gain = best[f"{key}_gain"]
        is_sure = gain["half_width"] is not None and gain["mean"] > gain["half_width"]
        doubt = "" if is_sure else ", a gap that chance could explain"
        lines.append(
            f"{where}{method_name(best)} has the best {measure}: {best[key]['mean']:.1%}, against"
            f" {base[key]['mean']:.1%} for erm{doubt}."
        )
    if summary["split"] == "val":
        lines.append("There is no test split; these images also chose the checkpoints.")
    return lines + _cautions(summary)


def method_name(row: Result) -> str:
    return str(row["method"]) + " (Targeted)" * (row["setting"] == "Targeted")


def audit_alarms(result: Result) -> list[str]:
    """One sentence for each kind of problem found."""
    copies, imbalance, shift = result["duplicates"], result["imbalance"], result["ni"]
    counts = {
        "Files that cannot be read": len(result["unreadable"]),
        "Pictures that leak between splits": sum(len(each["splits"]) > 1 for each in copies),
        "Pictures with conflicting labels": sum(len(each["labels"]) > 1 for each in copies),
        "Pictures with exact duplicates": sum(each["exact"] for each in copies),
        "Pictures with near duplicates": sum(not each["exact"] for each in copies),
    }
    alarms = [f"{what}: {count:,}." for what, count in counts.items() if count]
    if imbalance and imbalance["alarm"]:
        alarms.append(f"Context predicts the class (Cramér's V is {imbalance['cramers_v']:.2f}).")
    found = {name: test for name, test in result["shortcuts"].items() if test["alarm"]}
    for name, test in found.items():
        if name != "all three" or len(found) == 1:
            alarms.append(
                f"Shortcut: file headers ({name}) predict the label {test['accuracy']:.0%} of the"
                f" time, where chance is {test['chance']:.0%}."
            )
    if shift and shift["alarm"]:
        alarms.append(
            f"Features shift between {shift['between']}: NI is {shift['ni']:.2f}, and its floor"
            f" {shift['floor']:.2f}."
        )
    return alarms


def audit_verdict(result: Result) -> list[str]:
    if not result["alarms"]:
        return [f"No problems were found in {result['count']:,} images."]
    return [f"The {result['count']:,} images need attention.", *result["alarms"]]


def bench_verdict(result: Result) -> list[str]:
    return [
        f"With {name}, the {figures['train_limit']} limits training, and the"
        f" {figures['eval_limit']} limits evaluation."
        for name, figures in result["pipelines"].items()
    ]
