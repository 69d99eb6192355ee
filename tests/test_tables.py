"""Manifests in other people's words, shards, Python objects and targets."""

import io

import numpy as np
import pytest
from helpers import save
from packing import CLASSES, contents, files_of, hugging_face, make_loose, write_webdataset
from test_dataset import JPEG, folder, rows
from test_folders import table, tree

import dctvision as dv
from dctvision.data.targets import read_target
from dctvision.settings.data import DataSettings
from dctvision.workflows.common import open_data

PLAIN = [("img/a.jpg", "0"), ("img/b.jpg", "1"), ("img/c.jpg", "1"), ("img/d.jpg", "0")]


@pytest.fixture
def root(tmp_path):
    return folder(tmp_path, *(path for path, _ in PLAIN))


@pytest.mark.parametrize(
    "text",
    [
        "File Name,Class|img/a.jpg,0|img/b.jpg,1|img/c.jpg,1|img/d.jpg,0",
        ",id,image_path,target|0,9,a.jpg,0|1,8,b.jpg,1|2,7,c.jpg,1|3,6,d.jpg,0",
        "Bild;label|a.jpg;0|b.jpg;1|c.jpg;1|d.jpg;0",
        "id,has_cactus|a,0|b,1|c,1|d,0",
        "image,0,1|a,1,0|b,0,1|c,0.0,1.0|d,1,0",
        "id,url,label|a,x://h/a,0|b,x://h/b,1|c,x://h/c,1|d,x://h/d,0",
        "path,label|img/a.jpg,0.0|img/b.jpg,1|\ufeffPath,Label|img/c.jpg,1.0|img/d.jpg,0",
        "path,label|img/a.jpg,0\0|img/b.jpg,1.000e+00|img/c.jpg,1|img/d.jpg,0",
        "id,label|a,0|b,1|id,label|c,1|d,0|Total,4",
        "path,label|img/a.jpg,0|img/b.jpg,1|Subtotal,1|img/c.jpg,1|img/d.jpg,0|,Total: 4",
        "path,label|img/a.jpg,0|img/b.jpg,1|img/c.jpg,1|img/d.jpg,0|Gesamt,4",
        "path,label|img/a.jpg,0|img/b.jpg,1|img/c.jpg,1|img/d.jpg,0|,2",
        "path,label|img/a.jpg,0|img/b.jpg,1|img/c.jpg,1|img/d.jpg,0|4 files,2 classes",
        r"path,label|C:\me\img\a.jpg,0|C:\me\img\b.jpg,1|C:\me\img\c.jpg,1|C:\me\img\d.jpg,0",
        'path,label,notes|img/a.jpg,0,"two\nor, so"|img/b.jpg,1,5" wide|img/c.jpg,1|img/d.jpg,0',
    ],
)
def test_manifests_in_other_words(root, text):
    assert rows(dv.Dataset(table(root, "m.csv", *text.split("|"))), root) == PLAIN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('path,label,n|a.jpg,x,|b.jpg,x,"dim|c.jpg,y,ok', "row 3: a quote"),
        ('path,label,n|a.jpg,x,"dim|b.jpg,x,|c.jpg,y,"dark|d.jpg,y,', "row 2: a quote"),
        ('id,label,n|10,x,"dim|11,x,5"|12,y,', "row 2: a quote"),
        ("path,label|a.jpg,x|label,path|y,b.jpg", "row 3: the header is repeated"),
        ("path,label|a.jpg,1.25|b.jpg,3.5|c.jpg,7.1", "measurements"),
        ("path;label|a.jpg;1,25 kg|b.jpg;3,5 kg|c.jpg;7,1 kg", "measurements"),
        ("path,label|" + "|".join(f"{n}.jpg,{n * 997}" for n in range(30)), "measurements"),
        ("path,class,category|a.jpg,x,p|b.jpg,x,q", "--label"),
        ("id,label|lost,x", "'lost'.*--images"),
        ("path,label|a.jpg,1|b.jpg,NaN", "row 3: the label is missing"),
        ("PK\x03\x04", "workbook"),
    ],
)
def test_doubtful_manifests_are_refused(tmp_path, text, message):
    with pytest.raises(dv.InputError, match=message):
        dv.Dataset(table(tmp_path, "m.csv", *text.split("|")))


