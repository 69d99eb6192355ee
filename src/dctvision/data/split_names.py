"""The names that people give to splits, as in `Valid`, `seg_train` and `imagenet-val-003.tar`."""

import re

from dctvision.data.table import SPLIT_NAMES

# Words that may stand beside a split's name. The first kind say that it is a set of images. The
# second kind leave a doubt, since `final_test` may also be a class.
_SET_WORDS = frozenset(
    "set sets data dataset split images image imgs img pics pictures photos files folder dir seg"
    " jpg jpeg png".split()
)
_QUALIFIERS = frozenset("final public private new all full v".split())
_FILLERS = _SET_WORDS | _QUALIFIERS
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_HELD_OUT = re.compile(r"h[eo]ld[\W_]?out", re.IGNORECASE)
_RUN_TOGETHER = re.compile(rf"({'|'.join(SPLIT_NAMES)})(?:{'|'.join(_FILLERS)}|ing)?")


def split_in(name: str) -> str | None:
    """The one split that a name mentions, if any. `bullet_train` mentions one too."""
    splits = {split for word in words(name) if (split := _split_of(word))}
    return splits.pop() if len(splits) == 1 else None


def split_called(name: str) -> str | None:
    """The split, if a name says nothing else, as `train2017` and `Test Images` do."""
    return None if rest_of(name) else split_in(name)


def may_be_class(name: str) -> bool:
    """Whether a name that `split_called` accepts could be a class too, as `final_test` could."""
    return _SET_WORDS.isdisjoint(words(name)) and not _QUALIFIERS.isdisjoint(words(name))


def rest_of(name: str) -> str:
    """What a name says besides a split, as `cars` in `cars_train_set`."""
    return " ".join(word for word in words(name) if word not in _FILLERS and not _split_of(word))


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(_HELD_OUT.sub(" holdout ", name))]


def _split_of(word: str) -> str | None:
    match = _RUN_TOGETHER.fullmatch(word)
    return SPLIT_NAMES[match[1]] if match else None
