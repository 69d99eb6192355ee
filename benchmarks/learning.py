"""Every embedding and model, from scratch on three classes of real photos. Chance is 33%.

python benchmarks/learning.py PACS/photo
"""

import itertools
import re
import tempfile

import cyclopts
import numpy as np

import dctvision as dv
from dctvision.data.table import Column
from dctvision.models.embeddings import EMBEDDINGS
from dctvision.models.registry import OWN_MODELS


def main(photos: str, only: str = "", epochs: int = 4):
    data = dv.Dataset(photos)
    data = data.subset(np.isin(data.labels, [0, 3, 5]))
    data = data.with_column("label", Column.of([data.classes[label] for label in data.labels]))
    variants = [{"model": name, "size": 32} for name in OWN_MODELS if name != "jpeg_ti"]
    for kind, patch, subblock in itertools.product(EMBEDDINGS, (16, 8, 4), (True, False)):
        shape = {"embedding": kind, "patch": patch, "subblock": subblock}
        variants.append({"model": "jpeg_ti", "size": 16 if patch == 4 else 32, **shape})
    for variant in (each for each in variants if re.search(only, str(each))):
        with tempfile.TemporaryDirectory() as run:
            schedule = {"epochs": epochs, "batch_size": 16, "lr": 2e-4, "val_share": 0.3}
            schedule["schedule"] = "plain"
            metrics = dv.train(data, run, **variant, **schedule, augment="none", min_area=0.7)
        first, *_, last = (entry["loss"] for entry in metrics["history"])
        print(
            *variant.values(),
            f"loss {first:.2f} to {last:.2f}, val {metrics['val']['accuracy']:.0%}",
            flush=True,
        )


if __name__ == "__main__":
    cyclopts.run(main)
