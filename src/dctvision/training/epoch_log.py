"""A line for each epoch on the terminal, and its figures in TensorBoard."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.base.ranks import is_first_rank
from dctvision.training.loop import OnEpoch
from dctvision.training.pace import describe_speed
from dctvision.training.run import TENSORBOARD, Run

_MOST_FROZEN_LINES = 10  # With a frozen encoder, epochs take an instant.


@contextmanager
def epoch_log(run: Run, quiet: bool) -> Iterator[OnEpoch]:
    writer: Any = _open_tensorboard(run) if run.settings.tensorboard and is_first_rank() else None

    def on_epoch(record: dict[str, Any], epochs: int) -> None:
        for name in record.keys() - {"epoch", "step"} if writer else ():
            writer.add_scalar(name, record[name], record["step"])
        every = -(-epochs // _MOST_FROZEN_LINES) if run.settings.freeze else 1
        if not quiet and (epochs - record["epoch"]) % every == 0:
            val = f", val {record['val_accuracy']:.1%}" if "val_accuracy" in record else ""
            speed = describe_speed(record["images_per_second"], record["waiting"])
            notice(f"Epoch {record['epoch']}/{epochs}: loss {record['loss']:.3f}{val}, {speed}")

    try:
        yield on_epoch
    finally:
        if writer:
            writer.close()


def _open_tensorboard(run: Run) -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise InputError("--tensorboard needs: pip install 'dctvision[tensorboard]'") from None
    return SummaryWriter(str(run.folder / TENSORBOARD))
