"""Giving contexts to data that has none."""

from pathlib import Path
from typing import Any

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.base.files import StrPath
from dctvision.checks.discovery import discover_contexts
from dctvision.checks.headers import header_contexts, read_headers
from dctvision.settings.contexts import ContextSettings
from dctvision.workflows.common import Data, Result, open_data
from dctvision.workflows.models import fixed_extractor
from dctvision.workflows.split import check_manifest_name


def infer_contexts(data: Data, out: StrPath, *, overwrite: bool = False, **options: Any) -> Result:
    """Write a manifest with inferred contexts. Options are those of `ContextSettings`.

    Returns the counts by class and context.
    """
    chosen = ContextSettings.load(**options)
    check_manifest_name(Path(out), overwrite)
    source = open_data(data, chosen).require_labels()
    from_headers = chosen.source == "headers"
    vectors, known = (
        read_headers(source) if from_headers else fixed_extractor(chosen).encode(source)
    )
    if not known.any():
        raise InputError(f"None of the images in {source.name} could be read.")
    if not known.all():
        notice(f"Leaving out {sum(~known):,} unreadable files. `dctvision audit` lists them.")
    source = source.subset(known)
    if from_headers:
        column = header_contexts(vectors[known])
    else:
        column = discover_contexts(vectors[known], source.labels, chosen.clusters, chosen.seed)
    labelled = source.with_column("context", column)
    labelled.save(out)
    counts = {"all": labelled.counts().tolist()}
    return {"classes": labelled.classes, "contexts": labelled.context_names, "counts": counts}
