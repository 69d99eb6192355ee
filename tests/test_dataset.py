"""Folders and manifests as people really have them."""

import csv
import unicodedata

import pytest
from helpers import encode, picture, save
from hypothesis import given
from hypothesis import strategies as st

import dctvision as dv
from dctvision.data.table import Column, tidy

JPEG = encode(picture(16, 16))


def folder(root, *names):
    for name in names:
        save(root / name, JPEG)
    return root


def rows(data, root):
    columns = [
        data.table.columns[key].values()
        for key in ("label", "context", "split")
        if key in data.table.columns
    ]
    return [
        (path.removeprefix(f"{root}/"), *rest)
        for path, *rest in zip(data.paths, *columns, strict=True)
    ]


def test_clutter_is_ignored(tmp_path):
    good = ["café au lait/a b.JPG", "café au lait/album/c.jpeg", "dog/no-suffix", "dog/x.Png"]
    folder(tmp_path, *good, ".git/a.jpg", "__MACOSX/dog/a.jpg", "dog/._x.jpg", "sheet.png")
    save(tmp_path / "dog/Thumbs.db", b"junk"), save(tmp_path / "dog/notes", b"junk")
    (tmp_path / "empty").mkdir()
    (tmp_path / "dog/loop").symlink_to(tmp_path)
    (tmp_path / "dog/sideways").symlink_to(tmp_path / "café au lait")
    assert rows(dv.Dataset(tmp_path), tmp_path) == [(name, name.split("/")[0]) for name in good]


def test_links_to_other_places_are_followed(tmp_path):
    folder(tmp_path, "store/a/1.jpg", "store/2.jpg", "data/dog/3.jpg")
    (tmp_path / "data/cat").symlink_to(tmp_path / "store/a")
    (tmp_path / "data/dog/2.jpg").symlink_to(tmp_path / "store/2.jpg")
    assert dv.Dataset(tmp_path / "data").labels.tolist() == [0, 1, 1]


def test_numeric_classes_sort_by_value(tmp_path):
    assert dv.Dataset(folder(tmp_path, "10/a.jpg", "2/a.jpg", "007/a.jpg")).classes == [
        "2",
        "007",
        "10",
    ]


def test_labels_map_by_name_across_splits(tmp_path):
    folder(tmp_path, "train/ant/a.jpg", "train/bee/a.jpg", "train/train/a.jpg", "Valid/bee/a.jpg")
    for val in (dv.Dataset(tmp_path, split="val"), dv.Dataset(tmp_path / "Valid")):
        assert (val.classes, val.labels.tolist()) == (["ant", "bee", "train"], [1])
    with pytest.raises(dv.InputError, match="'ant'"):
        dv.Dataset(tmp_path, classes=["bee", "train"])


def test_two_levels_need_a_layout(tmp_path):
    folder(tmp_path, "art/cat/a.jpg", "art/dog/a.jpg", "photo/dog/a.jpg")
    with pytest.raises(dv.InputError, match="--layout context/class"):
        dv.Dataset(tmp_path)
    assert rows(dv.Dataset(tmp_path, "context/class"), tmp_path)[2] == (
        "photo/dog/a.jpg",
        "dog",
        "photo",
    )
    assert dv.Dataset(tmp_path, "class/context").classes == ["art", "photo"]


def test_nico(tmp_path):
    folder(
        tmp_path,
        "animal/images/bear/on_snow/0.jpg",
        "animal/images/cat/at home/0.png",
        "vehicle/images/train/subway/0.jpg",
    )
    assert [row[1:] for row in rows(dv.Dataset(tmp_path), "")] == [
        ("bear", "on_snow"),
        ("cat", "at home"),
        ("train", "subway"),
    ]


def test_nico_plus_plus_lists(tmp_path):
    folder(tmp_path, "NICO_DG_Benchmark/dim/fishing rod/a.jpg", "NICO_DG_Benchmark/rock/cat/b.jpg")
    lists = tmp_path / "NICO_DG_Benchmark_annotation"
    save(lists / "dim_train.txt", b"NICO_DG/dim/fishing rod/a.jpg 3\nNICO_DG/dim/cat/.DS_Store 1\n")
    save(lists / "rock_test.txt", b"NICO_DG/rock/cat/b.jpg 1\n")
    expected = [
        ("dim/fishing rod/a.jpg", "fishing rod", "dim", "train"),
        ("rock/cat/b.jpg", "cat", "rock", "test"),
    ]
    for source in (tmp_path, lists):
        assert rows(dv.Dataset(source), tmp_path / "NICO_DG_Benchmark") == expected
    unique = save(tmp_path / "unique/rock_cat_val.txt", b"x/rock/cat/b.jpg 1\n")
    assert rows(dv.Dataset(unique), "")[0][1:] == ("rock", "cat", "val")


