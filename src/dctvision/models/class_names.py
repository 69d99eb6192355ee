"""What the outputs of a published head are called, and which of a data set's classes they are."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from timm.data import ImageNetInfo, infer_imagenet_subset

from dctvision.base.errors import InputError
from dctvision.models.classifier import Classifier

Names = tuple[list[str], list[list[str]]]
"""Each output's own name, and its aliases."""


def published_classes(config: dict[str, Any], count: int) -> Names:
    """The classes in timm's record of a model. Outputs without names get their numbers."""
    if len(names := config.get("label_names") or []) == count:
        descriptions = config.get("label_descriptions")
        descriptions = descriptions if isinstance(descriptions, dict) else {}
        aliases = [[descriptions[name]] if name in descriptions else [] for name in names]
        return [str(name) for name in names], aliases
    if subset := infer_imagenet_subset({"num_classes": count}):
        return imagenet_classes(subset, range(count))
    return [str(number) for number in range(count)], [[] for _ in range(count)]


def imagenet_classes(subset: str, order: Sequence[int]) -> Names:
    """WordNet ids such as n01440764, with their words and their usual numbers as aliases.

    Args:
        order: For each output, the number of its class when the ids are sorted.
    """
    info = ImageNetInfo(subset)
    words = [info.index_to_description(number) for number in order]
    aliases = [
        [*text.split(", "), text, str(number)] for text, number in zip(words, order, strict=True)
    ]
    return [info.index_to_label_name(number) for number in order], aliases


def match_classes(model: Classifier, names: Sequence[str]) -> list[int | None]:
    """For each of a data set's class names, the model's output for it, or None if it has none.

    An exact name comes first. Then case and word separators are ignored. Then aliases count.
    """
    exact = {name: number for number, name in enumerate(model.classes)}
    lookups = [
        _outputs_by_name([[name] for name in model.classes]),
        _outputs_by_name([aliases[:1] for aliases in model.aliases]),
        _outputs_by_name(model.aliases),
    ]
    return [exact[name] if name in exact else _match(name, lookups, model) for name in names]


def _match(name: str, lookups: list[dict[str, set[int]]], model: Classifier) -> int | None:
    found = next((lookup[_plain(name)] for lookup in lookups if _plain(name) in lookup), set())
    if len(found) > 1:
        options = " or ".join(model.classes[number] for number in sorted(found))
        raise InputError(f"The class {name!r} could be the model's {options}. Rename it to one.")
    return min(found, default=None)


def _outputs_by_name(names_by_output: Sequence[Sequence[str]]) -> dict[str, set[int]]:
    outputs = defaultdict(set)
    for number, names in enumerate(names_by_output):
        for name in names:
            outputs[_plain(name)].add(number)
    return outputs


def _plain(name: str) -> str:
    return re.sub(r"[\s_,-]+", " ", name.casefold()).strip()
