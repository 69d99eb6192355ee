"""Words for a slice, from a model such as CLIP or SigLIP that matches pictures with text."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation
from dctvision.data.dataset import Dataset
from dctvision.loading.loader import Loader

_PHRASES = Path(__file__).with_name("phrases.txt")
_MOST_PICTURES, _PICTURE_PX = 24, 256  # On each side of the comparison.
_MOST_PHRASES = 3
_LEAST_T = 4.0  # In standard errors. Some phrase passes it by chance about 1% of the time.


class Describer:
    """Describes slices with the `transformers` model `name`, from the Hub or from disk."""

    def __init__(self, name: str, device: torch.device) -> None:
        try:
            from transformers import AutoModel, AutoProcessor
        except ImportError:
            raise InputError("--describe-with needs: pip install 'dctvision[words]'") from None
        try:
            options = {"trust_remote_code": False}
            self._model: Any = AutoModel.from_pretrained(name, **options).to(device).eval()
            self._prepare: Any = AutoProcessor.from_pretrained(name, **options)
        except (OSError, ValueError) as error:
            reason = str(error).strip().splitlines()[0]
            raise InputError(f"--describe-with cannot open {name}: {reason}") from None
        if not all(hasattr(self._model, f"get_{kind}_features") for kind in ("image", "text")):
            raise InputError(f"{name} does not match pictures with text, as CLIP and SigLIP do.")
        self._device, self._phrases = device, _PHRASES.read_text("utf-8").splitlines()

    def describe(self, data: Dataset, members: Array) -> list[str]:
        """The phrases that fit the slice better than other images of the same classes."""
        inside = members[:_MOST_PICTURES]
        fits = [self._fits(data.subset(rows)) for rows in (inside, _like(data, inside, members))]
        gain = fits[0].mean(0) - fits[1].mean(0)
        is_sure = gain > _LEAST_T * sum(each.var(0) / len(each) for each in fits) ** 0.5
        best = gain.argsort(descending=True)[:_MOST_PHRASES].tolist()
        return [self._phrases[number] for number in best if is_sure[number]]

    def _fits(self, data: Dataset) -> Tensor:
        """How well each phrase fits each picture, as a cosine similarity: (picture, phrase)."""
        options: Any = {"shard": False, "index": False, "skip_errors": True}
        loader = Loader(data, size=_PICTURE_PX, output="rgb", **options)
        images = [image for batch, _ in loader for image in batch]
        pictures = self._prepare(images=images, return_tensors="pt")
        return self._embed("image", pictures) @ self._texts.T

    @cached_property
    def _texts(self) -> Tensor:
        """The phrases' embeddings. SigLIP needs text padded to full length, as in training."""
        length = self._model.config.text_config.max_position_embeddings
        padding = {"padding": "max_length", "max_length": length, "truncation": True}
        return self._embed(
            "text", self._prepare(text=self._phrases, return_tensors="pt", **padding)
        )

    @torch.no_grad()
    def _embed(self, kind: str, inputs: Any) -> Tensor:
        output = getattr(self._model, f"get_{kind}_features")(**inputs.to(self._device))
        return normalize(output.pooler_output.float(), dim=1)


def _like(data: Dataset, inside: Array, members: Array) -> Array:
    """Rows outside the slice, of the same classes as far as there are any."""
    outside = np.setdiff1d(np.arange(len(data)), members)
    outside = outside[permutation(len(outside), 0)]
    chosen = []
    for label, count in zip(*np.unique(data.labels[inside], return_counts=True), strict=True):
        chosen += outside[data.labels[outside] == label][:count].tolist()
    return np.array(list(dict.fromkeys(chosen + outside[: len(inside)].tolist()))[: len(inside)])
