"""The framing that the defaults choose for the data in hand."""

import json
from functools import partial

import numpy as np
import packing
import pytest
import torch
from helpers import encode, make_tree, picture, save
from pageless import blank_pages  # noqa: F401
from PIL import Image, ImageDraw, ImageFont, ImageOps

import dctvision as dv
from dctvision.settings.training import TrainSettings
from dctvision.sources.packed import PackedSource
from dctvision.training import mirrors, samples, survey
from dctvision.training.survey import choose_framing, choose_view

SMALL = {"model": "test_resnet", "pretrained": False, "size": 32, "device": "cpu"}


def glyph(text, rng):
    """Light on dark or dark on light, anywhere in the picture."""
    paper, ink = rng.permutation([rng.integers(0, 80), rng.integers(170, 255)]).tolist()
    image, font = Image.new("L", (64, 64), paper), ImageFont.load_default(int(rng.integers(28, 40)))
    ImageDraw.Draw(image).text(tuple(rng.integers(22, 42, 2)), text, ink, font, "mm")
    return image


def strip(label, rng, size=(320, 60)):
    image = picture(*size, seed=int(rng.integers(1 << 30)), contrast=20)
    ImageDraw.Draw(image).rectangle((2, 2, 55, 55), [(200, 40, 40), (40, 200, 40)][label])
    return image


def folder_of(root, classes, count, suffix="jpg"):
    rng = np.random.default_rng(0)
    for name, draw in classes.items():
        for number in range(count):
            image = draw(rng)
            content = image if suffix == "jpg" else encode(image, suffix.upper())
            save(root / name / f"{number}.{suffix}", content)
    return dv.Dataset(root)


def chosen_for(data, **given):
    settings = TrainSettings.load(**given).with_defaults(False)
    choice = choose_framing(settings, given, data, {})
    return choice.settings, " ".join(choice.sentences)


def photo(rng):
    return picture(seed=int(rng.integers(1 << 30)))


def test_two_classes_that_mirror_each_other_among_others(tmp_path):
    classes = {f"k{n}": photo for n in range(4)}
    classes |= {"p": lambda r: glyph("F", r), "q": lambda r: ImageOps.mirror(glyph("F", r))}
    chosen, said = chosen_for(folder_of(tmp_path, classes, 30))
    assert chosen["flip"] == 0 and "'p' in a mirror looks like 'q'" in said
    assert "rotate90" not in chosen["augment"] and chosen["draws"] == 2


def test_mirror_images_at_any_angle(tmp_path):
    def turned(rng):
        letter = Image.new("L", (64, 64))
        ImageDraw.Draw(letter).text((32, 32), "F", 255, ImageFont.load_default(44), "mm")
        return letter.rotate(rng.uniform(0, 360), Image.BILINEAR)

    classes = {"a": turned, "b": lambda r: ImageOps.mirror(turned(r))}
    assert chosen_for(folder_of(tmp_path, classes, 60))[0]["flip"] == 0


@pytest.mark.parametrize(("letters", "flip"), [("23479", 0), ("AHOTX", 0.5)])
def test_writing_is_not_mirrored_unless_it_is_symmetric(tmp_path, letters, flip):
    classes = {letter: lambda r, letter=letter: glyph(letter, r) for letter in letters}
    assert chosen_for(folder_of(tmp_path, classes, 25))[0]["flip"] == flip


def test_names_tell_what_thumbnails_cannot(tmp_path):
    data = folder_of(tmp_path, {"LeftEye": photo, "right_eye": photo, "nose": photo}, 3)
    assert chosen_for(data)[0]["flip"] == 0
    assert "flip" not in chosen_for(data, flip=0.3)[0]


def test_ordinary_pictures_keep_the_usual_framing(tmp_path):
    data = dv.Dataset(make_tree(tmp_path), "class/context")
    assert chosen_for(data)[0] == {"fit": "crop", "levels": None, "flip": 0.5}


@pytest.mark.parametrize(
    ("sizes", "fit"),
    [
        ([(320, 60)], "stretch"),
        ([(60, 200)], "stretch"),
        ([(160, 90)], "crop"),
        ([(64, 64), (64, 64), (180, 64)], "pad"),
    ],
)
def test_the_fit_follows_the_shapes(sizes, fit):
    data = dv.Dataset([encode(picture(*size)) for size in sizes * 4])
    assert choose_view(TrainSettings(), (), data).settings["fit"] == fit


@pytest.mark.parametrize(("left", "fit"), [(0, "stretch"), (130, "crop")])
def test_video_frames_are_cropped_unless_their_ends_matter(tmp_path, left, fit):
    def draw(label, rng):
        frame = picture(320, 180, int(rng.integers(1 << 30)))
        frame.paste(strip(label, rng, (60, 60)), (left, 60))
        return frame

    data = folder_of(tmp_path, {name: partial(draw, n) for n, name in enumerate("ab")}, 25)
    assert chosen_for(data, freeze=True)[0]["fit"] == fit


