"""Folders as contests, hubs and colleagues hand them over."""

import os
import random
import shutil

import pytest
import servers
from helpers import save
from test_dataset import JPEG, folder, rows

import dctvision as dv


def tree(root, *folders, count=2):
    return folder(root, *(f"{name}/{n}.jpg" for name in folders for n in range(count)))


def pets(*tops):
    return [f"{top}/{name}" for top in tops for name in ("cat", "dog")]


def by_folder(data, root):
    return {path.rpartition("/")[0]: tuple(rest) for path, *rest in rows(data, root)}


@pytest.mark.parametrize(
    ("splits", "beside"),
    [
        ({"seg_train/seg_train": "train", "seg_test/seg_test": "test"}, ["seg_pred/seg_pred"]),
        ({"Training": "train", "Validation Data": "val", "TestSet": "test"}, []),
        ({"train2017": "train", "val2017": "val"}, ["logs"]),
        ({"cars_train": "train", "cars_test": "test"}, []),
        ({"fruit_training": "train", "held_test": "test"}, []),
        ({"data/v1/train": "train", "data/v1/valid": "val"}, ["docs"]),
        ({"train/images": "train", "test": "test"}, []),
        ({"train": "train", "test/batch": "test"}, []),
        ({"train/train": "train", "train/val": "val", "test": "test"}, []),
        ({"train": "train", "test": "test"}, pets("xray/train", "xray/test")),
        ({"train": "train", "test": "test"}, ["cat", "dog"]),
        ({"train": "train"}, ["val/images", "test/unknown"]),
        ({"train": "train"}, ["test"]),
        ({"train": "train"}, ["single_prediction"]),
        ({"train": "train"}, ["val/batch1", "val/batch2"]),
        ({"train": "train", "held-out": "test"}, []),
        ({"x_train": "train", "x_test": "test"}, ["logos", "thumbs", "banner"]),
        ({"photos": "train", "test": "test"}, []),
        ({"": "train", "test": "test"}, []),
    ],
)
def test_splits_under_their_usual_names(tmp_path, capsys, splits, beside):
    expected = {
        f"{top}/{name}".lstrip("/"): (name, split)
        for top, split in splits.items()
        for name in ("cat", "dog")
    }
    data = dv.Dataset(tree(tmp_path, *expected, *beside))
    assert (by_folder(data, tmp_path), data.classes) == (expected, ["cat", "dog"])
    assert (f"Leaving out {2 * len(beside)} images" in capsys.readouterr().err) == bool(beside)


def test_one_image_that_is_left_out_is_singular(tmp_path, capsys):
    tree(tmp_path, "assets", count=1)
    dv.Dataset(tree(tmp_path, *pets("train", "test")))
    said = capsys.readouterr().err
    assert "Leaving out 1 image of" in said and "they" not in said


@pytest.mark.parametrize("pattern", ["{name}/{split}", "{name}_{split}"])
def test_splits_within_classes(tmp_path, pattern):
    cells = [(name, split) for name in ("cat", "dog") for split in ("train", "test")]
    expected = {pattern.format(name=name, split=split): (name, split) for name, split in cells}
    assert by_folder(dv.Dataset(tree(tmp_path, *expected)), tmp_path) == expected


@pytest.mark.parametrize(
    "classes",
    [
        ["bullet_train", "test_tube"],
        ["bus", "car", "train"],
        ["train_station", "train_interior"],
        ["test_negative", "test_positive"],
        ["dev", "sam", "train", "una", "wei"],
    ],
)
def test_classes_that_sound_like_splits(tmp_path, classes):
    data = dv.Dataset(tree(tmp_path, *classes))
    assert (data.classes, data.has_splits) == (sorted(classes), False)


def test_an_unlabelled_split_beside_the_class_folders(tmp_path):
    assert dv.Dataset(tree(tmp_path, "cat", "dog", "val/images", "test_set")).classes == [
        "cat",
        "dog",
    ]


