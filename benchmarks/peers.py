"""The RGB loaders that ours is measured against. Each takes a list of files to one batch."""

import ctypes
import ctypes.util
import io
import math
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from PIL import Image
from torchvision import transforms

cv2.setNumThreads(0)
_SUBSAMPLING, _WIDTH, _HEIGHT, _FAST_UPSAMPLE, _FAST_DCT = 4, 5, 6, 9, 10  # TJPARAM_*
_MCU_WIDTHS = [8, 16, 16, 8, 8, 32, 8]


class _Region(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in "xywh"]


class _Factor(ctypes.Structure):
    _fields_ = [("num", ctypes.c_int), ("denom", ctypes.c_int)]


def _load_turbojpeg():
    path = os.environ.get("TURBOJPEG") or ctypes.util.find_library("turbojpeg")
    library = ctypes.CDLL(path) if path else None
    if not hasattr(library, "tj3SetCroppingRegion"):
        raise SystemExit("Set TURBOJPEG to libturbojpeg.so, version 3 or later.")
    library.tj3Init.restype = ctypes.c_void_p
    return library


def random_box(width, height, shares=(0.08, 1)):
    """torchvision's distribution, without its cost."""
    for _ in range(10):
        area = width * height * random.uniform(*shares)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        w, h = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < w <= width and 0 < h <= height:
            return random.randint(0, width - w), random.randint(0, height - h), w, h
    w, h = min(width, round(height * 4 / 3)), min(height, round(width * 4 / 3))
    return (width - w) // 2, (height - h) // 2, w, h


def center_box(width, height):
    side = round(0.875 * min(width, height))
    return (width - side) // 2, (height - side) // 2, side, side


class Turbo:
    """libjpeg-turbo decodes only the crop, scaled down and with its fast flags; OpenCV resizes.

    With `antialias` this is the tuned peer, and without it the fastest peer, which aliases.
    """

    def __init__(self, size, train, antialias, threads):
        self.size, self.train, self.antialias = size, train, antialias
        self.library, self.local = _load_turbojpeg(), threading.local()
        self.threads, self.pool = threads, ThreadPoolExecutor(threads)
        self.batch = np.empty((256, size, size, 3), np.uint8)

    def __call__(self, paths):
        slots = iter(range(len(paths)))
        list(
            self.pool.map(
                lambda _: [self.load(paths[i], self.batch[i]) for i in slots], range(self.threads)
            )
        )

    def load(self, path, out):
        with open(path, "rb", buffering=0) as file:
            self.decode(file.read(), out)

    def handle(self):
        if not hasattr(self.local, "handle"):
            self.local.handle = ctypes.c_void_p(self.library.tj3Init(1))
            self.library.tj3Set(self.local.handle, _FAST_UPSAMPLE, 1)
            self.library.tj3Set(self.local.handle, _FAST_DCT, 1)
        return self.local.handle

    def decode(self, data, out):
        tj, handle = self.library, self.handle()
        length = ctypes.c_size_t(len(data))
        tj.tj3DecompressHeader(handle, data, length)
        width, height = tj.tj3Get(handle, _WIDTH), tj.tj3Get(handle, _HEIGHT)
        box = (random_box if self.train else center_box)(width, height)
        shrink = next(n for n in (8, 4, 2, 1) if n == 1 or min(box[2:]) >= n * self.size)
        x, y, w, h = (value // shrink for value in box)
        tj.tj3SetScalingFactor(handle, _Factor(1, shrink))
        margin = x % (_MCU_WIDTHS[tj.tj3Get(handle, _SUBSAMPLING)] // shrink)
        pixels = np.empty((h, w + margin, 3), np.uint8)
        failed = tj.tj3SetCroppingRegion(handle, _Region(x - margin, y, w + margin, h))
        if failed or tj.tj3Decompress8(
            handle, data, length, ctypes.c_void_p(pixels.ctypes.data), 0, 0
        ):
            whole = Image.open(io.BytesIO(data)).convert("RGB").reduce(shrink)
            pixels, margin = np.asarray(whole)[y : y + h, x : x + w], 0
        shrinks = self.antialias and max(w, h) > self.size
        method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        cv2.resize(pixels[:, margin:], (self.size, self.size), out, interpolation=method)
        if self.train and random.random() < 0.5:
            cv2.flip(out, 1, out)


class TurboViews(Turbo):
    """One decode of the whole picture, and an area resize for each of (size, range of area)."""

    def __init__(self, views):
        super().__init__(1, True, True, 1)
        self.views = [(np.empty((size, size, 3), np.uint8), shares) for size, shares in views]

    def decode(self, data, _):
        tj, handle, length = self.library, self.handle(), ctypes.c_size_t(len(data))
        tj.tj3DecompressHeader(handle, data, length)
        width, height = tj.tj3Get(handle, _WIDTH), tj.tj3Get(handle, _HEIGHT)
        pixels = np.empty((height, width, 3), np.uint8)
        if tj.tj3Decompress8(handle, data, length, ctypes.c_void_p(pixels.ctypes.data), 0, 0):
            pixels = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
        for out, shares in self.views:
            x, y, w, h = random_box(width, height, shares)
            method = cv2.INTER_AREA if max(w, h) > len(out) else cv2.INTER_LINEAR
            cv2.resize(pixels[y : y + h, x : x + w], out.shape[:2], out, interpolation=method)
            if random.random() < 0.5:
                cv2.flip(out, 1, out)


class Torchvision:
    """torchvision on Pillow, with RandAugment's two draws at magnitude 9, to uint8."""

    def __init__(self, size):
        self.transform = transforms.Compose(
            [
                transforms.RandomResizedCrop(size),
                transforms.RandomHorizontalFlip(),
                transforms.RandAugment(),
                transforms.PILToTensor(),
            ]
        )

    def __call__(self, paths):
        torch.stack([self.transform(Image.open(path).convert("RGB")) for path in paths])


class Dali:
    """DALI's CPU pipeline on one thread: it decodes only the crop, and its resize antialiases."""

    def __init__(self, size, batch_size):
        from nvidia.dali import fn, pipeline_def, types

        at_once = {"exec_async": False, "exec_pipelined": False, "prefetch_queue_depth": 1}

        @pipeline_def(batch_size=batch_size, num_threads=1, device_id=None, **at_once)
        def crops():
            files = fn.external_source(name="files", dtype=types.UINT8)
            crop = {"random_area": (0.08, 1), "random_aspect_ratio": (3 / 4, 4 / 3)}
            images = fn.decoders.image_random_crop(files, use_fast_idct=True, **crop)
            images = fn.resize(images, size=(size, size), interp_type=types.INTERP_LINEAR)
            return fn.flip(images, horizontal=fn.random.coin_flip())

        self.pipeline = crops()

    def __call__(self, paths):
        self.pipeline.run(files=[np.fromfile(path, np.uint8) for path in paths])


class Spdl:
    """SPDL's decoder, which is FFmpeg's, with the crop, resize and flip as its filter graph."""

    def __init__(self, size):
        import spdl.io

        self.io, self.size = spdl.io, size

    def __call__(self, paths):
        self.io.convert_frames([self.decode(path) for path in paths])

    def decode(self, path):
        packets = self.io.demux_image(path)
        x, y, w, h = random_box(packets.width, packets.height)
        graph = f"crop={w}:{h}:{x}:{y},scale={self.size}:{self.size}:flags=bilinear"
        graph += ",hflip" * (random.random() < 0.5) + ",format=pix_fmts=rgb24"
        return self.io.decode_packets(packets, filter_desc=graph)