def test_a_workbook_is_called_a_workbook(root):
    import openpyxl

    openpyxl.Workbook().save(root / "labels.xlsx")
    for source in (root / "labels.xlsx", root / "img/.."):
        with pytest.raises(dv.InputError, match="workbook"):
            dv.Dataset(source, label="kind")


def test_whole_measurements_can_be_scored_but_not_learnt(tmp_path):
    ages = dv.Dataset(table(tmp_path, "m.csv", "path,label", *(f"{n}.jpg,{n}" for n in range(30))))
    with pytest.raises(dv.InputError, match="measurements"):
        ages.require_labels().require_classes()


def test_grades_are_classes_and_a_runs_classes_stay_as_they_were(tmp_path):
    grades = table(tmp_path, "g.csv", "path,label", *(f"{n}.jpg,{n % 3 / 2}" for n in range(9)))
    assert dv.Dataset(grades).classes == ["0.0", "0.5", "1.0"]
    assert dv.Dataset(grades, classes=["1", "0.5", "0"]).labels[:3].tolist() == [2, 1, 0]
    classes = ["1", "1.0", "2.5", "label"]
    old = table(tmp_path, "m.csv", "path,label", *(f"/gone/{c}.jpg,{c}" for c in classes))
    assert dv.Dataset(old, classes=classes).labels.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "column", ["type:Train,valid", "partition:0,1", "is_valid:False,True", "split:0,1.0"]
)
def test_splits_in_other_words(tmp_path, column):
    title, cells = column.split(":")
    file = table(tmp_path, "m.csv", f"path,label,{title}", *(f"a,x,{c}" for c in cells.split(",")))
    assert dv.Dataset(file).column("split").tolist() == ["train", "val"]


def test_subpopbench_and_ood_bench_paths_start_in_a_subfolder(tmp_path):
    folder(tmp_path, "birds/complete95/001.Gull/a.jpg", "NICO/animal/images/bear/on_snow/0.jpg")
    birds = table(tmp_path, "birds/m.csv", "id,filename,split,y,a", "1,001.Gull/a.jpg,2,1,0")
    assert rows(dv.Dataset(birds), tmp_path) == [
        ("birds/complete95/001.Gull/a.jpg", "1", "0", "test")
    ]
    nico = table(
        tmp_path, "NICO/mixed_split/env_val.csv", r"bear\on_snow\0.jpg,bear,on_snow,animal"
    )
    assert rows(dv.Dataset(nico), tmp_path / "NICO/animal/images") == [
        ("bear/on_snow/0.jpg", "bear", "on_snow")
    ]


def test_options_act_on_a_dataset_or_are_refused(tmp_path):
    lines = ["path,label,context,site", "a.jpg,x,day,north", "b.jpg,y,night,south"]
    data = dv.Dataset(table(tmp_path, "m.csv", *lines))

    def opened(**options):
        return open_data(data, DataSettings(**options))

    assert opened(context="none").context_names == []
    assert (
        opened(context="site").context_names == opened(label="site").classes == ["north", "south"]
    )
    assert opened(label="context").classes == data.context_names == ["day", "night"]
    for option in ("layout", "images", "label", "context"):
        with pytest.raises(dv.InputError, match=f"--{option}|no column 'leaf'"):
            opened(**{option: "leaf"})
    classes = tree(tmp_path / "classes", "cat", "dog")
    assert len(dv.Dataset(dv.Dataset(classes, "leaf"), "leaf")) == 4
    for source, option in [(data.name, "layout"), (classes, "label"), ([JPEG], "images")]:
        with pytest.raises(dv.InputError, match=f"--{option}"):
            dv.Dataset(source, **{option: "leaf"})


