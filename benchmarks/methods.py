"""The figures of docs/context-shift.md. method_sets.py says what SETS holds.

python benchmarks/methods.py shift|oracle|harm|head SETS OUT
python benchmarks/methods.py fine-tune SETS OUT --name pacs --methods erm auto rebalance
python benchmarks/methods.py scale
"""

import time
from functools import partial
from pathlib import Path
from typing import Annotated

import cyclopts
import method_sets
import numpy as np
import torch
from method_sets import VIT_TI, biased, load, unbiased, with_wrong_labels
from scipy.stats import sem, t

import dctvision as dv
from dctvision.common.linear import Basis, Problem
from dctvision.common.penalty import PENALTIES
from dctvision.common.seeds import place_in_group
from dctvision.data.table import Column
from dctvision.settings.training import TrainSettings
from dctvision.training.methods import METHODS

PLAIN_SETS = ("pacs", "office", "flowers", "intel")
CHOOSERS = {"pacs": partial(biased, ratio=20), "composed": partial(biased, ratio=19)}
CHOOSERS["bar"] = unbiased
app = cyclopts.App()


def fit(name, train, features, seed):
    """What a frozen run does once it has features. Returns a function from features to classes."""
    train = train.with_column("place", Column(np.arange(len(train)), []))
    method = METHODS[name](TrainSettings(method=name, freeze=True, seed=seed), train)
    head = torch.nn.Linear(features.shape[1], len(train.classes))

    def features_of(part):
        return features[part.table.columns["place"].codes], part

    method.prepare(features_of)
    method.solve(head, features_of)
    method.finish(head, features_of)
    if name == "auto":
        print(f"    seed {seed}: auto corrected for {method.account['corrected_for']}")
    return lambda others: head(torch.from_numpy(others)).argmax(1).numpy()


def fit_fixed(penalty, train, features, seed):
    basis = Basis.of(features)
    solution = Problem.of(basis.points(features), train.labels, len(train.classes)).solve(penalty)
    return lambda others: (basis.points(others) @ solution.T).argmax(1)


def fit_scikit_learn(name, train, features, seed):
    """Thirteen strengths by five-fold cross-validation, on standardised features."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    search = GridSearchCV(LogisticRegression(max_iter=1000), {"C": np.logspace(-4, 2, 13)})
    return make_pipeline(StandardScaler(), search).fit(features, train.labels).predict


FITTERS = dict.fromkeys(METHODS, fit) | dict.fromkeys(PENALTIES, fit_fixed)
FITTERS["scikit-learn"] = fit_scikit_learn


def interval(values, sign=""):
    half = t.ppf(0.975, len(values) - 1) * sem(values) if len(values) > 1 else np.nan
    return f"{np.mean(values):{sign}.1f} ± {half:.1f}"


def show(title, scores):
    """`scores` has each method's (seed, accuracy and worst group). The first is the baseline."""
    print(f"{title}: accuracy, its gain, worst group, its gain")
    for name, own in scores.items():
        gains = np.subtract(own, next(iter(scores.values())))
        columns = zip(100 * np.transpose(own), 100 * gains.T, strict=True)
        cells = [text for each, gain in columns for text in (interval(each), interval(gain, "+"))]
        print(f"| `{name}` |", " | ".join(cells), "|", flush=True)


def study(title, data, features, choose, methods, seeds, wrong=0, by_group=False):
    """With `by_group`, accuracy is the mean over groups, as on a balanced test set."""
    test, scores = data.rows_of("test"), {name: [] for name in methods}
    groups = np.unique(data.groups[test], return_inverse=True)[1]
    for seed in range(seeds):
        rows = choose(data, seed)
        train = with_wrong_labels(data.subset(rows), wrong, seed)
        for name in methods:
            predict = FITTERS[name](name, train, features[rows], seed)
            right = predict(features[test]) == data.labels[test]
            each = np.bincount(groups, right) / np.bincount(groups)
            scores[name].append([each.mean() if by_group else right.mean(), each.min()])
    show(title, scores)


