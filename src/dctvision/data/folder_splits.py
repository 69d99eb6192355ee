"""Finding the folders that are splits. A name is not enough: `bullet_train` is a class."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from dctvision.base.errors import InputError
from dctvision.data.split_names import rest_of, split_called, split_in, words
from dctvision.data.tree import Folder, count
from dctvision.sources.listing import Parts
from dctvision.sources.locations import name_of

CONTAINERS = frozenset(
    "images image imgs img jpg jpegs jpegimages pictures pics photos files data dataset all".split()
)
_ASIDE = frozenset(
    "pred predict prediction predictions inference unlabelled unlabeled unknown sample samples"
    " example examples demo assets docs extra output outputs results plots figures masks"
    " single".split()
)

Below = dict[str, list[Folder]]  # The folders under each name in one folder.


def take_splits(root: str, folders: list[Folder]) -> list[Folder]:
    """Find the level of the folders that names splits, and move it from `parts` to `split`.

    If there is such a level, the folders that lie in no split are left out.
    """
    for level in range(max(len(folder.parts) for folder in folders)):
        if found := _at_level(root, folders, level):
            return _unwrapped(_with_inner_splits(found))
    return folders


def classes_beside(in_splits: list[Folder], folders: list[Folder]) -> list[str]:
    """If the splits hold no classes, the names beside them that may be: `car` by `train`, `val`."""
    are_flat = all(each.split and split_in(name_of(each.location)) for each in in_splits)
    if not are_flat or len({each.parts for each in in_splits}) > 1:
        return []
    top, taken = in_splits[0].location.rpartition("/")[0], {each.rows for each in in_splits}
    rest = [f.location for f in folders if f.rows not in taken and f.location.startswith(f"{top}/")]
    names = {location[len(top) + 1 :].partition("/")[0] for location in rest}
    return sorted(name for name in names if not is_aside(name) and name.lower() not in CONTAINERS)


def is_aside(name: str) -> bool:
    """Whether a folder's name says that its images are no class, as `seg_pred` does."""
    return not _ASIDE.isdisjoint(words(name)) and _ASIDE.issuperset(rest_of(name).split())


def _at_level(root: str, folders: list[Folder], level: int) -> list[Folder]:
    """The folders with their splits, if this level names splits. Otherwise the list is empty."""
    parents: dict[Parts, Below] = defaultdict(lambda: defaultdict(list))
    for folder in folders:
        if len(folder.parts) > level:
            parents[folder.parts[:level]][folder.parts[level]].append(folder)
    splits = {top: _several_splits(below, level) for top, below in parents.items()}
    is_sure = any(splits.values())
    for top, below in parents.items():
        if not splits[top] and (is_sure or len(parents) == 1 or _all_splits(parents)):
            splits[top] = _one_split(below, level)
    found = [
        _in_split(folder, level, *splits[top][name])
        for top, below in parents.items()
        for name in splits[top]
        for folder in below[name]
    ]
    if level and found and 2 * count(found) < count(folders):
        if is_sure and any(len(folder.parts) > level for folder in found):
            where = "/".join(next(top for top in splits if splits[top]))
            raise InputError(
                f"{root} has splits in {where!r}, and most of its images elsewhere. Pass the one"
                " folder that holds the data."
            )
        return []
    return sorted(found, key=lambda folder: folder.rows.start)


def _all_splits(parents: dict[Parts, Below]) -> bool:
    return all(split_called(name) for below in parents.values() for name in below)


def _named_like_splits(
    below: Below, level: int, split_of: Callable[[str], str | None]
) -> dict[str, str]:
    """The split that each name suggests. Beside `val/train`, a plain `train` is a class."""
    kinds = {name: split for name in below if (split := split_of(name))}
    held_out = [folder for name in kinds if kinds[name] != "train" for folder in below[name]]
    classes = _names_inside(held_out, level)
    return {n: s for n, s in kinds.items() if n not in classes or _names_inside(below[n], level)}


