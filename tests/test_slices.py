"""Slices that were planted are found and described, and others are not."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import encode, picture, save
from PIL import Image, ImageEnhance, ImageFilter

import dctvision as dv
from dctvision.report.text import scores_text
from dctvision.scores.clusters import beside_class, cluster_facets, most_typical_first
from dctvision.scores.slices import Facet, find_slices
from dctvision.workflows import evaluate, words

COUNT = 160


def embedded(rng, count=900):
    """Three classes, of which the first is hard, and embeddings that cluster by class."""
    labels = rng.integers(3, size=count)
    embeddings = rng.normal(size=(count, 48)) + 3 * rng.normal(size=(3, 48))[labels]
    return labels, embeddings.astype(np.float32), np.array([0.6, 0.9, 0.95])[labels]


def search(labels, embeddings, is_right):
    points = beside_class(embeddings, labels)
    return find_slices(labels, is_right, list(cluster_facets(points, labels))), points


@pytest.mark.parametrize("label", [None, 1])
@pytest.mark.parametrize("seed", range(3))
def test_a_rare_style_is_found_from_embeddings(seed, label):
    rng = np.random.default_rng(seed)
    labels, embeddings, chances = embedded(rng)
    planted = np.flatnonzero((labels == label) | (label is None))[:70]
    embeddings[planted] += rng.normal(size=48)
    chances[planted] = 0.25
    [found], points = search(labels, embeddings, rng.random(len(labels)) < chances)
    assert np.isin(most_typical_first(points, found.rows)[:10], planted).all()
    assert np.isin(planted, found.rows).mean() > 0.8 and found.label == label
    assert found.gap["subject"]["count"] < 0.7 * len(found.rows)  # Only one half confirms it.


def test_a_hard_class_and_a_harmless_style_are_no_slices():
    rng = np.random.default_rng(0)
    labels, embeddings, chances = embedded(rng)
    embeddings[labels == 0] += (rng.random((sum(labels == 0), 1)) < 0.5) * rng.normal(size=48)
    facets = list(cluster_facets(beside_class(embeddings, labels), labels))
    alarms = [bool(find_slices(labels, rng.random(900) < chances, facets)) for _ in range(200)]
    assert facets and sum(alarms) <= 4


def test_a_whole_class_is_a_slice_only_by_a_look_that_others_lack():
    rng = np.random.default_rng(0)
    labels, _, chances = embedded(rng)
    is_right, codes = rng.random(len(labels)) < chances, np.where(labels == 0, 0, -1)
    assert not find_slices(labels, is_right, [Facet(codes, ["in the folder 0"])])
    [found] = find_slices(labels, is_right, [Facet(codes, ["dark"], is_look=True)])
    assert (found.traits, found.label, len(found.rows)) == (["dark"], 0, sum(labels == 0))


def test_a_darkened_class_is_a_slice_beside_a_class_of_night_scenes():
    labels = np.arange(500) % 5
    dark = Facet(np.where(labels < 2, 0, -1), ["dark"], is_look=True)
    [found] = find_slices(labels, labels > 0, [dark])
    assert (found.traits, found.label, len(found.rows)) == (["dark"], 0, 100)


@pytest.mark.parametrize("per_class", [1, 3, 5])
def test_a_slice_is_found_among_classes_of_a_few_images(per_class):
    rng, labels = np.random.default_rng(0), np.arange(1500) // per_class
    wards = Facet(rng.integers(17, size=1500), [f"ward {n}" for n in range(17)])
    [found] = find_slices(labels, rng.random(1500) < np.where(wards.codes == 3, 0.3, 0.8), [wards])
    assert (found.traits, found.label) == (["ward 3"], None)
    chances = rng.beta(2, 1, 1500)[labels]
    assert (
        sum(bool(find_slices(labels, rng.random(1500) < chances, [wards])) for _ in range(100)) < 5
    )


def with_camera(image):
    exif = Image.Exif()
    exif[271], exif[272] = "Acme", "Z1"
    return encode(image, exif=exif)


CHANGES = {
    "dark": lambda image: encode(ImageEnhance.Brightness(image).enhance(0.25)),
    "blurred": lambda image: encode(image.filter(ImageFilter.GaussianBlur(5))),
    "grey": lambda image: encode(image.convert("L")),
    "small": lambda image: encode(image.resize((40, 40))),
    "heavily compressed": lambda image: encode(image, quality=15),
    "taken with Acme Z1": with_camera,
    "in the folder odd": encode,
    "site is north": encode,
    "age is 23 or less": encode,
}


@pytest.fixture(scope="module")
def photos():
    images = [picture(96, 96, seed) for seed in range(COUNT)]
    for image in images:
        image.paste((230, 200, 40), (30, 30, 50, 50))  # A sharp edge.
    return images


def planted_set(folder, photos, trait, count=24):
    """The first images have the trait, and are the only mistakes."""
    manifest, answers = io.StringIO(), io.StringIO()
    csv.writer(manifest).writerow(["path", "label", "site", "age"])
    csv.writer(answers).writerow(["path", "predicted"])
    for number, image in enumerate(photos):
        has = trait if number < count else ""
        path = f"{'odd' if 'folder' in has else 'usual'}/{number}.jpg"
        save(folder / path, CHANGES.get(has, encode)(image))
        site = "north" if "site" in has else "south"
        age = number if trait.startswith("age") else number * 37 % COUNT
        csv.writer(manifest).writerow([path, "ab"[number % 2], site, age])
        csv.writer(answers).writerow([path, "ab"[(number + bool(has)) % 2]])
    save(folder / "answers.csv", answers.getvalue().encode())
    return save(folder / "manifest.csv", manifest.getvalue().encode())


@pytest.fixture
def offline(monkeypatch):
    def refuse(settings):
        raise dv.InputError(f"{settings.model} cannot be downloaded.")

    monkeypatch.setattr(evaluate, "fixed_extractor", refuse)


@pytest.mark.parametrize("trait", CHANGES)
def test_a_slice_is_described_by_what_was_planted(tmp_path, photos, offline, trait):
    manifest = planted_set(tmp_path, photos, trait)
    metrics = dv.evaluate(None, manifest, tmp_path / "out", predictions=tmp_path / "answers.csv")
    [found] = metrics["slices"]
    assert trait in found["traits"] and found["whole"]["accuracy"] < 0.2
    assert sum(int(Path(path).stem) < 24 for path in found["examples"]) >= 8
    assert any(trait in line and "interval" in line for line in scores_text(metrics)[1])
    assert trait in (tmp_path / "out/report.html").read_text()


def test_options_of_slices_act_or_are_refused(tmp_path, photos, offline):
    manifest, answers = planted_set(tmp_path, photos, "dark"), tmp_path / "answers.csv"

    def run(**options):
        return dv.evaluate(None, manifest, tmp_path / "o", predictions=answers, **options)

    for options, problem in [
        ({"slice_model": "mine"}, "mine cannot be downloaded"),
        ({"slice_model": "mine", "slices": False}, "no use with --no-slices"),
        ({"describe_with": tmp_path}, "--describe-with cannot open"),
    ]:
        with pytest.raises(dv.InputError, match=problem):
            run(**options)
    assert "slices" not in run(slices=False)


def test_words_are_those_that_fit_the_slice_better_than_the_rest(tmp_path, photos):
    """A stand-in model, for which one phrase means darkness and the rest fit at random."""
    describer = words.Describer.__new__(words.Describer)
    describer._phrases = ["a dog", "a very dark photo", "a cartoon"]
    describer._texts = torch.eye(3)
    describer._prepare = lambda images, return_tensors: torch.stack(images).float().mean((1, 2, 3))
    generator = torch.Generator().manual_seed(0)

    def embed(kind, brightness):
        noise = 0.1 * torch.randn(len(brightness), 3, generator=generator)
        return noise + torch.tensor([5.0, 0, 0]) - torch.outer(brightness / 255, torch.eye(3)[1])

    describer._embed = embed
    data = dv.Dataset(planted_set(tmp_path, photos, "dark"))
    assert describer.describe(data, np.arange(24)) == ["a very dark photo"]
    assert describer.describe(data.subset(np.arange(24, COUNT)), np.arange(24)) == []