def test_long_pictures_are_learnt_and_predicted_whole(tmp_path, capsys):
    classes = {name: lambda r, n=n: strip(n, r) for n, name in enumerate(("red", "green"))}
    folder_of(tmp_path / "data", classes, 20)
    options = {"epochs": 12, "batch_size": 8, "augment": "none", "lr": 3e-3}
    dv.train(tmp_path / "data", tmp_path / "run", **SMALL, **options)
    assert "--fit stretch" in capsys.readouterr().err
    fresh = [encode(strip(n % 2, np.random.default_rng(n + 1))) for n in range(10)]
    assert [each.label for each in dv.predict(tmp_path / "run", fresh)] == ["red", "green"] * 5


@pytest.mark.parametrize(
    ("dtype", "low", "span", "marker", "suffix"),
    [
        ("u2", 51300, 800, 0, "png"),
        ("f4", -3.5, 7, -9999, "tiff"),
        ("f4", 0.2, 0.01, np.nan, "tiff"),
    ],
)
def test_deep_samples_fill_the_range_on_one_scale(tmp_path, dtype, low, span, marker, suffix):
    def draw(top, rng):
        samples = low + span * rng.uniform(0, top, (32, 32))
        samples[0] = marker
        return Image.fromarray(samples.astype(dtype))

    classes = {"cold": lambda r: draw(0.2, r), "warm": lambda r: draw(1, r)}
    data = folder_of(tmp_path / "data", classes, 6, suffix)
    dv.train(data, tmp_path / "run", **SMALL, freeze=True)
    levels = json.loads((tmp_path / "run/settings.json").read_text())["settings"]["levels"]
    assert levels == pytest.approx([low, low + span], abs=0.01 * span)
    model = dv.load_model(tmp_path / "run")
    tiles, _ = next(iter(dv.Loader(data, 12, 32, crop=model.crop)))
    assert dv.to_rgb(tiles).mean((1, 2, 3)).tolist() == pytest.approx(
        [0.1] * 6 + [0.5] * 6, abs=0.04
    )
    with torch.no_grad():
        expected = model.encoder(tiles).numpy()
    assert dv.embed(data, model=tmp_path / "run") == pytest.approx(
        expected, abs=0.03 * float(expected.max())
    )


def test_the_survey_reads_packed_rows_in_their_stored_order(tmp_path, monkeypatch):
    orders, reading = [], PackedSource.reading

    def watched(self, rows):
        orders.append(self.in_stored_order(rows).tolist() == rows.tolist())
        return reading(self, rows)

    monkeypatch.setattr(PackedSource, "reading", watched)
    loose = packing.make_loose(tmp_path / "loose")
    data = dv.Dataset(packing.write_snappy(loose, tmp_path / "packed", per_group=4))
    chosen_for(data.subset(np.random.default_rng(0).permutation(len(data))))
    assert len(orders) >= 2 and all(orders)


def test_the_levels_do_not_depend_on_the_order_of_reading(monkeypatch):
    monkeypatch.setattr(survey, "_MOST_DEEP", 3)
    deep = [Image.fromarray(np.arange(16, dtype="u2").reshape(4, 4) * n) for n in range(100, 140)]
    data = dv.Dataset([encode(image, "PNG") for image in deep])
    forwards = survey._look_at(data)[1]
    monkeypatch.setattr(type(data.source), "in_stored_order", lambda _, rows: rows[::-1])
    assert len(forwards) >= 12 and np.array_equal(survey._look_at(data)[1], forwards)


def test_the_mirror_test_looks_at_a_bounded_number_of_classes(data, monkeypatch):
    monkeypatch.setattr(samples, "_MOST_CLASSES", 2)
    assert set(samples.Thumbnails(data)(range(3))[1]) == {0, 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"freeze": True, "flip": 0.5}, "cannot augment, flip"),
        ({"block_crop": True, "fit": "pad"}, "--block-crop"),
        ({"levels": (5, 5)}, "--levels"),
        ({"levels": (0, 100)}, "has none"),
        ({"augment": "light", "magnitude": 9}, "--magnitude does nothing"),
        ({"augment": "none", "draws": 2}, "--draws does nothing"),
        ({"flip": 2}, "--flip is 2"),
    ],
)
def test_framing_that_cannot_act_is_refused(tree, tmp_path, options, message):
    with pytest.raises(dv.InputError, match=message):
        dv.train(tree / "cat", tmp_path / "run", **SMALL, **options)


def test_noise_is_seldom_taken_for_mirror_images():
    rng, labels = np.random.default_rng(1), np.repeat([0, 1], 17)

    def tinted(kind):
        cells = Image.fromarray(rng.integers(0, 255, (6, 6, 3), np.uint8))
        return (0.3 * np.asarray(cells.resize((64, 64))) + 140 * np.eye(3)[kind]).transpose(2, 0, 1)

    def alarms():
        thumbnails = np.stack([tinted(kind) for kind in labels]).astype(np.uint8)
        return bool(mirrors.why_not_to_mirror(lambda _: (thumbnails, labels), ["a", "b"]))

    assert sum(alarms() for _ in range(150)) <= 2