@pytest.mark.parametrize("top", ["", "archive/", "vehicles/"])
@pytest.mark.parametrize(
    "classes",
    [["bus", "car", "train", "val"], ["car", "test", "train"], ["final_test", "midterm", "quiz"]],
)
def test_folders_that_may_be_classes_or_splits_need_a_layout(tmp_path, top, classes):
    tree(tmp_path, *(top + name for name in classes))
    with pytest.raises(dv.InputError, match="--layout class"):
        dv.Dataset(tmp_path)
    data = dv.Dataset(tmp_path, "class")
    assert (data.classes, data.has_splits, len(data)) == (classes, False, 2 * len(classes))


@pytest.mark.parametrize("name", ["final_test", "test_data", "train", "unknown"])
@pytest.mark.parametrize("trained", ["train/", ""])
def test_a_name_that_both_splits_have_is_a_class(tmp_path, name, trained):
    expected = {
        top + each: (each, split)
        for top, split in ((trained, "train"), ("val/", "val"))
        for each in ("bus", "car", name)
    }
    assert by_folder(dv.Dataset(tree(tmp_path, *expected)), tmp_path) == expected


def test_a_table_settles_which_folders_are_splits(tmp_path):
    tree(tmp_path, "train", "val", "logos")
    table(tmp_path, "labels.csv", "path,label", "train/0.jpg,a", "train/1.jpg,b", "val/0.jpg,a")
    assert dv.Dataset(tmp_path).column("split").tolist() == ["train", "train", "val"]


def test_a_held_out_class_may_differ_in_case(tmp_path):
    data = dv.Dataset(tree(tmp_path, *pets("train"), "test/Cat", "test/DOG"), split="test")
    assert (data.classes, data.labels.tolist()) == (["cat", "dog"], [0, 0, 1, 1])


@pytest.mark.parametrize("tops", [("train", "later"), ("tr", "te")])
def test_no_advice_leads_to_training_on_a_split_with_an_unknown_name(tmp_path, tops):
    with pytest.raises(dv.InputError, match="pass the training folder alone"):
        dv.Dataset(tree(tmp_path, *pets(*tops)))


@pytest.mark.parametrize("layout", [None, "leaf"])
def test_an_unlabelled_split_beside_classes_with_a_folder_of_images_each(tmp_path, layout):
    tree(tmp_path, "train/n01/images", "train/n02/images", "val/images", "test/images")
    assert set(by_folder(dv.Dataset(tmp_path, layout), tmp_path).values()) == {
        ("n01", "train"),
        ("n02", "train"),
    }


@pytest.mark.parametrize("copy", ["flowers", "archive/flowers"])
def test_a_nested_copy_is_no_class(tmp_path, capsys, copy):
    data = dv.Dataset(tree(tmp_path, "cat", "dog", *pets(copy)))
    assert by_folder(data, tmp_path) == {"cat": ("cat",), "dog": ("dog",)}
    assert "second copy" in capsys.readouterr().err


def test_contexts_may_share_the_classes_names(tmp_path):
    data = dv.Dataset(tree(tmp_path, "0/0", "0/1", "1/0", "1/1"), "class/context")
    assert data.counts().tolist() == [[2, 2], [2, 2]]


def test_leaf_takes_each_images_own_folder(tmp_path):
    tree(tmp_path, "train/a/abbey", "train/b/bar/indoor", "train/zoo", "val/a/abbey")
    assert by_folder(dv.Dataset(tmp_path, "leaf"), tmp_path) == {
        "train/a/abbey": ("abbey", "train"),
        "train/b/bar/indoor": ("indoor", "train"),
        "train/zoo": ("zoo", "train"),
        "val/a/abbey": ("abbey", "val"),
    }


def test_prefix_takes_the_start_of_each_name(tmp_path):
    folder(tmp_path, "train/cat.0.jpg", "train/great_dane_12.jpg", "test/cat7.jpg")
    with pytest.raises(dv.InputError, match="--layout prefix"):
        dv.Dataset(tmp_path).require_labels()
    found = [row[1:] for row in rows(dv.Dataset(tmp_path, "prefix"), tmp_path)]
    assert found == [("cat", "test"), ("cat", "train"), ("great_dane", "train")]


def test_a_class_with_nothing_readable_is_named(tmp_path, capsys):
    save(tmp_path / "train/tumour/p1/scan.dcm", bytes(128) + b"DICM")
    with pytest.raises(dv.InputError, match=r"no images.*scan\.dcm"):
        dv.Dataset(tmp_path)
    assert dv.Dataset(tree(tmp_path, *pets("train", "val"))).classes == ["cat", "dog"]
    assert "train/tumour holds no image" in capsys.readouterr().err


