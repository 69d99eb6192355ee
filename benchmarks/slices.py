"""Plant slices in real photos, and see whether the report finds them, and nothing else.

    python benchmarks/slices.py PHOTOS     # A folder for each class, and 1,500 images or more.
    python benchmarks/slices.py --scale    # Time the search on up to a million vectors.

A linear head on a frozen ViT-Ti is fitted to 500 photos. Each trial scores it on 800 of 1,000
others, 50 of which have been altered. Every mistake is the model's own.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from sklearn.linear_model import LogisticRegression

import dctvision as dv
from dctvision.data.table import Column
from dctvision.scores.clusters import beside_class, cluster_facets
from dctvision.scores.slices import Facet, find_slices
from dctvision.settings.training import InferenceSettings
from dctvision.training.inference import Kept, Outputs
from dctvision.workflows.models import fixed_extractor
from dctvision.workflows.slicing import slices_of

MODEL = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
TRAIN, POOL, SCORED, ALTERED, PLANTED = 500, 1000, 800, 80, 50
CHANGES = {  # How a picture is altered, and whether that happens in one class alone.
    "darkened": (lambda image: ImageEnhance.Brightness(image).enhance(0.08), True),
    "blurred": (lambda image: image.filter(ImageFilter.GaussianBlur(image.width / 30)), True),
    "false colour": (lambda image: ImageOps.solarize(ImageOps.posterize(image, 2), 100), False),
}


def prepare(photos, folder):
    """The sample, followed by the altered copies. Also each row's change, and its original."""
    data, rng = dv.Dataset(photos), np.random.default_rng(0)
    data = data.subset(rng.permutation(len(data))[: TRAIN + POOL])
    rows = [(path, data.labels[row], "", row) for row, path in enumerate(data.paths)]
    largest = np.argsort(-np.bincount(data.labels))
    for number, (name, (change, in_one_class)) in enumerate(CHANGES.items()):
        may = (data.labels == largest[number]) | (not in_one_class)
        for row in TRAIN + np.flatnonzero(may[TRAIN:])[:ALTERED]:
            file = folder / f"{number}-{row}.jpg"
            if not file.exists():
                change(Image.open(data.paths[row]).convert("RGB")).save(file, quality=90)
            rows.append((str(file), data.labels[row], name, row))
    paths, *columns = zip(*rows, strict=True)
    labels, changes, originals = map(np.array, columns)
    return dv.Dataset(paths).with_column("label", Column(labels, data.classes)), changes, originals


def draw(rng, changes, originals, change):
    """The rows of one trial. An altered photo takes the place of its original."""
    planted = rng.permutation(np.flatnonzero(changes == change))[: PLANTED * bool(change)]
    rest = np.setdiff1d(TRAIN + np.arange(POOL), originals[planted])
    return rng.permutation(np.append(planted, rng.permutation(rest))[:SCORED])


def shuffled_within_classes(rng, labels, predicted):
    """The same mistakes in each class, on images that are drawn at random."""
    order = np.lexsort((rng.random(len(labels)), labels))
    shuffled = np.empty_like(predicted)
    shuffled[order] = predicted[np.argsort(labels, kind="stable")]
    return shuffled


def search(data, predicted, features, rows):
    kept = Kept(np.arange(len(rows)), features[rows])
    return slices_of(
        Outputs(data.subset(rows), predicted, np.ones(len(rows)), kept_embeddings=kept)
    )


def measure(photos, folder, trials):
    data, changes, originals = prepare(photos, folder)
    features, _ = fixed_extractor(InferenceSettings.load(model=MODEL)).encode(data)
    head = LogisticRegression(C=0.05, max_iter=1000).fit(features[:TRAIN], data.labels[:TRAIN])
    predicted, rng = head.predict(features), np.random.default_rng(1)
    for change in [*CHANGES, ""]:
        kind = TRAIN + np.flatnonzero(changes[TRAIN:] == change)
        print(f"{change or 'unaltered'}: {np.mean((predicted == data.labels)[kind]):.0%} right")
        planted, precisions, alarms = set(data.subset(kind).paths), [], 0
        for _ in range(trials):
            rows = draw(rng, changes, originals, change)
            if found := search(data, predicted[rows], features, rows):
                precisions.append(np.mean([path in planted for path in found[0]["examples"]]))
            if not change:
                answers = shuffled_within_classes(rng, data.labels[rows], predicted[rows])
                alarms += bool(search(data, answers, features, rows))
        print(f"  a slice in {len(precisions)} of {trials} trials")
        if not change:
            print(f"  with mistakes shuffled within classes, in {alarms}")
        elif precisions:
            print(f"  precision in its first ten pictures: {np.mean(precisions):.2f}")


def scale():
    """One image in 200 has a style in which the model is right half of the time."""
    rng = np.random.default_rng(0)
    for count in (10_000, 10_000, 100_000, 1_000_000):  # The first also pays for imports.
        labels, is_planted = rng.integers(100, size=count), rng.random(count) < 0.005
        features = rng.standard_normal((count, 192), np.float32)
        features += rng.standard_normal((100, 192), np.float32)[labels]
        features[is_planted] += rng.standard_normal(192, np.float32)
        is_right = rng.random(count) < np.where(is_planted, 0.5, 0.9)
        facets = [Facet(rng.integers(kinds, size=count), []) for kinds in (2, 10, 1000)]
        started = time.process_time()
        facets += cluster_facets(beside_class(features, labels), labels)
        shares = [
            round(is_planted[f.rows].mean(), 2) for f in find_slices(labels, is_right, facets)
        ]
        seconds = time.process_time() - started
        print(f"{count:,}: {seconds:.1f} s of CPU; planted share of each slice:", *shares)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="?")
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--keep", type=Path, help="A folder to keep the altered photos in.")
    arguments = parser.parse_args()
    if arguments.scale:
        scale()
    if arguments.photos:
        with tempfile.TemporaryDirectory() as folder:
            measure(arguments.photos, arguments.keep or Path(folder), arguments.trials)
