"""How well and how quickly `audit` ranks wrong labels, beside cleanlab, and how its checks scale.

python benchmarks/audit.py labels SETS OUT
python benchmarks/audit.py copies PHOTOS SCRATCH
python benchmarks/audit.py scale

method_sets.py says what SETS holds, and computes the features, which OUT keeps. Times are CPU
seconds. The peer needs `pip install cleanlab datasets`.
"""

import contextlib
import io
import time
from pathlib import Path

import cyclopts
import numpy as np
from method_sets import load
from PIL import Image, ImageOps
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import cross_val_predict

import dctvision as dv
from dctvision.checks.labels import NEIGHBOURS, rank_labels
from dctvision.checks.neighbours import directions, nearest
from dctvision.checks.outliers import find_outliers

app = cyclopts.App()
SETS = ("pacs", "bar", "flowers", "office", "intel")
PENALTIES = (1e-4, 1e-3, 1e-2, 1)  # The last is scikit-learn's default.


def timed(work, *arguments):
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def flip(labels, share, rng):
    is_wrong, classes = rng.random(len(labels)) < share, labels.max() + 1
    return (labels + is_wrong * rng.integers(1, classes, len(labels))) % classes, is_wrong


def ours(features, labels):
    points = directions(features)
    return rank_labels(points, labels, nearest(points, NEIGHBOURS)).scores


def cleanlab_linear(inverse_penalty):
    """Its tutorials' way: five-fold logistic regression, then `get_label_quality_scores`."""
    from cleanlab.rank import get_label_quality_scores

    def scores(features, labels):
        model = LogisticRegression(C=inverse_penalty, max_iter=1000)
        chances = cross_val_predict(model, features, labels, cv=5, method="predict_proba")
        return -get_label_quality_scores(labels, chances)

    return scores


def cleanlab_datalab(features, labels):
    """Given only features, `Datalab` goes by their nearest neighbours."""
    from cleanlab import Datalab

    with contextlib.redirect_stdout(io.StringIO()):
        lab = Datalab({"label": labels}, label_name="label", verbosity=0)
        lab.find_issues(features=features, issue_types={"label": {}})
    return -lab.get_issues("label")["label_score"].to_numpy()


@app.command
def labels(sets: Path, out: Path, share: float = 0.05, seeds: int = 3):
    """Flip a share of the labels. The peer's best penalty is picked by the answers, at no cost."""
    methods = {"dctvision": ours, "cleanlab, Datalab": cleanlab_datalab}
    methods |= {f"cleanlab, C={c:g}": cleanlab_linear(c) for c in PENALTIES}
    for title in SETS:
        (data, computed), results = load(title, sets, out), {name: [] for name in methods}
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            order = rng.permutation(len(data))
            features, (given, wrong) = computed[order], flip(data.labels[order], share, rng)
            for name, method in methods.items():
                scores, seconds = timed(method, features, given)
                quality = roc_auc_score(wrong, scores), average_precision_score(wrong, scores)
                results[name].append([*quality, seconds])
        for name, rows in results.items():
            (auroc, precision, _), seconds = np.mean(rows, 0), np.median(rows, 0)[2]
            print(
                f"{title:8} {name:20} AUROC {auroc:.4f}  AP {precision:.3f}  {seconds:.2f} s",
                flush=True,
            )


@app.command
def copies(photos: Path, scratch: Path, count: int = 150, seed: int = 1):
    """Plant crops of 55 to 95% of each side, mirror images and both, and audit without a model."""
    paths, rng, planted = list(dv.Dataset([photos]).paths), np.random.default_rng(seed), {}
    scratch.mkdir(parents=True, exist_ok=True)
    for number, row in enumerate(rng.choice(len(paths), count, replace=False)):
        kind = ("mirrored", "cropped", "cropped and mirrored")[number % 3]
        image = ImageOps.exif_transpose(Image.open(paths[row])).convert("RGB")
        if "cropped" in kind:
            size = (np.array(image.size) * rng.uniform(0.55, 0.95, 2)).astype(int)
            corner = rng.integers(0, image.size - size)
            image = image.crop((*corner, *corner + size))
        copy = str(scratch.resolve() / f"{number}.jpg")
        (ImageOps.mirror(image) if "mirrored" in kind else image).save(copy, quality=75)
        planted[copy] = kind, paths[row]
    result = dv.audit(dv.Dataset([*paths, *planted]), features=False)
    sets = {path: each["paths"] for each in result["duplicates"] for path in each["paths"]}
    for kind in sorted({kind for kind, _ in planted.values()}):
        hits = [source in sets.get(copy, ()) for copy, (k, source) in planted.items() if k == kind]
        print(f"{kind}: {sum(hits)} of {len(hits)}")
    print("Other sets:", sum(planted.keys().isdisjoint(s["paths"]) for s in result["duplicates"]))


@app.command
def scale(
    counts: tuple[int, ...] = (10_000, 100_000, 1_000_000), width: int = 192, classes: int = 100
):
    """Gaussian classes with 5% of their labels flipped."""
    ours(np.random.default_rng(0).random((3000, 8)), np.arange(3000) % 2)  # Start the libraries.
    for count in counts:
        rng = np.random.default_rng(0)
        truth = rng.integers(0, classes, count)
        features = rng.standard_normal((count, width), np.float32)
        features += 0.4 * rng.standard_normal((classes, width), np.float32)[truth]
        given, wrong = flip(truth, 0.05, rng)
        scores, ranking = timed(ours, features, given)
        outliers, auroc = timed(find_outliers, features)[1], roc_auc_score(wrong, scores)
        each = 1e6 * (ranking + outliers) / count
        times = f"labels {ranking:.2f} s, outliers {outliers:.2f} s, {each:.0f} µs a vector"
        print(f"{count:>9,}: {times}, AUROC {auroc:.4f}", flush=True)


if __name__ == "__main__":
    app()
