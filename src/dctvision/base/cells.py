"""Values of any table as text."""

import json
import os
from typing import Any


def as_cell(value: Any) -> str:
    """A value as a CSV file would hold it. Lists and dicts become JSON."""
    if type(value) is str:
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=as_cell)
    if isinstance(value, os.PathLike | bytes):
        return os.fsdecode(value)
    return "" if value is None or value != value else str(value)
