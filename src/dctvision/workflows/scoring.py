"""What `metrics.json` says of a model: its scores, and how far the data shifts."""

from dataclasses import replace

import numpy as np
import torch

from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation
from dctvision.data.dataset import Dataset
from dctvision.models.classifier import Classifier
from dctvision.scores.accuracy import effect_of, named_counts
from dctvision.scores.calibration import fit_temperature, measure_calibration
from dctvision.scores.findings import add_findings
from dctvision.scores.non_iid import correlate, measure_shift, sample_per_class
from dctvision.scores.results import GroupSizes, Origin, RunMetrics, Scores, Shift
from dctvision.settings.splitting import SplitSettings
from dctvision.splits.units import is_filled, units_by_column
from dctvision.training.feeding import Feeder
from dctvision.training.framing import crop_of
from dctvision.training.inference import Outputs, infer
from dctvision.training.run import FORMAT, Run
from dctvision.workflows.common import has_inferred_contexts
from dctvision.workflows.slicing import to_search

_MOST_LOGITS = 1 << 22  # In memory at once. A sample of this size is enough for a temperature.


def score_run(
    run: Run, feeder: Feeder, splits: dict[str, Dataset]
) -> tuple[RunMetrics, dict[str, Outputs]]:
    """Calibrate a trained model, and score it on the held-out splits. Every rank calls this."""
    trained, outputs = named_counts(splits["train"]), {}
    metrics: RunMetrics = {
        **describe_run(run),  # type: ignore[typeddict-item]  # The optional keys come later.
        "job": "train",
        "inferred_contexts": has_inferred_contexts(splits["train"]),
        "train": {"count": len(splits["train"]), "groups": trained},
        "skipped": feeder.failures,
    }
    if val := splits.get("val"):
        raw = outputs_of(feeder, val, keep_features=True, for_slices="test" not in splits)
        metrics["temperature"], calibrated = _calibrate(feeder.model, raw)
        outputs["val"] = with_units(calibrated, run.settings)
        metrics["val"] = scores_of(outputs["val"], trained)
    if test := splits.get("test"):
        raw = outputs_of(feeder, test, sample_per_class(test.labels))
        outputs["test"] = with_units(raw, run.settings)
        metrics["test"] = scores_of(outputs["test"], trained, metrics.get("val"))
        metrics["ni"] = shift_of(feeder, splits["train"], outputs.get("val"), outputs["test"])
    return metrics, outputs


def outputs_of(
    feeder: Feeder, data: Dataset, keep_features: Array | bool, for_slices: bool = True
) -> Outputs:
    """Run the model over the data, and keep what NI and the search for slices need."""
    loader = feeder.inputs(data) if feeder.settings.freeze else feeder.images(data, index=False)
    kept = to_search(len(data)) & for_slices
    outputs = infer(feeder.network, loader, feeder.machine, keep_features, keep_embeddings=kept)
    return replace(outputs, crop=crop_of(feeder.settings))


def with_units(outputs: Outputs, settings: SplitSettings) -> Outputs:
    """Record which columns tie images together, so that the intervals can allow for it."""
    columns = [*units_by_column(outputs.data, settings)]
    if is_filled(outputs.data, "sha256"):
        columns.append("sha256")
    return replace(outputs, unit_columns=tuple(columns))


@torch.no_grad()
def _calibrate(model: Classifier, val: Outputs) -> tuple[float, Outputs]:
    """Divide the head by a temperature, so that every later use of the model is calibrated."""
    val.require_answers()
    (rows, features), parameters = val.kept_features, list(model.head.parameters())
    chunks = np.array_split(
        permutation(len(rows), 0), len(rows) * len(val.data.classes) // _MOST_LOGITS + 1
    )

    def logits(chunk: Array) -> torch.Tensor:
        return model.head(torch.from_numpy(features[chunk]).to(parameters[0].device)).cpu()

    labels = torch.from_numpy(val.data.labels[rows[chunks[0]]])
    temperature, confidence = fit_temperature(logits(chunks[0]), labels), val.confidence.copy()
    for parameter in parameters:
        parameter.div_(temperature)
    for chunk in chunks:
        confidence[rows[chunk]] = logits(chunk).softmax(1).amax(1).numpy()
    return temperature, replace(val, confidence=confidence)


def describe_run(run: Run) -> Origin:
    settings = run.settings
    return {
        "format": FORMAT,
        "model": settings.model,
        "pretrained": settings.pretrained,
        "frozen": settings.freeze,
        "method": settings.method,
        "setting": "Targeted" if settings.target_images else "General",
    }


def scores_of(outputs: Outputs, trained: GroupSizes, val: Scores | None = None) -> Scores:
    scores, rows = add_findings(outputs.score(), trained, val), outputs.predicted >= 0
    if not np.isnan(confidence := outputs.confidence[rows]).any():
        is_right = (outputs.predicted == outputs.data.labels)[rows]
        scores["calibration"] = measure_calibration(confidence, is_right, effect_of(scores))
    return scores


def shift_of(feeder: Feeder, train: Dataset, val: Outputs | None, test: Outputs) -> Shift | None:
    """NI between the training distribution and the test set, and its relation to error.

    A trained network's features of its own training images would measure overfitting too, so
    validation images take their place. That is not needed if the encoder is frozen.
    """
    if feeder.settings.freeze:
        sides = [encode_sample(feeder, each) for each in (train, test.data)]
    elif val is not None:
        sides = [_sampled(*each.labelled_features()) for each in (val, test)]
    else:
        return None
    shift = measure_shift(sides[0], sides[1], test.data.classes)
    if shift is None:
        return None
    by_class = test.score()["classes"]
    for name, each in shift["classes"].items():
        each["error"] = 1 - by_class[name]["recall"]
    pairs = [(each["ni"], each["error"]) for each in shift["classes"].values()]
    shift["between"] = "train and test" if feeder.settings.freeze else "val and test"
    shift["against_error"] = correlate(*zip(*pairs, strict=True))
    return shift


def _sampled(features: Array, labels: Array) -> tuple[Array, Array]:
    kept = sample_per_class(labels)
    return features[kept], labels[kept]


def encode_sample(feeder: Feeder, data: Dataset) -> tuple[Array, Array]:
    """The encoder's features and the labels of enough images to measure NI."""
    sample = data.subset(sample_per_class(data.labels))
    features, known = feeder.encode(sample)
    return features[known], sample.labels[known]
