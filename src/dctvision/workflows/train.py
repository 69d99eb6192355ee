"""Training a classifier, from images to a run with its report.

PyTorch and timm take seconds to import, so the settings and the data are checked before they are.
"""

from pathlib import Path
from typing import Any

from dctvision.base.errors import InputError
from dctvision.base.files import StrPath
from dctvision.base.ranks import is_first_rank
from dctvision.data.dataset import Dataset
from dctvision.settings.conflicts import check_conflicts
from dctvision.settings.training import TrainSettings
from dctvision.splits.assignment import check_request
from dctvision.workflows.common import Data, Result, open_data
from dctvision.workflows.output_kinds import RUN
from dctvision.workflows.outputs import check_one_of, claim_folder


def train(
    data: Data | None,
    out: StrPath,
    settings: StrPath | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    baseline: Any = None,
    **options: Any,
) -> Result:
    """Train a classifier into the folder `out`, and return what its `metrics.json` holds.

    Args:
        data: Anything that `Dataset` takes, or a `Dataset`. A run that is resumed needs none.
        settings: A TOML file, or the name of a recipe.
        resume: Go on with the run in `out`, or start it if there is none.
        overwrite: Replace the run in `out`, once the new one has finished.
        baseline: Another run's metrics, to show beside these in the report.
        options: Those of `TrainSettings`. They override the file's.
    """
    chosen, source = TrainSettings.load(settings, **options), None
    check_one_of(resume, overwrite)
    if is_first_rank() and not (resume and RUN.can_resume(Path(out))):
        if data is None:
            raise InputError(f"There is no run in {out} to resume, so name the data to train on.")
        check_conflicts(chosen)
        source = open_for_training(data, chosen)
        check_request(source, chosen)
    asked = chosen.model_dump(mode="json", exclude_unset=True) if resume else None
    with claim_folder(out, RUN, overwrite, [source, settings], resume=asked) as folder:
        from dctvision.workflows.running import run_training

        return run_training(folder, chosen, options, data, source, baseline)


def open_for_training(data: Data, chosen: TrainSettings) -> Dataset:
    source = open_data(data, chosen).require_classes()
    if len(source.classes) < 2:
        only = source.classes[0]
        raise InputError(f"{source.name} has one class, {only!r}, and training needs two.")
    return source