def _several_splits(below: Below, level: int) -> dict[str, tuple[str, Parts]]:
    """Recognise two or more splits among the folders of one parent.

    Returns each one's split, and the parts that replace its name: `cat` for `cat_train`.
    """
    kinds = _named_like_splits(below, level, split_in)
    by_rest = defaultdict(set)
    for name, split in kinds.items():
        by_rest[rest_of(name)].add(split)
    paired = {rest for rest, splits in by_rest.items() if rest and len(splits) > 1}
    if len(paired) > 1:  # As in cat_train, cat_test, dog_train and dog_test.
        return {n: (s, (rest_of(n),) if rest_of(n) else ()) for n, s in kinds.items()}
    inside = {name: _names_inside(below[name], level) for name in kinds}
    kinds = {
        name: split
        for name, split in kinds.items()
        if rest_of(name) in {"", *paired}
        or any(inside[name] & inside[other] for other in kinds if kinds[other] != split)
    }
    others = [name for name in below if name not in kinds and not is_aside(name)]
    if others and "train" not in kinds.values():
        return {}  # The others may be what there is to train on.
    if classes := set().union(*(inside[name] for name in kinds)):
        # Beside `bullet_train` and `test_tube`, the other classes have the same contexts too.
        is_plain = not any(map(rest_of, kinds))
        others = [n for n in others if not is_plain and classes & _names_inside(below[n], level)]
    if len(set(kinds.values())) < 2 or len(others) > len(kinds):
        return {}
    return {name: (split, ()) for name, split in kinds.items()}


def _one_split(below: Below, level: int) -> dict[str, tuple[str, Parts]]:
    """Recognise a lone split, or a held-out one beside folders that have the same classes."""
    kinds = _named_like_splits(below, level, split_called)
    held_out = _names_inside([folder for name in kinds for folder in below[name]], level)
    others = [n for n in below if n not in kinds and (n in held_out or not is_aside(n))]
    found: dict[str, tuple[str, Parts]] = {name: (split, ()) for name, split in kinds.items()}
    if not others and (held_out or len(kinds) == len(below)):
        return found
    if "train" in kinds.values():
        return {}
    if held_out.intersection(others):
        return found | {name: ("train", (name,)) for name in others}
    if len(others) == 1 and held_out & _names_inside(below[others[0]], level):
        return found | {others[0]: ("train", ())}
    return found if len(set(kinds.values())) > 1 and len(held_out) > 1 else {}


def _names_inside(folders: list[Folder], level: int) -> set[str]:
    names = {name for folder in folders for name in folder.parts[level + 1 :]}
    return {name for name in names if name.lower() not in CONTAINERS or len(names) == 1}


def _in_split(folder: Folder, level: int, split: str, instead: Parts = ()) -> Folder:
    parts = folder.parts[:level] + instead + folder.parts[level + 1 :]
    return replace(folder, parts=parts, split=split)


def _with_inner_splits(folders: list[Folder]) -> list[Folder]:
    """Let splits inside the training folder count, as in `train/train` and `train/val`."""
    train = [folder for folder in folders if folder.split == "train"]
    for level in range(min((len(folder.parts) for folder in train), default=0)):
        inner = [split_called(folder.parts[level]) or "" for folder in train]
        if all(inner) and len(set(inner)) > 1:
            moved = {f: _in_split(f, level, split) for f, split in zip(train, inner, strict=True)}
            return [moved.get(folder, folder) for folder in folders]
    return folders


def _unwrapped(folders: list[Folder]) -> list[Folder]:
    """Drop a level that only wraps one split's classes, as in `seg_train/seg_train`."""
    for split in sorted({folder.split for folder in folders}):
        while (level := _wrapper_level(folders, split)) is not None:
            folders = [_in_split(f, level, split) if f.split == split else f for f in folders]
    return folders


def _wrapper_level(folders: list[Folder], split: str) -> int | None:
    ours = [folder.parts for folder in folders if folder.split == split]
    theirs = [folder.parts for folder in folders if folder.split != split]
    for level in range(min(map(len, ours))):
        name, *more = {parts[level] for parts in ours}
        if more:
            break
        beside = {parts[level] for parts in theirs if len(parts) > level}
        inside = {parts[level + 1] for parts in ours if len(parts) > level + 1}
        is_class = not inside and name in beside and len(beside) > 1
        if not is_class and (split_in(name) == split or name.lower() in CONTAINERS):
            return level
        if name not in beside and inside & beside:
            return level
    return None
