"""Labels and splits of shards and tables, as their own libraries write them."""

import pandas as pd
import pytest
import webdataset
from packing import contents
from test_dataset import JPEG

import dctvision as dv

PETS = ["cat", "dog", "cat", "dog"]


def shard(file, **columns):
    with webdataset.TarWriter(str(file)) as writer:
        for n, row in enumerate(zip(*columns.values(), strict=True)):
            writer.write({"__key__": str(n), "jpg": JPEG} | dict(zip(columns, row, strict=True)))
    return file


def test_a_split_of_minus_ones_has_no_labels(tmp_path):
    shard(tmp_path / "train-0.tar", cls=[0, 1])
    test = shard(tmp_path / "test-0.tar", cls=[-1, -1, -1])
    data = dv.Dataset(tmp_path)
    assert (data.classes, data.labels.tolist()) == (["0", "1"], [0, 1])
    assert (len(dv.Dataset(test)), dv.Dataset(test).classes) == (3, [])
    shard(tmp_path / "train-0.tar", cls=[-1, 1])
    assert dv.Dataset(tmp_path).column("label").tolist() == ["-1"] * 4 + ["1"]


def test_declared_classes_are_no_labels_if_no_row_has_one():
    import datasets

    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=PETS[:2]))
    test = datasets.Dataset.from_dict({"image": [{"bytes": JPEG}], "label": [-1]}, features)
    with pytest.raises(dv.InputError, match=r"has no labels.*only -1"):
        dv.Dataset(test).require_labels()


def test_one_split_keeps_the_numbers_in_cls(tmp_path):
    val = shard(tmp_path / "pets-validation-0.tar", cls=[3, 1], json=[{"label": 3}, {"label": 1}])
    assert dv.Dataset(val).labels.tolist() == [3, 1]


@pytest.mark.parametrize(
    ("columns", "classes"),
    [
        ({"txt": PETS, "json": [{"width": 9}] * 4}, ["cat", "dog"]),
        ({"json": [{"animal": name} for name in PETS]}, ["cat", "dog"]),
        ({"cls": [0, 0, 1, 1], "json": [{"category": name} for name in PETS]}, ["0", "1"]),
        ({"txt": ["A cat.", "A dog.", "Two cats.", "A dog."]}, []),
        ({"json": [{"site": name} for name in "abab"]}, []),
    ],
)
def test_which_sidecar_is_the_label(tmp_path, columns, classes):
    assert dv.Dataset(shard(tmp_path / "0.tar", **columns)).classes == classes


@pytest.mark.parametrize(
    ("splits", "others"),
    [
        ({"dev-kit-test-0": "test", "dev-kit-train-0": "train", "dev-kit-val-0": "val"}, []),
        ({"test-0": "test", "train-0": "train"}, ["sketch", "painting", "clipart", "photo"]),
        (
            {"test-0-of-1-fe1": "test", "train-0-of-1-a7b": "train"},
            ["extra-0-of-4-" + h for h in "cdef"],
        ),
    ],
)
def test_held_out_shards_are_never_trained_on(tmp_path, splits, others):
    for name in (*splits, *others):
        shard(tmp_path / f"{name}.tar", cls=[0])
    assert dv.Dataset(tmp_path).column("split").tolist() == list(splits.values())


def test_shards_that_are_named_after_classes_have_no_splits(tmp_path):
    for number, name in enumerate(["ant", "bee", "bullet_train", "cat", "dog", "test_tube"]):
        shard(tmp_path / f"{name}.tar", cls=[number])
    data = dv.Dataset(tmp_path)
    assert (len(data), data.has_splits) == (6, False)


def test_columns_that_were_moved_into_folders(tmp_path):
    columns = {"content": [JPEG] * 2, "label": ["sea lion", "cat"], "split": ["train", "test"]}
    pd.DataFrame(columns).to_parquet(tmp_path / "set", partition_cols=["split", "label"])
    data = dv.Dataset(tmp_path / "set")
    assert data.column("label").tolist() == ["cat", "sea lion"]
    assert data.column("split").tolist() == ["test", "train"]


def test_a_frame_with_hashes_gaps_or_its_paths_as_the_index(tmp_path):
    (tmp_path / "a.jpg").write_bytes(JPEG)
    frame = pd.DataFrame({"md5": [bytes(range(1, 17))] * 4, "label": PETS})
    named = frame.assign(path=tmp_path / "a.jpg").set_index("path", drop=False)
    assert contents(dv.Dataset(named)) == [JPEG] * 4
    held = dv.Dataset(frame.assign(photo=[None, *[JPEG] * 3]))
    assert contents(held.subset([1, 2, 3])) == [JPEG] * 3


def test_a_zip_without_its_suffix_is_called_a_zip(tmp_path):
    (tmp_path / "download").write_bytes(b"PK\x03\x04")
    with pytest.raises(dv.InputError, match="is a zip"):
        dv.Dataset(tmp_path / "download")


def test_a_hugging_face_set_of_paths_is_a_manifest(tmp_path):
    import datasets

    (tmp_path / "a.jpg").write_bytes(JPEG)
    source = datasets.Dataset.from_dict({"file": ["a.jpg"] * 4, "label": PETS})
    data = dv.Dataset(source.class_encode_column("label").select([1, 2]), images=tmp_path)
    assert (data.column("label").tolist(), contents(data)) == (["dog", "cat"], [JPEG] * 2)


def test_a_list_of_shards_keeps_its_labels_and_its_order(tmp_path):
    shards = [shard(tmp_path / f"{n}.tar", cls=[n, 2]) for n in (1, 0)]
    assert dv.Dataset(shards).labels.tolist() == [1, 2, 0, 2]


def test_a_runs_manifest_reopens_whatever_the_shards_say(tmp_path):
    captions = ["At home\nIMG_1.jpg, by me, 2019, Rome", "Half an emoji: \ud83d"]
    fields = [{"caption": caption, "manifest_version": 3} for caption in captions]
    data = dv.Dataset(shard(tmp_path / "0.tar", cls=[0, 1], json=fields))
    data.save(tmp_path / "run.csv", sha256=["0" * 64] * 2)
    again = dv.Dataset(tmp_path / "run.csv")
    assert again.column("caption").tolist() == [captions[0], "Half an emoji: \ufffd"]


def test_declared_classes_are_spelt_as_a_manifest_spells_them(tmp_path):
    import datasets

    names = datasets.ClassLabel(names=["tea ", "cafe\u0301"])
    columns = {"image": [{"bytes": JPEG}] * 2, "label": [1, 0]}
    features = datasets.Features(image=datasets.Image(), label=names)
    data = dv.Dataset(datasets.Dataset.from_dict(columns, features))
    data.save(tmp_path / "run.csv", sha256=["0" * 64] * 2)
    assert dv.Dataset(tmp_path / "run.csv", classes=data.classes).labels.tolist() == [1, 0]