def test_a_saved_manifest_holds_no_secret(tmp_path):
    signed, page = "http://me:pw@127.0.0.1:9/a.jpg?X-Amz-Signature=abc", "http://127.0.0.1/?page=2"
    file = table(tmp_path, "m.csv", "path,label,origin", f"{signed},x,see {signed} or {page}")
    dv.Dataset(file).save(tmp_path / "saved.csv")
    path, _, origin = (tmp_path / "saved.csv").read_text().split("\n")[1].split(",")
    assert path.partition("#")[0] == "http://127.0.0.1:9/a.jpg" and "Signature" not in path
    assert origin == f"see http://127.0.0.1:9/a.jpg or {page}"


@pytest.fixture(scope="module")
def loose(tmp_path_factory):
    return make_loose(tmp_path_factory.mktemp("loose"), 2)


def test_shards_give_labels_splits_and_columns(loose, tmp_path):
    for name in ("pets-train", "pets-validation", "pets-unlabeled"):
        write_webdataset(loose, tmp_path / "shards", 4, name)
    data = dv.Dataset(tmp_path / "shards")
    assert data.column("split").tolist() == ["train"] * 6 + ["val"] * 6
    assert data.labels.tolist() == [0, 0, 1, 1, 2, 2] * 2
    data.split("val").save(tmp_path / "val.csv")
    for val in (dv.Dataset(tmp_path / "val.csv"), dv.Dataset(f"{tmp_path}/shards/*-val*.tar")):
        assert contents(val) == [file.read_bytes() for file in files_of(loose)]
        assert (val.column("txt")[5], val.has_splits) == ("picture 5", False)


def test_parquet_keeps_its_order_of_classes_and_drops_an_unlabelled_split(loose, tmp_path):
    import datasets

    whole = hugging_face(loose).cast_column(
        "label", datasets.ClassLabel(names=["z", "y", "x", "w"])
    )
    whole.to_parquet(tmp_path / "train-0.parquet")
    whole.select([5]).to_parquet(tmp_path / "validation-0.parquet")
    whole.map(lambda _: {"label": -1}).to_parquet(tmp_path / "test-0.parquet")
    data = dv.Dataset(tmp_path)
    assert (data.classes, len(data), data.split("val").labels.tolist()) == ([*"zyxw"], 7, [2])
    assert len(dv.Dataset(tmp_path / "test-0.parquet")) == 6
    both = dv.Dataset(datasets.DatasetDict(train=whole, validation=whole.select([5])))
    assert [row[1:] for row in rows(both, "")] == [row[1:] for row in rows(data, "")]


def test_python_objects_equal_the_folder(loose):
    import pandas as pd
    import pyarrow as pa
    from torch.utils.data import Subset
    from torchvision.datasets import ImageFolder

    files = files_of(loose)
    labels, stored = [file.parent.name for file in files], [file.read_bytes() for file in files]
    frame = pd.DataFrame({"path": files, "label": pd.Categorical(labels)})
    for data in (
        dv.Dataset(frame),
        dv.Dataset(frame.set_index("path")),
        dv.Dataset(
            pd.DataFrame({"id": [file.stem for file in files], "class": labels}), images=loose
        ),
        dv.Dataset(pa.table({"image": stored, "label": labels})),
        dv.Dataset(list(zip(stored, labels, strict=True))),
        dv.Dataset(ImageFolder(loose)),
        dv.Dataset(Subset(ImageFolder(loose), range(6))),
        dv.Dataset(hugging_face(loose)),
    ):
        assert (data.classes, data.column("label").tolist()) == (CLASSES, labels)
        assert contents(data) == stored
    assert contents(dv.Dataset([stored[0], files[1]])) == stored[:2]


