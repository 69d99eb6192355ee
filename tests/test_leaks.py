"""Splits of real files: copies never cross sides, and the shots of a fixed camera are no copies."""

import csv
import hashlib
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, encode, picture, save, upright
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

import dctvision as dv


def split(data, out, **options):
    """The result, and the split of each file by its name."""
    result = dv.split(data, out, overwrite=True, **options)
    with out.open() as file:
        return result, {Path(row["path"]).name: row["split"] for row in csv.DictReader(file)}


def fill(root, split, numbers):
    for n in numbers:
        save(root / split / "ab"[n % 2] / f"{n}.jpg", picture(64, 64, n))


def shoot(rng, camera=0, defect=0, noise=3, quality=92):
    shot = np.asarray(picture(128, 128, camera, 80)) * rng.uniform(0.92, 1.05)
    image = Image.fromarray((shot + rng.normal(0, noise, shot.shape)).clip(0, 255).astype("u1"))
    if defect:
        x, y = rng.integers(40, 50, 2)
        ImageDraw.Draw(image).ellipse((x, y, x + defect, y + defect), fill="black")
    return encode(image, quality=quality)


def test_copies_of_held_out_pictures_are_left_out_and_counted(tmp_path, capsys):
    root = tmp_path / "data"
    (
        fill(root, "train", range(20)),
        fill(root, "val", range(20, 30)),
        fill(root, "test", range(30, 40)),
    )
    shutil.copy(root / "test/a/30.jpg", root / "train/b/exact.jpg")
    shutil.copy(root / "test/a/32.jpg", root / "val/a/twice.jpg")
    save(root / "train/b/other.png", encode(upright(root / "test/b/31.jpg"), "PNG"))
    for n in range(8):  # Many copies are still no camera.
        small = upright(root / "val/a/20.jpg").resize((48 + n, 48))
        save(root / f"train/a/small{n}.jpg", encode(small, quality=60 + n))
    result, sides = split(root, tmp_path / "split.csv")
    assert set(sides) == {f"{n}.jpg" for n in range(40)}
    assert result["left_out"] == {"train": 10, "val": 1}
    assert "10 training images are copies of validation or test" in capsys.readouterr().err


def test_a_val_carved_from_a_supplied_train_holds_no_copy_of_either_side(tmp_path):
    root = tmp_path / "data"
    fill(root, "train", range(40)), fill(root, "test", range(30, 44))
    for n in range(40):
        darker = ImageEnhance.Brightness(picture(64, 64, n)).enhance(0.93)
        save(root / "train" / "ab"[n % 2] / f"dark{n}.jpg", darker)
    result, sides = split(root, tmp_path / "split.csv", val_share=0.4)
    assert result["left_out"]["train"] == 20 and np.sum(result["counts"]["val"]) == 24
    assert all(sides[f"{n}.jpg"] == sides[f"dark{n}.jpg"] for n in range(30))


@pytest.mark.parametrize(
    ("count", "cameras", "shot"),
    [
        (30, 1, {"defect": 16}),
        (30, 1, {"defect": 2}),
        (30, 3, {"defect": 16, "noise": 1, "quality": 75}),
        (3, 1, {"defect": 16}),
    ],
)
def test_a_fixed_camera_makes_no_copies(tmp_path, count, cameras, shot):
    rng, root = np.random.default_rng(0), tmp_path / "data"
    for side in ("train", "test"):
        for n in range(count):
            save(
                root / side / "good" / f"{side}{n}.jpg",
                shoot(rng, n % cameras, **shot | {"defect": 0}),
            )
            save(root / side / "bad" / f"x{side}{n}.jpg", shoot(rng, n % cameras, **shot))
    for data, options in ((root, {}), (root / "train", {"test_share": 0})):
        result, _ = split(data, tmp_path / "split.csv", **options)
        assert result["copies"] == 0 and result["unused"] == 0
        assert result["counts"]["val"] == [[5 if count == 30 else 1]] * 2


def test_copies_are_found_among_the_shots_of_a_fixed_camera(tmp_path):
    rng, root = np.random.default_rng(0), tmp_path / "data"
    for n in range(60):
        save(root / ("train" if n < 40 else "test") / "ab"[n % 2] / f"{n}.jpg", shoot(rng, 0))
    shutil.copy(root / "test/a/40.jpg", root / "train/a/exact.jpg")
    save(root / "train/a/again.jpg", encode(upright(root / "test/a/42.jpg"), quality=85))
    save(root / "train/a/other.png", encode(upright(root / "test/a/44.jpg"), "PNG"))
    assert set(split(root, tmp_path / "split.csv")[1]) == {f"{n}.jpg" for n in range(60)}


