"""The public sets of benchmarks/methods.py, each with a test part that no default was chosen on.

SETS is a folder with these, or links to them:

    pacs      STYLE/CLASS/*.jpg
    bar       alinlab/BAR
    office    syorami/DDC-transfer-learning
    flowers   Oldpel/flower_photos
    intel     luangtatipsy/intel-image-classification
"""

from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image, ImageDraw, ImageOps

import dctvision as dv
from dctvision.common.seeds import permutation, place_in_group
from dctvision.data.table import Column

TRAIN, TEST = 0, 2
VIT_TI = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"


def load(name, sets, out):
    """A set and its features. timm and Pillow compute them, so that no head is on home ground."""
    data, file = globals()[name](sets, out), out / f"{name}.npy"
    if not file.exists():
        model, parts = timm.create_model(VIT_TI, pretrained=True, num_classes=0).eval(), []
        for paths in np.split(list(data.paths), range(16, len(data), 16)):
            pixels = torch.from_numpy(np.stack([center_crop(path) for path in paths]))
            with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
                parts.append(model(pixels.permute(0, 3, 1, 2).float() / 127.5 - 1).float().numpy())
        out.mkdir(parents=True, exist_ok=True)
        np.save(file, np.concatenate(parts))
    return data, np.load(file)


def center_crop(path):
    picture = Image.open(path)
    picture.draft("RGB", (256, 256))
    (width, height), side = picture.size, 0.875 * min(picture.size)
    box = np.array([width - side, height - side, width + side, height + side]) / 2
    return np.asarray(picture.convert("RGB").resize((224, 224), Image.BILINEAR, tuple(box)))


def dataset(paths, labels, contexts=None, is_test=None):
    """Without `is_test`, a fixed 30% of every group is kept for the test."""
    data = dv.Dataset([str(path) for path in paths]).with_column("label", Column.of(labels))
    if contexts:
        data = data.with_column("context", Column.of(contexts))
    if is_test is None:
        is_test = place_in_group(data.groups, 2027) < np.round(0.3 * sizes_of(data.groups))
    return data.with_splits(np.where(is_test, TEST, TRAIN))


def sizes_of(groups):
    return np.bincount(groups)[groups]


def part(paths, place):
    return [path.parts[place] for path in paths]


def pacs(sets, out):
    paths = sorted(sets.glob("pacs/*/*/*.jpg"))
    return dataset(paths, part(paths, -2), part(paths, -3))


def office(sets, out):
    paths = sorted(sets.glob("office/data/Office31/*/images/*/*.jpg"))
    return dataset(paths, part(paths, -2), part(paths, -4))


def flowers(sets, out):
    paths = sorted(sets.glob("flowers/dataset/*/*/*.jpg"))
    return dataset(paths, part(paths, -2))


def bar(sets, out):
    paths = sorted(sets.glob("bar/t*/*.jpg"))
    labels = [path.name.rpartition("_")[0] for path in paths]
    return dataset(paths, labels, is_test=np.array(part(paths, -2)) == "test")


def intel(sets, out):
    rng, paths = np.random.default_rng(0), []
    for folder, count in (("seg_train", 3000), ("seg_test", 1000)):
        found = sorted(sets.glob(f"intel/datasets/{folder}/*/*.jpg"))
        paths += [found[row] for row in sorted(rng.permutation(len(found))[:count])]
    return dataset(paths, part(paths, -2), is_test=np.arange(len(paths)) >= 3000)


def composed(sets, out):
    """A round cut of a sunflower or a tulip on a glacier or a street. Each flower is on both."""
    rng, rows = np.random.default_rng(0), []
    for context in ("glacier", "street"):
        scenes = sorted(sets.glob(f"intel/datasets/seg_test/{context}/*.jpg"))
        for label in ("sunflowers", "tulips"):
            photos = sorted(sets.glob(f"flowers/dataset/*/{label}/*.jpg"))[250:]
            for number, photo in enumerate(photos):
                path, is_test = out / f"composed/{label}/{context}/{number}.jpg", number % 10 < 3
                scene = scenes[2 * rng.integers(len(scenes) // 2) + is_test]
                corner = rng.integers(10, 102, 2).tolist()
                if not path.exists():
                    paste(photo, scene, corner, path)
                rows.append((path, label, context, is_test))
    paths, labels, contexts, is_test = zip(*rows, strict=True)
    return dataset(paths, labels, contexts, np.array(is_test))


def paste(photo: Path, scene: Path, corner, out: Path):
    picture, mask = Image.open(scene).convert("RGB").resize((224, 224)), Image.new("L", (112, 112))
    ImageDraw.Draw(mask).ellipse((0, 0, 112, 112), 255)
    picture.paste(ImageOps.fit(Image.open(photo).convert("RGB"), mask.size), corner, mask)
    out.parent.mkdir(parents=True, exist_ok=True)
    picture.save(out, quality=90)


def unbiased(data, seed):
    """The rows to train on: 85%, as if the rest were for validation."""
    rows = data.rows_of("train")
    return rows[permutation(len(rows), seed)[: int(0.85 * len(rows))]]


def biased(data, seed, ratio):
    """The same, where each class has one context `ratio` times as often as each other one."""
    classes, contexts = data.grid
    usual = permutation(contexts, seed, 1)[permutation(classes, seed, 2) % contexts]
    rows, counts = data.rows_of("train"), data.split("train").counts()
    most = 0.85 * counts[np.arange(classes), usual]
    labels, is_usual = data.labels[rows], data.contexts[rows] == usual[data.labels[rows]]
    quota = np.round(most[labels] / np.where(is_usual, 1, ratio))
    return rows[place_in_group(data.groups[rows], seed) < quota]


def with_wrong_labels(data, share, seed):
    rng, classes = np.random.default_rng(seed), len(data.classes)
    shifts = rng.integers(1, classes, len(data)) * (rng.random(len(data)) < share)
    return data.with_column("label", Column((data.labels + shifts) % classes, data.classes))
