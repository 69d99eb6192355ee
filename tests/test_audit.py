"""Planted problems are found, and clean data raises no alarm."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, encode, picture, real_data, save, upright
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

import dctvision as dv
from dctvision.checks import cleaning
from dctvision.checks.duplicates import find_copies
from dctvision.checks.findings import AuditResult
from dctvision.checks.inspection import Inspection
from dctvision.report.audit import audit_verdict

NO_MODEL = {"features": False, "ni": False}


def names(paths):
    return {Path(path).name for path in paths}


def sets_of(result):
    return {frozenset(names(each["paths"])): each["kind"] for each in result["duplicates"]}


@pytest.fixture
def clean(tmp_path):
    for n in range(120):
        name = f"{'train' if n < 90 else 'test'}/{'ab'[n % 2]}/{n}.jpg"
        save(
            tmp_path / "data" / name,
            encode(picture(64 + n // 2 % 7, 64, n), quality=70 + n // 2 % 5),
        )
    return tmp_path / "data"


def test_clean_data_raises_no_alarm(clean, tmp_path):
    result = dv.audit(clean, tmp_path / "audit", **TINY)
    assert len(dv.Dataset(tmp_path / "audit/cleaned.csv")) == 120
    assert json.loads((tmp_path / "audit/audit.json").read_text())["alarms"] == []
    assert result.keys() == AuditResult.__annotations__.keys()
    assert result["alarms"] == [] and set(result["ni"]["classes"]) == {"a", "b"}


def test_leaks_copies_and_bad_files_are_found(clean):
    shutil.copy(clean / "train/a/0.jpg", clean / "test/a/leak.jpg")
    save(
        clean / "train/b/again.jpg",
        encode(upright(clean / "train/b/1.jpg").resize((50, 48)), quality=60),
    )
    save(clean / "train/a/cut.jpg", (clean / "train/a/2.jpg").read_bytes()[:-200])
    result = dv.audit(clean, **NO_MODEL)
    found = [
        ({p.rpartition("/")[2] for p in d["paths"]}, d["exact"], d["splits"])
        for d in result["duplicates"]
    ]
    assert found == [
        ({"0.jpg", "leak.jpg"}, True, ["test", "train"]),
        ({"1.jpg", "again.jpg"}, False, ["train"]),
    ]
    assert (
        list(result["unreadable"]) == [str(clean / "train/a/cut.jpg")]
        and len(result["alarms"]) == 4
    )


def test_a_quality_shortcut_is_found_and_can_be_a_context(clean, tmp_path):
    for path in clean.glob("*/b/*"):
        save(path, encode(upright(path), quality=95))
    shortcuts = dv.audit(clean, **NO_MODEL)["shortcuts"]
    assert [name for name, test in shortcuts.items() if test["alarm"]] == [
        "quantisation tables",
        "all three",
    ]
    dv.infer_contexts(clean, tmp_path / "contexts.csv", source="headers")
    inferred = dv.Dataset(tmp_path / "contexts.csv")
    assert inferred.context_names == [
        f"inferred: {q} quality 4:2:0 small" for q in ("high", "medium")
    ]
    assert inferred.counts().tolist() == [[0, 60], [60, 0]]
    assert dv.audit(inferred, **NO_MODEL)["imbalance"]["cramers_v"] == pytest.approx(1)


def test_a_changed_file_is_looked_at_again(clean):
    assert not dv.audit(clean, **NO_MODEL)["duplicates"]
    shutil.copy(clean / "train/a/0.jpg", clean / "train/a/2.jpg")
    assert len(dv.audit(clean, **NO_MODEL)["duplicates"]) == 1


def test_copies_of_real_photos_are_found_and_nothing_else(tmp_path):
    originals = list(dv.Dataset(real_data("photos")).paths)
    for n, path in enumerate(originals[:150]):
        image = upright(path)
        image = [image, image.reduce(2), ImageEnhance.Brightness(image).enhance(0.92)][n % 3]
        save(tmp_path / f"{n}.jpg", encode(image, quality=40))
    found = [
        each["paths"]
        for each in dv.audit(dv.Dataset([*originals, tmp_path]), **NO_MODEL)["duplicates"]
    ]
    assert all(
        paths == [paths[0], str(tmp_path / f"{originals.index(paths[0])}.jpg")] for paths in found
    )
    assert len(found) >= 147


def test_cropped_and_mirrored_copies_are_found_and_the_held_out_one_is_kept(clean, tmp_path):
    for n in (0, 2, 4, 90):
        save(clean / f"{'train' if n < 90 else 'test'}/a/{n}.jpg", picture(160, 120, n))
    changed = {
        "train/a/crop.jpg": picture(160, 120, 0).crop((35, 8, 150, 96)),
        "train/b/mirror.jpg": ImageOps.mirror(picture(160, 120, 2)),
        "train/a/both.jpg": ImageOps.mirror(picture(160, 120, 4).crop((0, 30, 100, 110))).resize(
            (64, 64)
        ),
        "train/a/leak.jpg": picture(160, 120, 90).crop((8, 6, 152, 114)),
    }
    for name, image in changed.items():
        save(clean / name, image)
    result = dv.audit(clean, tmp_path / "audit", **NO_MODEL)
    assert sets_of(result) == {
        frozenset({"0.jpg", "crop.jpg"}): "cropped",
        frozenset({"2.jpg", "mirror.jpg"}): "mirrored",
        frozenset({"4.jpg", "both.jpg"}): "cropped and mirrored",
        frozenset({"90.jpg", "leak.jpg"}): "cropped",
    }
    assert "Pictures that leak between splits: 1." in result["alarms"]
    assert result["cleaned"]["left_out"] == {"copies": 4, "conflicting labels": 1}
    assert names(dv.Dataset(tmp_path / "audit/cleaned.csv").paths) == {
        f"{n}.jpg" for n in range(120) if n != 2
    }


@pytest.mark.parametrize("kind", ["arrows", "plain arrows", "photos"])
def test_classes_that_mirror_each_other_hold_no_copies(tmp_path, kind):
    rng = np.random.default_rng(0)
    for n in range(40):
        is_plain = kind == "plain arrows"
        image = Image.new(
            "RGB", (64, 64), "white" if is_plain else tuple(rng.integers(170, 255, 3))
        )
        x, y, half = n % 5 * 3, n // 5 * 2, rng.integers(14, 22)
        points = [(4 + x, 25 + y), (46 + x, 25 + y - half), (46 + x, 25 + y + half)]
        ImageDraw.Draw(image).polygon(
            points, "black" if is_plain else tuple(rng.integers(0, 90, 3))
        )
        image = picture(64, 64, n) if kind == "photos" else image
        save(tmp_path / f"left/{n}.jpg", image)
        save(tmp_path / f"right/{n}.jpg", ImageOps.mirror(image))
    assert dv.audit(tmp_path, **NO_MODEL)["alarms"] == []


def test_blank_and_blurred_pictures_stand_out_from_their_group(tmp_path):
    root, rng = tmp_path / "data", np.random.default_rng(0)
    for n in range(20):
        sharp = picture(200, 200, n)
        ImageDraw.Draw(sharp).rectangle((5 * n, 60, 5 * n + 60, 150), "white")
        side = "test" if n > 15 else "train"
        save(
            root / f"{side}/sharp/{n}.jpg",
            sharp.filter(ImageFilter.GaussianBlur(3 * (n % 16 == 3))),
        )
        save(
            root / f"{side}/fog/fog{n}.jpg",
            picture(200, 200, 20 + n).filter(ImageFilter.GaussianBlur(4)),
        )
        save(root / f"{side}/paint/paint{n}.jpg", Image.new("RGB", (200, 200), (9 * n, 90, 0)))
    save(root / "train/sharp/small.jpg", picture(40, 40, 99))
    save(root / "train/sharp/dark.jpg", Image.fromarray(rng.integers(0, 12, (200, 200), "u1")))
    result = dv.audit(root, tmp_path / "audit", **NO_MODEL)
    assert names(result["blank"]) == {"dark.jpg"} and names(result["blurred"]) == {
        "3.jpg",
        "19.jpg",
    }
    kept = names(dv.Dataset(tmp_path / "audit/cleaned.csv").paths)
    assert names(dv.Dataset(root).paths) - kept == {"dark.jpg", "3.jpg"}


def test_wrong_labels_are_ranked_shown_and_cleaned(tmp_path):
    classes, rows = ["=red", "<b>green", "blue"], []
    for n in range(150):
        tinted = np.array(picture(48, 48, n, 25)) + 70 * np.eye(3)[n % 3]
        save(tmp_path / f"{n}.jpg", Image.fromarray(tinted.astype("u1")))
        rows.append(f"{n}.jpg,{classes[(n + (n < 6)) % 3]},note {n}\n")
    manifest = save(tmp_path / "all.csv", "".join(["path,label,notes\n", *rows]).encode())
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    result = dv.audit(manifest, tmp_path / "audit", **TINY)
    assert result["alarms"] == ["Labels that are probably wrong: 6."]
    header, *ranked = csv.reader((tmp_path / "audit/labels.csv").read_text().splitlines())
    assert header == ["path", "label", "suggested", "score"] and len(ranked) == 150
    assert {(Path(row[0]).name, row[2].lstrip("'")) for row in ranked[:6]} == {
        (f"{n}.jpg", classes[n % 3]) for n in range(6)
    }
    assert not any(cell.startswith("=") for row in ranked for cell in row)
    assert (np.diff([float(row[3]) for row in ranked]) <= 0).all()
    first = result["wrong_labels"]["suspects"][0]
    assert [classes[int(Path(path).stem) % 3] for path in first["resembles"]] == [
        first["suggested"]
    ] * 3
    page = (tmp_path / "audit/report.html").read_text()
    assert "<b>green" not in page and all(name in page for name in names(first["resembles"]))
    cleaned = dv.Dataset(tmp_path / "audit/cleaned.csv")
    assert cleaned.column("notes").tolist() == [f"note {n}" for n in range(6, 150)]
    assert all(file.read_bytes() == content for file, content in before.items())
    with pytest.raises(dv.InputError, match="is an input"):
        dv.audit(tmp_path / "audit/cleaned.csv", tmp_path / "audit", overwrite=True, **NO_MODEL)


def test_a_rare_class_that_looks_unlike_the_rest_is_kept(tmp_path):
    for n in range(128):
        save(tmp_path / ("ab"[n % 2] if n < 124 else "rare") / f"{n}.jpg", picture(48, 48, n))
    data, rng = dv.Dataset(tmp_path), np.random.default_rng(0)
    features = rng.normal(size=(128, 32)).astype(np.float32)
    features[:, 0] += 12 * (data.labels < 2)
    features[data.labels == 2, 1] += 12
    features[0, [0, 2]] = 0, 12
    found = Inspection(data, find_copies(data), features, 0)
    kept, left_out = cleaning.clean(found)
    assert np.flatnonzero(~kept).tolist() == [0] and left_out["outliers"] == 1
    found.ranking.is_suspect[[1, 124, 125, 126]] = True
    assert np.flatnonzero(~cleaning.clean(found)[0]).tolist() == [0, 1]


@pytest.mark.parametrize("count", [0, 1, 2])
def test_the_smallest_sets_can_be_audited(tmp_path, count):
    save(tmp_path / "data/a/cut.jpg", encode(picture())[:300])
    for n in range(count):
        save(tmp_path / f"data/{'ab'[n]}/{n}.jpg", picture(seed=n))
    result = dv.audit(tmp_path / "data", tmp_path / "audit", **TINY)
    assert (
        result["alarms"] == ["Files that cannot be read: 1."] and result["cleaned"]["kept"] == count
    )


def test_surplus_bytes_are_named_without_an_alarm(tmp_path):
    save(tmp_path / "clean.jpg", picture(seed=0))
    content = encode(picture(seed=1))
    padded = save(tmp_path / "padded.jpg", content[:-2] + bytes(range(1, 100)) + content[-2:])
    result = dv.audit(tmp_path, **NO_MODEL)
    assert result["surplus_bytes"] == {str(padded): 99} and result["alarms"] == []
    assert "surplus bytes" in audit_verdict(result)[1]


def test_deep_pictures_are_judged_over_the_datas_range(tmp_path):
    for n in range(12):
        counts = 51_300 + np.array(picture(64, 64, n).convert("L"), "u2") * (n > 0)
        save(tmp_path / f"{n}.png", encode(Image.fromarray(counts), "PNG"))
    assert names(dv.audit(tmp_path, **NO_MODEL)["blank"]) == {"0.png"}


def test_a_patient_in_two_splits_raises_an_alarm(clean):
    sides = ["train"] * 90 + ["test"] * 30
    rows = [f"{s}/{'ab'[n % 2]}/{n}.jpg,{'ab'[n % 2]},{s},{n // 4}\n" for n, s in enumerate(sides)]
    manifest = save(clean / "all.csv", "".join(["path,label,split,patient\n", *rows]).encode())
    alarms = dv.audit(manifest, **NO_MODEL)["alarms"]
    assert alarms == ["Values of patient that leak between splits: 1."]
