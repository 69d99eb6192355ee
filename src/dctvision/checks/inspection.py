"""Every check of single images, run over a data set, with what they found about each row."""

from typing import Any

import numpy as np

from dctvision.checks.appearance import appearances, are_blank, are_blurred
from dctvision.checks.crops import find_derived
from dctvision.checks.duplicates import Copies
from dctvision.checks.findings import CopySet, Outlier, Suspect, WrongLabels
from dctvision.checks.headers import read_headers
from dctvision.checks.labels import NEIGHBOURS, LabelRanking, rank_labels
from dctvision.checks.neighbours import Neighbours, directions, nearest
from dctvision.checks.outliers import FAR_OUT, UNUSUAL, outlier_scores
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.splits.likeness import components, first_alike

SHOWN, _RESEMBLED = 12, 3


class Inspection:
    """Each array has an entry for each row of `data`, all of which can be read.

    Args:
        features: A model's, without which no label is ranked and no outlier found.
        is_pretrained: Whether the features mean enough for an outlier to raise an alarm.
        options: Those of `thumbnails.measured`.
    """

    def __init__(
        self,
        data: Dataset,
        copies: Copies,
        features: Array | None,
        is_pretrained: bool,
        seed: int,
        **options: Any,
    ) -> None:
        self.data, self.copies = data, copies
        self.headers, self.has_header = read_headers(data)
        looks = appearances(data, **options)[0]
        self.blank = are_blank(looks, data.groups)
        self.blurred = are_blurred(looks, self.headers["size"], data.groups)
        self.ranking: LabelRanking | None = None
        # Plain copies would crowd each other's neighbours, so only the first of each is searched.
        firsts, first = np.unique(first_alike(copies.likeness.pictures), return_inverse=True)
        points = None if features is None else directions(features)
        near = None if points is None else nearest(points[firsts], NEIGHBOURS, seed)
        derived = find_derived(
            looks[firsts], data.labels[firsts], near.rows if near else None, seed
        )
        self.pictures = components(len(firsts), np.stack([derived.parts, derived.wholes]))[first]
        """A number per row, shared by all copies of a picture, cropped and mirrored ones too."""
        self.is_cropped = np.isin(first, derived.parts[derived.is_cropped])
        self._is_mirrored = np.isin(first, derived.parts[derived.is_mirrored])
        self._oddness = (
            np.zeros(len(data)) if features is None else outlier_scores(features[firsts])[first]
        )
        self._oddness[self.blank | self.blurred] = 0
        self.far_out = (self._oddness >= FAR_OUT) & is_pretrained
        if points is not None and near and len(firsts) > 1 and len(np.unique(data.labels)) > 1:
            self._near = Neighbours(firsts[near.rows[first]], near.similarity[first])
            self.ranking = rank_labels(points, data.labels, self._near, self.pictures, seed)

    def paths(self, rows: Array) -> list[str]:
        return list(self.data.paths.take(rows))

    def copy_sets(self) -> list[CopySet]:
        """Those that leak between splits come first."""
        rows = np.flatnonzero(np.bincount(self.pictures)[self.pictures] > 1)
        rows = rows[np.argsort(self.pictures[rows], kind="stable")]
        sets = np.split(rows, np.flatnonzero(np.diff(self.pictures[rows])) + 1) if len(rows) else []
        return sorted(map(self._copy_set, sets), key=lambda each: -len(each["splits"]))

    def _copy_set(self, rows: Array) -> CopySet:
        names = {key: column.used() for key, column in self.data.subset(rows).table.columns.items()}
        changes = {
            "cropped": self.is_cropped[rows].any(),
            "mirrored": self._is_mirrored[rows].any(),
        }
        exact = len(set(self.copies.digests[rows])) == 1
        kind = " and ".join(filter(changes.get, changes)) or ("exact" if exact else "near")
        labels, splits = names.get("label", []), names.get("split", [])
        return CopySet(paths=self.paths(rows), kind=kind, exact=exact, labels=labels, splits=splits)

    def alike_shots(self) -> int:
        likeness = self.copies.likeness
        in_scene, in_picture = (np.bincount(n)[n] for n in (likeness.scenes, likeness.pictures))
        return int((in_scene > in_picture).sum())

    def outliers(self) -> list[Outlier]:
        rows = np.argsort(-self._oddness, kind="stable")[: np.sum(self._oddness >= UNUSUAL)]
        return [
            Outlier(path=path, score=float(self._oddness[row]), alarm=bool(self.far_out[row]))
            for row, path in zip(rows, self.paths(rows), strict=True)
        ]

    def wrong_labels(self) -> WrongLabels | None:
        if (ranking := self.ranking) is None:
            return None
        order = ranking.order()
        rows = order[ranking.is_suspect[order]]
        suspects = [self._suspect(ranking, row, at < SHOWN) for at, row in enumerate(rows)]
        return WrongLabels(share=ranking.wrong_share, suspects=suspects, alarm=ranking.alarm)

    def _suspect(self, ranking: LabelRanking, row: int, is_shown: bool) -> Suspect:
        similar = self._near.rows[row]
        similar = similar[self.pictures[similar] != self.pictures[row]][: _RESEMBLED * is_shown]
        return Suspect(
            path=self.data.paths[row],
            label=self.data.classes[self.data.labels[row]],
            suggested=self.data.classes[ranking.suggested[row]],
            score=float(ranking.scores[row]),
            resembles=self.paths(similar),
        )