@app.command
def shift(sets: Path, out: Path, seeds: int = 10):
    """Frozen heads on biased training sets."""
    for name, choose in CHOOSERS.items():
        data, features = load(name, sets, out)
        methods = ["erm", "auto", "xrm", "afr"]
        if data.context_names:
            methods += ["rebalance", "logit-adjust", "balanced", "groupdro", "dfr"]
        study(name, data, features, choose, methods, seeds, by_group=bool(data.context_names))


@app.command
def oracle(sets: Path, out: Path, seeds: int = 10):
    """ERM at each fixed penalty. The best of these is chosen on the test set, which flatters it."""
    for name, choose in CHOOSERS.items():
        data, features = load(name, sets, out)
        study(name, data, features, choose, PENALTIES[:10], seeds, by_group=name != "bar")


@app.command
def harm(sets: Path, out: Path, seeds: int = 5):
    """The defaults on random splits, with wrong labels, and with a rare class."""

    def with_rare_class(data, seed):
        rows = unbiased(data, seed)
        quota = np.where(data.labels[rows] == seed % len(data.classes), 12, 400)
        return rows[place_in_group(data.labels[rows], seed) < quota]

    for name in PLAIN_SETS:
        data, features = load(name, sets, out)
        methods = ["erm", "auto"] + ["rebalance"] * bool(data.context_names)
        for wrong in (0, 0.1):
            study(f"{name}, {wrong:.0%} wrong", data, features, unbiased, methods, seeds, wrong)
        if name == "flowers":
            study("flowers, one class of 12", data, features, with_rare_class, methods, seeds)


@app.command
def head(sets: Path, out: Path, seeds: int = 3):
    """Our plain head against scikit-learn's tuned logistic regression."""
    for name in PLAIN_SETS:
        study(name, *load(name, sets, out), unbiased, ["scikit-learn", "erm"], seeds)


@app.command
def scale(images: int = 100_000, width: int = 384, classes: int = 1000, method: str = "auto"):
    """Time a head on drawn features, whose classes overlap and whose axes differ in variance."""
    rng, labels = np.random.default_rng(0), np.arange(images + 10_000) % classes
    features = rng.standard_normal((len(labels), width), np.float32)
    features += 0.22 * rng.standard_normal((classes, width), np.float32)[labels]
    features *= np.arange(1, width + 1, dtype=np.float32) ** -0.4
    names = Column(labels[:images], [str(label) for label in range(classes)])
    train = dv.Dataset([__file__]).subset(np.zeros(images, int)).with_column("label", names)
    started = time.perf_counter(), time.process_time()
    predict = fit(method, train, features[:images], 0)
    wall, cpu = time.perf_counter() - started[0], time.process_time() - started[1]
    accuracy = (predict(features[images:]) == labels[images:]).mean()
    print(f"{wall:.0f} s, {cpu:.0f} s of CPU, {accuracy:.1%} on new images")


@app.command
def fine_tune(
    sets: Path,
    out: Path,
    *,
    name: str = "pacs",
    methods: Annotated[list[str], cyclopts.Parameter(consume_multiple=True)],
    model: str = VIT_TI,
    size: int = 224,
    seeds: int = 3,
):
    """Whole runs on the training sets of `shift`. With no validation, the last weights count."""
    data, scores = getattr(method_sets, name)(sets, out), {each: [] for each in methods}
    key = "mean_group_accuracy" if data.context_names else "accuracy"
    for seed in range(seeds):
        split = data.subset(np.r_[CHOOSERS[name](data, seed), data.rows_of("test")])
        for method in methods:
            options = {"model": model, "size": size, "method": method, "seed": seed, "val_share": 0}
            run = out / f"{name}-{model}-{size}-{method}-{seed}"
            test = dv.train(split, run, **options, flip=0.5, fit="crop", resume=True)["test"]
            scores[method].append([test[key], test["worst_group"]["accuracy"]])
        show(f"{name}, {seed + 1} seeds", scores)


if __name__ == "__main__":
    app()
