"""Batch inference on Ray Data: python examples/ray_inference.py RUN PHOTOS"""

import sys

import ray
import torch

import dctvision as dv


class Classifier:
    """Each of Ray's workers loads the model once, and decodes its own batches."""

    def __init__(self, run):
        self.device = "cuda" if ray.get_gpu_ids() else "cpu"
        self.model = dv.load_model(run).to(self.device)

    @torch.inference_mode()
    def __call__(self, batch):
        model = self.model
        tiles = dv.decode(
            batch["bytes"], model.size, crop=model.crop, threads=1, device=self.device
        )
        best = model(tiles).argmax(1).tolist()
        return {"path": batch["path"], "label": [model.classes[number] for number in best]}


run, photos = sys.argv[1:]
files = ray.data.read_binary_files(photos, include_paths=True, file_extensions=["jpg", "jpeg"])
labelled = files.map_batches(Classifier, fn_constructor_args=[run], batch_size=64)
for row in labelled.iter_rows():
    print(row["path"], row["label"], sep="\t")