def test_waterbirds_and_subpopbench(tmp_path):
    save(tmp_path / "metadata.csv", b"img_id,img_filename,y,split,place\n1,001.Gull/a.jpg,1,2,0\n")
    save(tmp_path / "other.csv", b"id,filename,split,y,a\n1,001.Gull/a.jpg,2,1,0\n")
    for source in (tmp_path, tmp_path / "other.csv"):
        assert rows(dv.Dataset(source), tmp_path) == [("001.Gull/a.jpg", "1", "0", "test")]


CLEAN = "path,label,site\nd/é.jpg,007,a\nd/2.jpg,NA,b\nd/3.jpg,-1,a\n"
MESSY = [
    "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "sep=;\n" + CLEAN.replace(",", ";"),
    CLEAN.replace(",", "\t").replace("\n", "\r"),
    CLEAN.replace("path,label,site", " Path , LABEL ,Site"),
    CLEAN.replace("\n", "\n\n,,\n"),
    CLEAN.replace("d/", ".\\d\\"),
    CLEAN.replace(",", " , ").replace("\n", ",\n"),
    CLEAN.replace("007", '"007"').rstrip(),
    unicodedata.normalize("NFD", CLEAN),
]


@pytest.mark.parametrize("text", MESSY)
def test_messy_manifests_read_like_clean_ones(tmp_path, text):
    file = save(folder(tmp_path, "d/é.jpg") / "m.csv", text.encode())
    expected = [("d/é.jpg", "007", "a"), ("d/2.jpg", "NA", "b"), ("d/3.jpg", "-1", "a")]
    assert rows(dv.Dataset(file, context="site"), tmp_path) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"path,label\na,x\n\nb,\n", "row 4: the label is empty"),
        (b"path,label\na,x,y\n", "row 2: it has 3 cells"),
        (b"path,label\n,x\n", "row 2: the path is empty"),
        (b'path,label\na,"x\nb,y\n', "row 2.*quote"),
        (b"path,label,split\na,x,later\n", "row 2.*'later'"),
        (b"path,label\na,caf\xe9\n", "row 2.*UTF-8"),
        ("path,label\na,x\n".encode("utf-16"), "UTF-8"),
        (b"a.jpg,cat\n", "header"),
        (b"path,label\n", "no images"),
        (b"path,label,manifest_version\na,x,2\n", "Upgrade"),
    ],
)
def test_bad_manifests_name_the_row_and_the_cause(tmp_path, content, message):
    with pytest.raises(dv.InputError, match=message):
        dv.Dataset(save(tmp_path / "m.csv", content))


NAMES = st.text("=+-@'\",; a1é\\", min_size=1, max_size=5).map(tidy).filter(bool)


@given(st.lists(NAMES, min_size=1, max_size=4, unique=True))
def test_our_manifests_read_back_unchanged_and_hold_no_formula(tmp_path_factory, names):
    root = folder(tmp_path_factory.mktemp("m"), *(f"{name}.jpg" for name in names))
    data = dv.Dataset([root / f"{name}.jpg" for name in names]).with_column(
        "label", Column.of(names)
    )
    data.save(root / "m.csv")
    assert rows(dv.Dataset(root / "m.csv"), root) == rows(data, root)
    for cell in (cell for row in csv.reader((root / "m.csv").open()) for cell in row):
        assert cell[0] not in "=+-@" or float(cell) is not None


CELLS = st.text("=+-@'\",; a1.é\\\n\r\t", max_size=6)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=2, max_size=4))
def test_other_columns_travel_with_their_rows_and_stay_text(tmp_path_factory, cells):
    root = tmp_path_factory.mktemp("m")
    with (root / "a.csv").open("w", newline="") as file:
        lines = [(f"{n}.jpg", "cat", f" {a}", f"={b}") for n, (a, b) in enumerate(cells)]
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([("path", "label", "Note", "f"), *lines])
    dv.Dataset(root / "a.csv").subset([1, 0]).with_classes(["cat"]).save(root / "b.csv")
    data = dv.Dataset(root / "b.csv")
    assert data.column_names == ["path", "label", "Note", "f"]
    assert data.column("note").tolist() == [lines[1][2], lines[0][2]]
    assert data.column("f").tolist() == [lines[1][3], lines[0][3]]
    with (root / "b.csv").open(newline="") as file:
        assert [row["f"][:2] for row in csv.DictReader(file)] == ["'=", "'="]
