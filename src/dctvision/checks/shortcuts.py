"""Whether the headers of the files alone give their labels away."""

import numpy as np

from dctvision.checks.findings import ALARM_LEVEL, Shortcut
from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation

_MOST_TESTED, _FOLDS, _SHUFFLES = 20_000, 5, 999
_ALARM_GAIN = 0.05


def find_shortcuts(
    headers: Array, labels: Array, pictures: Array, *, seed: int = 0
) -> dict[str, Shortcut]:
    """Cross-validate a classifier on each kind of header field, with one copy of each picture."""
    rows = np.unique(pictures, return_index=True)[1]
    rows = rows[permutation(len(rows), seed)[:_MOST_TESTED]]
    rows = rows[np.bincount(labels[rows])[labels[rows]] >= _FOLDS]
    headers, labels = headers[rows], np.unique(labels[rows], return_inverse=True)[1]
    if labels.max(initial=0) == 0:
        return {}
    width, height = headers["size"].T
    fields = {
        "quantisation tables": headers["steps"],
        "subsampling": headers["sampling"][:, None],
        "dimensions": np.stack([width, height, width / height], 1),
    }
    fields["all three"] = np.hstack(list(fields.values()))
    return {name: _test(features, labels, seed) for name, features in fields.items()}


def _test(features: Array, labels: Array, seed: int) -> Shortcut:
    """Test whether the features predict the label better than they would shuffled labels."""
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.tree import DecisionTreeClassifier

    tree = DecisionTreeClassifier(min_samples_leaf=3, class_weight="balanced", random_state=0)
    predicted = cross_val_predict(tree, features, labels, cv=StratifiedKFold(_FOLDS))
    sizes, rng = np.bincount(labels), np.random.default_rng(seed)
    worth = 1 / (sizes[predicted] * len(sizes))
    accuracy, chance = float(worth @ (predicted == labels)), 1 / len(sizes)
    luck = np.array([worth @ (predicted == rng.permutation(labels)) for _ in range(_SHUFFLES)])
    p_value = float((1 + np.sum(luck >= accuracy - 1e-12)) / (1 + _SHUFFLES))
    alarm = p_value <= ALARM_LEVEL and accuracy - chance >= _ALARM_GAIN
    return {"accuracy": accuracy, "chance": chance, "p_value": p_value, "alarm": alarm}
