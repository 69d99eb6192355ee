"""What `metrics.json` says of a model: its scores, and how far the data shifts."""

from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.scores.accuracy import context_gap, named_counts
from dctvision.scores.non_iid import correlate, measure_shift, sample_per_class
from dctvision.training.feeding import Feeder
from dctvision.training.inference import Outputs, infer
from dctvision.training.run import FORMAT, Run
from dctvision.workflows.common import Result, has_inferred_contexts


def score_run(
    run: Run, feeder: Feeder, splits: dict[str, Dataset]
) -> tuple[Result, dict[str, Outputs]]:
    """Score a trained model on the held-out splits. Every rank calls this."""
    outputs = {name: _outputs(feeder, each) for name, each in splits.items() if name != "train"}
    trained = named_counts(splits["train"])
    metrics = describe_run(run) | {
        "inferred_contexts": has_inferred_contexts(splits["train"]),
        "train": {"count": len(splits["train"]), "groups": trained},
    }
    metrics |= {name: scores_of(each, trained) for name, each in outputs.items()}
    if "test" in outputs:
        metrics["ni"] = shift_of(feeder, splits["train"], outputs.get("val"), outputs["test"])
    return metrics | {"skipped": feeder.failures}, outputs


def _outputs(feeder: Feeder, data: Dataset) -> Outputs:
    return infer(feeder.network, feeder.inputs(data), feeder.machine, sample_per_class(data.labels))


def describe_run(run: Run) -> Result:
    settings = run.settings
    return {
        "format": FORMAT,
        "model": settings.model,
        "pretrained": settings.pretrained,
        "frozen": settings.freeze,
        "method": settings.method,
        "setting": "Targeted" if settings.target_images else "General",
    }


def scores_of(outputs: Outputs, trained: dict[str, dict[str, int]]) -> Result:
    scores = outputs.score()
    return scores | (context_gap(scores, trained) if outputs.data.context_names else {})


def shift_of(feeder: Feeder, train: Dataset, val: Outputs | None, test: Outputs) -> Result | None:
    """NI between the training distribution and the test set, and its relation to error.

    A trained network's features of its own training images would measure overfitting too, so
    validation images stand for them. A frozen encoder has seen neither side.
    """
    if feeder.settings.freeze:
        sides, between = (
            [encode_sample(feeder, each) for each in (train, test.data)],
            "train and test",
        )
    elif val is not None:
        sides, between = [val.labelled_features(), test.labelled_features()], "val and test"
    else:
        return None
    shift = measure_shift(sides[0], sides[1], test.data.classes)
    if shift is None:
        return None
    for label, name in enumerate(test.data.classes):
        if name in shift["classes"]:
            predicted = test.predicted[(test.data.labels == label) & (test.predicted >= 0)]
            shift["classes"][name]["error"] = float((predicted != label).mean())
    pairs = [(each["ni"], each["error"]) for each in shift["classes"].values()]
    return shift | {"between": between, "against_error": correlate(*zip(*pairs, strict=True))}


def encode_sample(feeder: Feeder, data: Dataset) -> tuple[Array, Array]:
    """The encoder's features and the labels of enough images to measure NI."""
    sample = data.subset(sample_per_class(data.labels))
    features, known = feeder.encode(sample)
    return features[known], sample.labels[known]
