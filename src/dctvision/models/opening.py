"""Opening any trained model that is not a run, ready to predict."""

import os
from pathlib import Path

from dctvision.base.files import StrPath, read_json
from dctvision.models.classifier import Classifier
from dctvision.models.registry import create_model, resolve_name
from dctvision.models.timm_models import CONFIG, LOCAL


def open_model(model: StrPath) -> Classifier:
    """A published model on the CPU and in evaluation mode, with `classes`, `size` and `framing`.

    Args:
        model: Any of timm's names, the folder of a timm export, or a released checkpoint.
    """
    name = os.fspath(model)
    name = resolve_name(LOCAL + name if Path(name, CONFIG).is_file() else name, pretrained=True)
    opened = create_model(name, pretrained=True)
    if name.startswith(LOCAL):  # Our exports record more than timm's terms can say.
        opened.framing |= read_json(Path(name.removeprefix(LOCAL), CONFIG)).get("framing", {})
    return opened.eval()