@pytest.mark.parametrize("source", [7, [np.zeros((8, 8, 3))], [io.BytesIO()], {"a.jpg": "cat"}])
def test_other_objects_are_refused(source):
    with pytest.raises(dv.InputError):
        dv.Dataset(source)


@pytest.mark.parametrize(
    ("cells", "asked", "kind", "names", "values"),
    [
        ([3, 1, 2], "", "number", ["t"], np.array([3, 1, 2])),
        ([0.5, None, 2], "", "number", ["t"], np.float32([0.5, np.nan, 2])),
        ([[0.5, 1]] * 3, "", "number", ["t[0]", "t[1]"], np.float32([[0.5, 1]] * 3)),
        (["b|a", "", "b"], "", "labels", ["a", "b"], np.float32([[1, 1], [0, 0], [0, 1]])),
        ([[10, 2], [2], []], "", "labels", ["2", "10"], np.float32([[1, 1], [1, 0], [0, 0]])),
        (
            ["['b', 'a']", "[]", "['b']"],
            "",
            "labels",
            ["a", "b"],
            np.float32([[1, 1], [0, 0], [0, 1]]),
        ),
        (["b|a", "", ""], "", "labels", ["a", "b"], np.float32([[1, 1], [0, 0], [0, 0]])),
        (["b a", "a", "b"], ":labels", "labels", ["a", "b"], np.float32([[1, 1], [1, 0], [0, 1]])),
        (["b", "a", "b"], ":class", "class", ["a", "b"], np.array([1, 0, 1])),
        (["A cat; asleep", "", "=1"], "", "text", ["t"], None),
        (["007", "1", "2"], ":text", "text", ["t"], None),
    ],
)
def test_targets(cells, asked, kind, names, values):
    data = dv.Dataset({"image": [JPEG] * 3, "t": cells})
    target, last = read_target(data, f"t{asked}"), read_target(data.subset([2]), f"t{asked}")
    assert (target.kind, target.names) == (last.kind, last.names) == (kind, names)
    if values is None:
        assert target[np.arange(3)].tolist() == cells
    else:
        np.testing.assert_array_equal(target[np.arange(3)], values, strict=True)
        np.testing.assert_array_equal(last[:], values[2:], strict=True)


def test_several_columns_make_a_vector(tmp_path):
    lines = ["path,y,sharp,note", "a.jpg,0.25,true,hi", "b.jpg,7.5,false,ho", "c.jpg,1.5,true,"]
    data = dv.Dataset(save(tmp_path / "m.csv", "\n".join(lines).encode()))
    target = read_target(data, ["sharp", "y"])
    assert (target.names, target[np.array([1, 0])].tolist()) == (
        ["sharp", "y"],
        [[0, 7.5], [1, 0.25]],
    )
    with pytest.raises(dv.InputError, match="'note' holds text"):
        read_target(data, ["y", "note"])
    with pytest.raises(dv.InputError, match="'y' holds measurements"):
        data.require_labels()


def test_a_recipes_layout_passes_with_a_manifest_that_has_its_levels(tmp_path):
    both = table(tmp_path, "both.csv", "path,label,context", "a.jpg,x,day")
    for source in (both, dv.Dataset(both)):
        assert dv.Dataset(source, "class/context").context_names == ["day"]
    plain = table(tmp_path, "plain.csv", "path,label", "a.jpg,x")
    for layout in ("class/context", "leaf"):
        with pytest.raises(dv.InputError, match="--layout describes folders"):
            dv.Dataset(plain, layout)


def test_lists_in_the_label_column_are_several_labels():
    data = dv.Dataset({"path": ["a.jpg", "b.jpg"], "label": ["sea|sky", "sky"]})
    assert read_target(data, "label")[:].tolist() == [[1, 1], [0, 1]]
    assert read_target(data, "label:class")[:].tolist() == [0, 1]