def test_splits_are_found_in_any_mix_of_names_and_wrappers(tmp_path):
    rng = random.Random(0)
    spellings = {"train": "train Training", "val": "val VALID validation", "test": "test Testing"}
    for trial in range(25):
        style, top = (
            rng.choice(["{}", "seg_{}", "{}_set", "pets-{}"]),
            rng.choice(["", "a/", "a/b/"]),
        )
        expected = {}
        for split in ["train", *rng.sample(["val", "test"], rng.randint(1, 2))]:
            name = style.format(rng.choice(spellings[split].split()))
            wrapper = rng.choice(["", f"/{name}", "/images"])
            expected |= {
                f"{top}{name}{wrapper}/{c}": (c, split) for c in ("car", "test_tube", "train")
            }
        root = tree(tmp_path / str(trial), *expected, count=1)
        assert by_folder(dv.Dataset(root), root) == expected


def table(root, name, header, *lines):
    return save(root / name, "\n".join([header, *lines]).encode())


@pytest.mark.parametrize("packing", [None, "zip", "tar"])
def test_a_contest_with_bare_ids_that_repeat_in_the_test_folder(tmp_path, packing):
    root = tree(tmp_path / "packed/contest", "train_images", "test_images", "train_masks", count=4)
    table(root, "train.csv", "image_id,breed,site", "0,pug,a", "1,pug,b", "2,lab,a", "3,lab,b")
    table(root, "test.csv", "image_id", "0", "1")
    table(root, "sample_submission.csv", "image_id,breed", "0,pug", "1,pug")
    source = packing and shutil.make_archive(str(tmp_path / "c"), packing, root.parent)
    data = dv.Dataset(source or root, context="site")
    assert rows(data, f"{source}/contest" if source else root) == [
        (f"train_images/{n}.jpg", ("pug", "lab")[n // 2], "ab"[n % 2]) for n in range(4)
    ]
    assert data.source.read(3) == JPEG
    assert data.reads(tmp_path / f"c.{packing}" if packing else root / "train.csv")


@pytest.mark.parametrize("scheme", ["s3", "hf"])
def test_a_contest_and_split_folders_in_a_store(tmp_path, monkeypatch, cache, scheme):
    root = tree(
        tmp_path / "store", "contest/train", "contest/test", *pets("set/seg_train", "set/val")
    )
    table(root, "contest/train.csv", "id,label", "0,a", "1,b")
    with servers.Imitation(root) as server:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in servers.environment(server.url, tmp_path).items():
            monkeypatch.setenv(name, value)
        url = server.location(scheme)
        for name in ("contest", "contest/train.csv", "set", "set/val"):
            assert rows(dv.Dataset(f"{url}/{name}"), url) == rows(dv.Dataset(root / name), root)
        server.shutdown()


def test_a_contest_whose_images_are_still_zipped(tmp_path):
    for name in ("train", "test"):
        shutil.make_archive(str(tmp_path / "contest" / name), "zip", tree(tmp_path / name, name))
    table(tmp_path, "contest/trainLabels.csv", "id,label", "0,a", "1,b")
    assert rows(dv.Dataset(tmp_path / "contest"), tmp_path / "contest") == [
        ("train.zip/train/0.jpg", "a"),
        ("train.zip/train/1.jpg", "b"),
    ]


def test_a_missing_training_image_is_not_taken_from_the_test_folder(tmp_path):
    tree(tmp_path, "train", "test", count=4)
    (tmp_path / "train/3.jpg").unlink()
    file = table(tmp_path, "labels.csv", "id,label", "0,a", "1,a", "2,b", "3,b")
    assert dv.Dataset(file).paths[3] == str(tmp_path / "train/3.jpg")


def test_two_folders_that_fit_equally_need_images(tmp_path):
    tree(tmp_path, "small", "large")
    file = table(tmp_path, "labels.csv", "id,label", "0,a", "1,b")
    with pytest.raises(dv.InputError, match="--images"):
        dv.Dataset(file)
    for source in (file, tmp_path):
        assert rows(dv.Dataset(source, images="large"), tmp_path)[1] == ("large/1.jpg", "b")


def test_ids_that_have_been_through_a_spreadsheet(tmp_path):
    folder(tmp_path, "images/00000.jpg", "images/00070.jpg")
    data = dv.Dataset(table(tmp_path, "labels.csv", "id,label", "0,a", "70.0,b"))
    assert rows(data, tmp_path / "images") == [("00000.jpg", "a"), ("00070.jpg", "b")]


def test_images_spread_over_numbered_parts(tmp_path):
    folder(tmp_path, "part_1/a.jpg", "part_1/b.png", "part_2/c.jpg")
    table(tmp_path, "HAM.csv", "lesion_id,image_id,dx", "1,a,nv", "1,b,mel", "2,c,nv")
    assert rows(dv.Dataset(tmp_path), tmp_path) == [
        ("part_1/a.jpg", "nv"),
        ("part_1/b.png", "mel"),
        ("part_2/c.jpg", "nv"),
    ]


def test_a_table_for_each_split(tmp_path):
    tree(tmp_path, "data/train", "data/validation", "data/test")
    table(tmp_path, "data/train/metadata.csv", "file_name,label,text", "0.jpg,1,hi", "1.jpg,2,")
    table(tmp_path, "data/validation/metadata.jsonl", '{"file_name": "1.jpg", "label": 2.0}')
    table(tmp_path, "data/test/metadata.csv", "file_name,label", "0.jpg,-1", "1.jpg,-1")
    data = dv.Dataset(tmp_path)
    assert rows(data, tmp_path / "data") == [
        ("train/0.jpg", "1", "train"),
        ("train/1.jpg", "2", "train"),
        ("validation/1.jpg", "2", "val"),
    ]
    assert data.column("text").tolist() == ["hi", "", ""]


def test_a_table_beside_class_folders_keeps_their_names_and_splits(tmp_path):
    names = [f"{top}/0.jpg" for top in pets("train", "test")]
    lines = [f"{name},{n % 2},p{n}" for n, name in enumerate(names)]
    table(folder(tmp_path, *names), "all.csv", "file,class,patient", *lines)
    data = dv.Dataset(tmp_path)
    assert rows(data, tmp_path) == [(name, *name.split("/")[1::-1]) for name in names]
    assert data.column("patient").tolist() == ["p0", "p1", "p2", "p3"]


@pytest.mark.parametrize(
    "lines",
    [
        ["path,label", "cat/0.jpg,x"],
        ["path,label,sha256", *(f"{name}/{n}.jpg,x{n},0" for name in ("cat", "dog") for n in "01")],
        ["path,label,confidence", *(f"{c}/{n}.jpg,x{n},1" for c in ("cat", "dog") for n in "01")],
        ["file,species", *(f"{name}/{n}.jpg,x{n}" for name in ("cat", "dog") for n in "01")],
        ["id,name", "0,tabby", "7,pug", "8,lab"],
        ["path,label", 'cat/0.jpg,"x', "cat/1.jpg,y"],
    ],
    ids=["partial", "a split of ours", "predictions", "no plain label", "unrelated", "broken"],
)
def test_other_tables_leave_class_folders_alone(tmp_path, lines):
    table(tree(tmp_path, "cat", "dog"), "notes.csv", *lines)
    assert dv.Dataset(tmp_path).column("label").tolist() == ["cat", "cat", "dog", "dog"]


def test_rival_tables_are_refused(tmp_path):
    tree(tmp_path, "images")
    for name in ("first.csv", "second.csv"):
        table(tmp_path, name, "id,label", "0,a", "1,b")
    with pytest.raises(dv.InputError, match=r"first\.csv, second\.csv"):
        dv.Dataset(tmp_path)


def test_a_sample_of_waterbirds_keeps_the_tables_classes(tmp_path):
    tree(tmp_path, "001.Albatross", "009.Blackbird", count=1)
    lines = "001.Albatross/0.jpg,1,0,1", "009.Blackbird/0.jpg,0,0,0"
    table(tmp_path, "metadata.csv", "img_filename,y,split,place", *lines)
    data = dv.Dataset(tmp_path)
    assert (data.classes, data.labels.tolist()) == (["0", "1"], [1, 0])
