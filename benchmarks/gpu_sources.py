"""For gpu.py: endless batches of 224 pixels on a device, from our loader and from its peers."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader
from torchcodec.decoders import decode_image, decode_jpeg
from torchvision.transforms import v2

import dctvision as dv

DRAWS = 1 << 20
HAS_DALI = bool(find_spec("nvidia") and find_spec("nvidia.dali"))


def framing(train):
    if train:
        return v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()])
    return v2.Compose([v2.Resize(256), v2.CenterCrop(224)])


class Pictures(torch.utils.data.Dataset):
    """torchvision at its quickest on a CPU: TorchCodec's decoder, and uint8 up to the device."""

    def __init__(self, paths, train):
        self.paths, self.frame = paths, framing(train)

    def __len__(self):
        return DRAWS

    def __getitem__(self, number):
        return self.frame(decode_image(self.paths[number % len(self.paths)]))


class Sources:
    def __init__(self, paths, batch_size, cores, device):
        self.paths, self.batch_size, self.cores, self.device = paths, batch_size, cores, device

    def ours(self, train):
        rows = np.arange(DRAWS) % len(self.paths)
        options = {"threads": max(self.cores - 1, 1), "device": self.device, "sampler": rows}
        for tiles, _ in dv.Loader(dv.Dataset(self.paths), self.batch_size, 224, train, **options):
            yield tiles

    def dataloader(self, train, workers):
        options = {"num_workers": workers, "pin_memory": self.device == "cuda"}
        for pixels in DataLoader(Pictures(self.paths, train), self.batch_size, **options):
            yield pixels.to(self.device, non_blocking=True)

    def nvjpeg(self, train):
        frame, paths = framing(train), itertools.cycle(self.paths)

        def read():
            return [Path(path).read_bytes() for path in itertools.islice(paths, self.batch_size)]

        with ThreadPoolExecutor(1) as pool:
            ahead = pool.submit(read)
            while True:
                files, ahead = ahead.result(), pool.submit(read)
                decoded = decode_jpeg(files, device=self.device)
                yield torch.stack([frame(image) for image in decoded])

    def dali(self, train):
        """As in NVIDIA's ImageNet example: only the crop is decoded, on the GPU if there is one."""
        from nvidia.dali import fn, pipeline_def, types
        from nvidia.dali.plugin.pytorch import DALIGenericIterator

        decoder, device_id = ("mixed", 0) if self.device == "cuda" else ("cpu", None)

        @pipeline_def(batch_size=self.batch_size, num_threads=self.cores, device_id=device_id)
        def pipeline():
            files, _ = fn.readers.file(files=self.paths)
            if train:
                images = fn.decoders.image_random_crop(files, device=decoder)
                images, mirror = fn.resize(images, size=[224, 224]), fn.random.coin_flip()
            else:
                images = fn.resize(fn.decoders.image(files, device=decoder), resize_shorter=256)
                mirror = 0
            return fn.crop_mirror_normalize(
                images, crop=(224, 224), mirror=mirror, dtype=types.UINT8
            )

        for (batch,) in DALIGenericIterator(pipeline(), ["images"]):
            yield batch["images"]
