"""Comparing methods over paired seeds, and over the values of one setting."""

from typing import Any

from dctvision.base.files import StrPath
from dctvision.base.ranks import is_first_rank
from dctvision.settings.comparison import CompareSettings
from dctvision.workflows.common import Data, Result
from dctvision.workflows.design import Design
from dctvision.workflows.output_kinds import COMPARISON
from dctvision.workflows.outputs import check_one_of, claim_folder


def compare(
    data: Data,
    out: StrPath,
    settings: StrPath | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> Result:
    """Train each method on each seed's split, and write the scores, a report and a table.

    The same call again goes on where it stopped. Options are those of `CompareSettings`.

    Args:
        resume: Also go on when `methods` or `seeds` differ, and keep the trials that are done.
        overwrite: Replace the comparison in `out`, once the new one has finished.
    """
    chosen = CompareSettings.load(settings, **options)
    check_one_of(resume, overwrite)
    design = Design(data, chosen, options) if is_first_rank() else None
    inputs = [*design.sources.values(), settings] if design else []
    asked = None if overwrite else chosen.model_dump(mode="json")
    with claim_folder(out, COMPARISON, overwrite, inputs, resume=asked) as folder:
        from dctvision.workflows.study import run_comparison

        return run_comparison(folder, chosen, design, resume)
