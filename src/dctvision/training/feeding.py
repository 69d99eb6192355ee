"""The loaders that a run's settings call for, frozen features included."""

import zlib
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import torch

from dctvision.base.console import progress
from dctvision.base.errors import ImageError
from dctvision.base.ranks import rank_and_world
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.loading.batches import BaseLoader, Batch, Draw, Substitutes, check_failures
from dctvision.loading.loader import Loader
from dctvision.loading.vector_cache import cached_vectors
from dctvision.models.classifier import Classifier
from dctvision.models.sizes import Size
from dctvision.settings.training import AugmentSettings, InferenceSettings
from dctvision.training.framing import crop_of
from dctvision.training.machine import Machine, gather, merge_over_ranks
from dctvision.transforms.policy import make_policy

_INFERENCE_BATCH = {"cpu": 32, "cuda": 256}
_FEATURE_BATCH = 4096


class Feeder:
    """Makes loaders for one model. They share one record of the files that failed."""

    def __init__(self, model: Classifier, settings: InferenceSettings, machine: Machine) -> None:
        self.model, self.settings, self.machine = model, settings, machine
        self.failures: dict[str, str] = {}
        self._encoded: dict[int, tuple[Dataset, Array, Array]] = {}
        self._failures_checked = 0
        self.size = model.scaled_size(1, pixels=settings.input_form == "pixels")
        """Of the pictures that the model is given."""
        self._shrinks = False

    def frozen(self, size: Size | None = None) -> "Feeder":
        """A feeder of the encoder's present features, perhaps of smaller pictures for speed."""
        other = Feeder(self.model, self.settings.but(freeze=True), self.machine)
        other.failures, other.size = self.failures, size or self.size
        other._shrinks = other.size != self.size
        return other

    def images(self, data: Dataset, batch_size: int | None = None, **options: Any) -> BaseLoader:
        """Yields (images, labels, rows)."""
        settings, device = self.settings, self.machine.device
        batch_size = batch_size or settings.micro_batch or _INFERENCE_BATCH.get(device.type, 64)
        options = {**self._shared(), "size": self.size, "crop": crop_of(settings), **options}
        if options.get("train") and isinstance(settings, AugmentSettings):
            policy = make_policy(settings.augment, settings.draws, settings.magnitude)
            magnitude = options.pop("strength", 1) * policy.magnitude
            options["augment"] = make_policy(policy, magnitude=magnitude)
        if settings.input_form == "pixels":
            options["output"] = "rgb"
        if settings.pipeline == "dct":
            return Loader(data, batch_size, threads=settings.threads, **options)
        from dctvision.loading.rgb_loader import RgbLoader

        options.pop("index", None)
        encode = settings.pipeline == "rgb-encode"
        return RgbLoader(data, batch_size, threads=settings.threads, encode=encode, **options)

    def check_readable(self, *parts: Dataset) -> None:
        """Refuse data of which too much has failed, on whichever rank. Every rank calls this."""
        merge_over_ranks(self.failures)
        if len(self.failures) > self._failures_checked:
            failed = {path for part in parts for path in part.paths if path in self.failures}
            check_failures(len(failed), sum(map(len, parts)))
            self._failures_checked = len(self.failures)

    def _shared(self) -> dict[str, Any]:
        fixed = {"with_rows": True, "skip_errors": True, "failures": self.failures}
        return fixed | {"device": self.machine.device, "seed": self.settings.seed}

    @property
    def network(self) -> Classifier:
        """The part of the model that takes what `inputs` yields."""
        return self.model.top() if self.settings.freeze else self.model

    def inputs(self, data: Dataset, batch_size: int | None = None, **options: Any) -> BaseLoader:
        """Like `images`, but with a frozen encoder it yields that encoder's output."""
        if not self.settings.freeze:
            return self.images(data, batch_size, **options)
        if id(data) not in self._encoded:  # Holding `data` keeps its id from being reused.
            self._encoded[id(data)] = data, *self.encode(data)
        _, *encoded = self._encoded[id(data)]
        return _FeatureLoader(
            *encoded, data, batch_size or _FEATURE_BATCH, **self._shared() | options
        )

    def encode(self, data: Dataset) -> tuple[Array, Array]:
        """The encoder's output for every row, and whether it has one. Ranks share the work."""
        rank, world = rank_and_world()
        ours = data.subset(np.array_split(np.arange(len(data)), world)[rank])
        vector = np.dtype((np.float32, self.model.width))
        found = cached_vectors(ours, self._recipe(), vector, self._compute)
        features, known = zip(*gather(found), strict=True)
        merge_over_ranks(self.failures)
        return np.concatenate(features), np.concatenate(known)

    def _recipe(self) -> str:
        checksum, settings = 0, self.settings
        for value in self.model.encoder.state_dict().values():
            checksum = zlib.crc32(value.cpu().numpy().tobytes(), checksum)
        view = (self.size, crop_of(settings), settings.pipeline, settings.input_form or "tiles")
        return repr(
            ("features 2", settings.model, settings.subblock, checksum, view, self.machine.dtype)
        )

    def _compute(self, data: Dataset) -> Iterator[tuple[Array, Array]]:
        encoder = self.model.encoder.train(
            self._shrinks
        )  # Only then does it take smaller pictures.
        for layers in encoder.children():
            layers.eval()
        with progress("Computing features", len(data)) as advance:
            for images, _, rows in self.images(data, shard=False, index=False):
                with torch.inference_mode(), self.machine.autocast():
                    features = encoder(images).float().cpu().numpy()
                yield rows.numpy(), features
                advance(len(rows))
        self.model.eval()


class _FeatureLoader(BaseLoader):
    def __init__(self, features: Array, known: Array, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._features, self._known = features, known

    def _make(
        self, draws: Iterator[Draw], substitutes: Substitutes
    ) -> Generator[Batch, None, None]:
        for rows, keys in draws:
            errors: list[ImageError] = []
            for slot in np.flatnonzero(~self._known[rows]):
                _, rows[slot] = substitutes.read(self._require, rows[slot], keys[slot], errors)
            yield Batch(torch.from_numpy(self._features[rows]), rows, errors)

    def _require(self, row: int) -> None:
        if not self._known[row]:
            path = self.dataset.paths[row]
            raise ImageError(path, self.failures.get(path, "it cannot be read."))
