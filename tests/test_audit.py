"""Planted problems are found, and clean data raises no alarm."""

import shutil

import pytest
from helpers import TINY, encode, picture, real_data, save, upright
from PIL import ImageEnhance

import dctvision as dv


@pytest.fixture
def clean(tmp_path):
    for n in range(120):
        name = f"{'train' if n < 90 else 'test'}/{'ab'[n % 2]}/{n}.jpg"
        save(
            tmp_path / "data" / name,
            encode(picture(64 + n // 2 % 7, 64, n), quality=70 + n // 2 % 5),
        )
    return tmp_path / "data"


def test_clean_data_raises_no_alarm(clean):
    result = dv.audit(clean, **TINY)
    assert result["alarms"] == [] and set(result["ni"]["classes"]) == {"a", "b"}


def test_leaks_copies_and_bad_files_are_found(clean):
    shutil.copy(clean / "train/a/0.jpg", clean / "test/a/leak.jpg")
    save(
        clean / "train/b/again.jpg",
        encode(upright(clean / "train/b/1.jpg").resize((50, 48)), quality=60),
    )
    save(clean / "train/a/cut.jpg", (clean / "train/a/2.jpg").read_bytes()[:-200])
    result = dv.audit(clean, ni=False)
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
    shortcuts = dv.audit(clean, ni=False)["shortcuts"]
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
    assert dv.audit(inferred, ni=False)["imbalance"]["cramers_v"] == pytest.approx(1)


def test_a_changed_file_is_looked_at_again(clean):
    assert not dv.audit(clean, ni=False)["duplicates"]
    shutil.copy(clean / "train/a/0.jpg", clean / "train/a/2.jpg")
    assert len(dv.audit(clean, ni=False)["duplicates"]) == 1


def test_copies_of_real_photos_are_found_and_nothing_else(tmp_path):
    originals = list(dv.Dataset(real_data("photos")).paths)
    for n, path in enumerate(originals[:150]):
        image = upright(path)
        image = [image, image.reduce(2), ImageEnhance.Brightness(image).enhance(0.92)][n % 3]
        save(tmp_path / f"{n}.jpg", encode(image, quality=40))
    found = [each["paths"] for each in dv.audit(dv.Dataset([*originals, tmp_path]))["duplicates"]]
    assert all(
        paths == [paths[0], str(tmp_path / f"{originals.index(paths[0])}.jpg")] for paths in found
    )
    print(f"{len(found)} of 150 copies found")
    assert len(found) >= 147
