"""A model's answers for a data set, a few batches at a time, so that memory stays flat."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import numpy as np

from dctvision.base.ranks import world_size
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.training.feeding import Feeder
from dctvision.training.inference import Answers, stream
from dctvision.training.machine import gather

_BATCHES = 4  # How many batches each rank runs before the ranks exchange results.


class Block(NamedTuple):
    span: range
    """Consecutive rows of the data."""
    rows: Array
    """Those of them that could be read, in no particular order."""
    values: Sequence[Array]
    """What `pick` returned, joined over `rows`. It is empty if no row could be read."""


def in_blocks(
    feeder: Feeder, data: Dataset, pick: Callable[[Answers], Sequence[Array]]
) -> Iterator[Block]:
    """Ranks share the images, and every rank gets every block.

    When a block arrives, `feeder.failures` has the reason for each row that is missing from it.
    """
    loader = feeder.images(data, index=False)
    step, shared = _BATCHES * loader.batch_size * world_size(), 0
    with closing(stream(feeder.model, loader, feeder.machine)) as answers:  # type: ignore[type-var]
        ahead = next(answers, None)
        for start in range(0, len(data), step):
            span, parts = range(start, min(start + step, len(data))), []
            while ahead is not None and ahead.rows[0] < span.stop:
                parts.append((ahead.rows, *pick(ahead)))
                ahead = next(answers, None)
            shares = gather((parts, dict(islice(feeder.failures.items(), shared, None))))
            for _, failures in shares:
                feeder.failures.update(failures)
            shared, parts = len(feeder.failures), [part for each, _ in shares for part in each]
            rows, *values = [*map(np.concatenate, zip(*parts, strict=True))] or [np.arange(0)]
            yield Block(span, rows, values)
