"""Splitting a data set. The result depends on the seed and the data, not on the machine."""

import numpy as np

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation, place_in_group
from dctvision.data.dataset import Dataset
from dctvision.data.table import SPLITS
from dctvision.settings.splitting import SplitSettings
from dctvision.splits.allocation import allocate
from dctvision.splits.biases import Census, choose_sides

TRAIN, VAL, TEST, UNUSED = 0, 1, 2, -1


def needs_splitting(data: Dataset, settings: SplitSettings) -> bool:
    """Splits that come with the data are kept, unless a bias is asked for."""
    own = set(SplitSettings.model_fields) - {"layout", "context", "seed", "find_duplicates"}
    asked = {key for key in own if getattr(settings, key) != getattr(SplitSettings(), key)}
    if settings.val_share == 0:
        asked.discard("val_share")
    return bool(asked) or not (len(data.rows_of("val")) or settings.val_share == 0)


def check_request(data: Dataset, settings: SplitSettings) -> None:
    """Refuse at once what no removal of duplicates could make possible."""
    choose_sides(Census(data.counts(), data.classes, data.context_names), settings)


def assign_splits(data: Dataset, settings: SplitSettings, clusters: Array | None = None) -> Array:
    """For each row: TRAIN, VAL, TEST or UNUSED.

    Args:
        clusters: A number per row. Rows that share one are copies, and never land on two sides.
    """
    data.require_labels()
    paths = list(data.paths)
    by_path = np.array(sorted(range(len(paths)), key=paths.__getitem__), np.int64)
    if clusters is None:  # A file that is listed twice is a copy, whatever it holds.
        ordered = np.array(paths, object)[by_path]
        clusters = np.cumsum(np.append(False, ordered[1:] != ordered[:-1]))[by_path.argsort()]
    splits = np.full(len(data), UNUSED, np.int8)
    if settings.bias or settings.hold_out:
        if data.has_splits:
            notice(f"Setting aside the splits of {data.name}, to make new ones.")
        rows = by_path
    else:
        splits[data.rows_of("test")], splits[data.rows_of("val")] = TEST, VAL
        rows = by_path[splits[by_path] == UNUSED]
        if (splits == VAL).any():
            settings = settings.but(val_share=0)
    if not len(rows):
        raise InputError(f"{data.name} has no train split. To make one, pass --bias minimum.")
    rows = rows[permutation(len(rows), settings.seed)]
    splits[rows] = _split_shuffled(data.subset(rows), settings, clusters[rows])
    return splits


def _split_shuffled(data: Dataset, settings: SplitSettings, clusters: Array) -> Array:
    """Allocate the first copy of each picture. Others follow it, unless that bends the bias."""
    _, originals, original_of = np.unique(clusters, return_index=True, return_inverse=True)
    groups, distinct = data.groups, np.sort(originals)
    census = Census(data.subset(distinct).counts(), data.classes, data.context_names)
    if len(distinct) < len(data):
        _check_classes_survive(data, census)
    train, test = choose_sides(census, settings)
    for_train, for_val, for_test = allocate(census, train, test, settings).reshape(3, -1)
    group, sizes = groups[distinct], census.counts.ravel()
    place = place_in_group(group, settings.seed, 1)
    # Training takes from the front and testing from the back, so a sweep's splits are nested.
    edges = [place < for_train[group], place < (for_train + for_val)[group]]
    splits = np.full(len(data), UNUSED, np.int8)
    splits[distinct] = np.select(
        [*edges, place >= (sizes - for_test)[group]], [TRAIN, VAL, TEST], UNUSED
    )
    is_exact = train.dominant is not None or test.dominant is not None
    if is_exact or settings.train_size or settings.test_size:
        return splits
    splits = splits[originals[original_of]]
    if settings.bias in ("compositional", "adversarial") or settings.hold_out:
        splits[groups != groups[originals[original_of]]] = UNUSED
    return splits


def _check_classes_survive(data: Dataset, census: Census) -> None:
    lost = data.counts().any(1) & ~census.present.any(1)
    if lost.any():
        raise InputError(
            f"Every image of the class {data.classes[lost.argmax()]!r} is a copy of another"
            " class's. `dctvision audit` lists them, and --no-find-duplicates ignores this."
        )


def describe_split(data: Dataset) -> dict[str, Array]:
    """For each split that has images, its (class, context) counts."""
    rows = {name: data.rows_of(name) for name in SPLITS}
    return {name: data.subset(each).counts() for name, each in rows.items() if len(each)}


def dominant_ratios(counts: Array, dominant: Array) -> Array:
    """For each class, its `dominant` context over the mean of its others; NaN without both."""
    ours = np.take_along_axis(counts, dominant[:, None], 1)[:, 0]
    others, how_many = counts.sum(1) - ours, (counts > 0).sum(1) - 1
    valid = (ours > 0) & (others > 0)
    return np.divide(ours * how_many, others, out=np.full(len(counts), np.nan), where=valid)
