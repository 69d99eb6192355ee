"""Giving contexts to data that has none."""

from typing import Any

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.base.files import StrPath
from dctvision.checks.discovery import discover_contexts
from dctvision.checks.headers import header_contexts, read_headers
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.data.table import Column
from dctvision.settings.checks import ContextSettings
from dctvision.workflows.common import Data, Result, none_readable, open_data
from dctvision.workflows.outputs import claim_file


def infer_contexts(data: Data, out: StrPath, *, overwrite: bool = False, **options: Any) -> Result:
    """Write a manifest with inferred contexts. Options are those of `ContextSettings`.

    Contexts are learnt from the training split alone. Returns the counts by class and context.
    """
    chosen = ContextSettings.load(**options)
    source = open_data(data, chosen).require_labels()
    file = claim_file(out, overwrite, [source], ".csv")
    if chosen.source == "headers":
        source, headers = _readable(source, *read_headers(source))
        column = header_contexts(headers)
    else:
        source, column = _from_features(source, chosen)
    labelled = source.with_column("context", column)
    labelled.save(file)
    counts = {"all": labelled.counts().tolist()}
    return {"classes": labelled.classes, "contexts": labelled.context_names, "counts": counts}


def _from_features(data: Dataset, chosen: ContextSettings) -> tuple[Dataset, Column]:
    from dctvision.workflows.models import fixed_extractor

    _training_rows(data, chosen.clusters)  # Refuse too few images before the slow part.
    data, features = _readable(data, *fixed_extractor(chosen).encode(data))
    rows = _training_rows(data, chosen.clusters)
    return data, discover_contexts(features, data.labels, chosen.clusters, chosen.seed, rows)


def _training_rows(data: Dataset, clusters: int) -> Array:
    rows = data.rows_of("train")
    if len(rows) < clusters:
        raise InputError(
            f"Contexts are learnt from training images, and {data.name} has {len(rows):,} of them,"
            f" which is too few for --clusters {clusters}."
        )
    return rows


def _readable(data: Dataset, vectors: Array, known: Array) -> tuple[Dataset, Array]:
    if not known.any():
        raise none_readable(data)
    if not known.all():
        notice(f"Leaving out {(~known).sum():,} unreadable files. `dctvision audit` lists them.")
    return data.subset(known), vectors[known]