@pytest.mark.parametrize("change", ["saved again", "brightened", "commented"])
def test_versions_in_one_size_and_quality_are_no_camera(tmp_path, change):
    root = tmp_path / "data"
    fill(root, "train", range(24)), fill(root, "test", range(24, 30))
    for n in range(1, 13):
        image, options = picture(64, 64, 24), {"comment": str(n)}
        if change == "saved again":
            image = upright(save(tmp_path / "once.jpg", encode(image, quality=60 + 3 * n)))
        if change == "brightened":
            image = ImageEnhance.Brightness(image).enhance(0.93 + n / 100)
        save(root / f"train/a/version{n}.jpg", encode(image, **options))
    assert set(split(root, tmp_path / "split.csv")[1]) == {f"{n}.jpg" for n in range(30)}


def test_many_cameras_with_a_few_shots_each_make_no_copies(tmp_path):
    rng, root = np.random.default_rng(0), tmp_path / "data"
    for n in range(12 * 12):
        camera, shot = divmod(n, 12)
        folder = root / ("train" if shot % 3 else "test") / ("good" if shot < 8 else "bad")
        save(folder / f"{n}.jpg", shoot(rng, camera, defect=16 * (shot >= 8)))
    assert split(root, tmp_path / "split.csv")[0]["copies"] == 0


def test_a_split_follows_the_images_and_not_their_names(tmp_path):
    fill(tmp_path, "first", range(60))
    for n in range(60):
        save(tmp_path / "second" / "ab"[n % 2] / f"{99 - n}.jpg", picture(64, 64, n))
    (_, first), (_, second) = (
        split(tmp_path / each, tmp_path / "s.csv") for each in ("first", "second")
    )
    assert all(first[f"{n}.jpg"] == second[f"{99 - n}.jpg"] for n in range(60))
    saved = dv.Dataset(tmp_path / "s.csv")
    hashes = [hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in saved.paths]
    assert saved.column("sha256").tolist() == hashes


def test_a_manifests_patients_stay_together_and_it_is_never_replaced(tmp_path):
    fill(tmp_path, "", range(60))
    rows = [f"{'ab'[n % 2]}/{n}.jpg,{'ab'[n % 2]},p{n % 20}\n" for n in range(60)]
    manifest = save(tmp_path / "all.csv", "".join(["path,label,Subject ID\n", *rows]).encode())
    result, sides = split(manifest, tmp_path / "split.csv")
    assert result["kept_together"] == ["Subject ID"] and len(set(sides.values())) == 3
    assert all(sides[f"{n}.jpg"] == sides[f"{n % 20}.jpg"] for n in range(60))
    with pytest.raises(dv.InputError, match="is an input"):
        dv.split(manifest, manifest, overwrite=True)


def test_archives_split_as_their_loose_files_do(tmp_path):
    fill(tmp_path, "loose", range(40))
    save(tmp_path / "loose/a/again.jpg", picture(64, 64, 0).resize((50, 50)))
    files = sorted((tmp_path / "loose").glob("*/*"), reverse=True)
    with tarfile.open(tmp_path / "shard-0.tar", "w") as shard:
        for number, file in enumerate(files):
            shard.add(file, f"{number:04}.jpg")
            shard.add(
                save(tmp_path / "label", b"%d" % (file.parent.name == "b")), f"{number:04}.cls"
            )
    zipped = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "loose")
    sides = []
    for data in (tmp_path / "loose", zipped, tmp_path / "shard-0.tar"):
        assert split(data, tmp_path / "s.csv", seed=3)[0]["copies"] == 1
        saved = dv.Dataset(tmp_path / "s.csv")
        sides.append(dict(zip(saved.column("sha256"), saved.column("split"), strict=True)))
    assert sides[0] == sides[1] == sides[2] and len(sides[0]) == 41


def test_a_run_says_what_it_left_out(tmp_path):
    root = tmp_path / "data"
    fill(root, "train", range(24)), fill(root, "test", range(18, 30))
    metrics = dv.train(root, tmp_path / "run", **TINY, freeze=True)
    trained = dv.Dataset(tmp_path / "run/manifest.csv", split="train")
    assert max(int(Path(path).stem) for path in trained.paths) < 18
    assert metrics["splitting"]["left_out"] == {"train": 6, "val": 0}
    assert "6 training images are copies" in (tmp_path / "run/report.html").read_text()


def test_augmented_copies_are_left_out_unless_they_have_another_label(tmp_path):
    root = tmp_path / "data"
    fill(root, "train", range(20)), fill(root, "test", range(20, 40))
    turns = ["FLIP_LEFT_RIGHT", "FLIP_TOP_BOTTOM", "ROTATE_90", "ROTATE_180", "ROTATE_270"]
    for n, turn in zip(range(20, 30, 2), turns, strict=True):
        save(root / f"train/a/{turn}.jpg", picture(64, 64, n).transpose(Image.Transpose[turn]))
    save(root / "train/a/grey.jpg", picture(64, 64, 30).convert("L"))
    save(root / "train/b/opposite.jpg", ImageOps.mirror(picture(64, 64, 32)))
    assert set(split(root, tmp_path / "s.csv")[1]) == {
        "opposite.jpg",
        *(f"{n}.jpg" for n in range(40)),
    }
