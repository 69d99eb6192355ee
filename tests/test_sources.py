"""Archives, Parquet and memory, against the same files loose."""

import io
import json
import os
import pickle
import tarfile
import tracemalloc
import zipfile

import numpy as np
import packing
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import encode, picture, save
from packing import CLASSES, assert_same_batches, contents, epoch, files_of

import dctvision as dv
from dctvision.loading.identity import digests
from dctvision.sources import files, locations
from dctvision.sources.listing import image_folders
from dctvision.sources.records import read_records
from dctvision.sources.tar import Tar

JPEG = encode(picture())


@pytest.fixture(scope="module")
def loose(tmp_path_factory):
    return packing.make_loose(tmp_path_factory.mktemp("loose"))


def tar_of(file, members):
    with tarfile.open(save(file, b""), "w") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return file


def texts(records, column):
    cells = records.columns[column]
    return [cells.texts[code] for code in cells.codes]


def tree_of(root):
    return {"/".join(parts): len(images) for parts, images in image_folders(str(root))}


SOURCES = {
    "webdataset": packing.write_webdataset,
    "glob": lambda loose, to: f"{packing.write_webdataset(loose, to)}/sha*.tar",
    "braces": lambda loose, to: f"{packing.write_webdataset(loose, to)}/shard-{{000..003}}.tar",
    "tar": lambda loose, to: packing.write_tar(loose, to / "photos.tar"),
    "deflated": lambda loose, to: packing.write_zip(loose, to / "photos.zip"),
    "stored64": lambda loose, to: packing.write_zip(loose, to / "photos.ZIP", 0, zip64=True),
    "parquet": packing.write_parquet,
    "snappy": packing.write_snappy,
}


@pytest.mark.parametrize("kind", SOURCES)
def test_a_source_gives_the_batches_of_the_loose_files(kind, loose, tmp_path):
    data, reference = dv.Dataset(SOURCES[kind](loose, tmp_path)), dv.Dataset(loose)
    assert_same_batches(data, reference)
    assert data.classes == (list("012") if kind in ("webdataset", "glob", "braces") else CLASSES)
    assert (digests(data) == digests(reference)).all()
    assert contents(pickle.loads(pickle.dumps(data))) == contents(reference)
    rows = np.array([17, 2, 9])
    data.subset(rows).save(tmp_path / "some.csv")
    assert contents(dv.Dataset(tmp_path / "some.csv")) == contents(reference.subset(rows))


def test_python_objects_give_the_batches_of_the_loose_files(loose):
    reference = dv.Dataset(loose)
    assert_same_batches(dv.Dataset(packing.hugging_face(loose)), reference)
    in_memory = dv.Dataset(contents(reference))
    assert epoch(in_memory, False)[0].equal(epoch(reference, False)[0])
    assert (digests(in_memory) == digests(reference)).all()
    assert (digests(dv.Dataset(contents(reference)[::-1])) == digests(reference)[::-1]).all()


def test_a_hugging_face_set_may_be_reordered_and_may_hold_paths(loose):
    import datasets

    originals = [file.read_bytes() for file in files_of(loose)]
    chosen = dv.Dataset(packing.hugging_face(loose).select([20, 3]))
    assert contents(chosen) == [originals[20], originals[3]] and chosen.labels.tolist() == [2, 0]
    linked = datasets.Dataset.from_dict({"image": list(map(str, files_of(loose)))})
    assert contents(dv.Dataset(linked.cast_column("image", datasets.Image()))) == originals


def test_one_manifest_may_name_every_kind_of_place(loose, tmp_path):
    packing.write_parquet(loose, tmp_path, shards=1)
    packing.write_zip(loose, tmp_path / "a.zip")
    tar_of(tmp_path / "a.tar", {"x/1.jpg": JPEG})
    save(tmp_path / "folder.tar" / "1.jpg", JPEG)
    parquet, first = "data/shard-00000-of-00001.parquet", files_of(loose)[0]
    good = [f"{parquet}/0", f"a.zip/cat/{first.name}", "a.tar/x/1.jpg", "folder.tar/1.jpg"]
    bad = [f"{parquet}/24", "a.zip/cat/no.jpg", "no.tar/1.jpg", "memory://0"]
    (tmp_path / "m.csv").write_text("path,label\n" + "".join(f"{p},a\n" for p in good + bad))
    data = dv.Dataset(tmp_path / "m.csv")
    assert contents(data.subset(range(4))) == [first.read_bytes()] * 2 + [JPEG] * 2
    for row, name in enumerate(bad, len(good)):
        with pytest.raises(dv.ImageError, match=name):
            data.source.read(row)
    assert len(epoch(data, False, skip_errors=True)[0]) == len(good)


def test_columns_travel_with_their_rows(loose, tmp_path):
    for write in (packing.write_webdataset, packing.write_parquet):
        data = dv.Dataset(write(loose, tmp_path / write.__name__)).subset([22, 5])
        assert data.column("txt").tolist() == ["picture 22", "picture 5"]
    assert texts(read_records(str(tmp_path / "write_webdataset")), "box")[5] == "[5, 1]"


def test_a_text_has_one_code_in_all_shards(tmp_path):
    for name, patients in (("0", "abc"), ("1", "cde")):
        pq.write_table(
            pa.table({"jpg": [JPEG] * 3, "patient": list(patients)}), tmp_path / f"{name}.parquet"
        )
    cells = read_records(str(tmp_path)).columns["patient"]
    assert cells.texts == list("abcde") and cells.codes.tolist() == [0, 1, 2, 2, 3, 4]


def test_img2datasets_layout(tmp_path):
    about = json.dumps({"caption": "a cat", "width": 96, "error_message": None}).encode()
    tar_of(tmp_path / "00000.tar", {"0.jpg": JPEG, "0.txt": b"a cat", "0.json": about})
    tar_of(tmp_path / "00001.tar", {"1.jpg": JPEG, "1.txt": b"a dog", "1.seg.png": b"a mask"})
    pq.write_table(pa.table({"caption": ["a cat"]}), tmp_path / "00000.parquet")
    save(tmp_path / "00000_stats.json", b"{}")
    records = read_records(str(tmp_path))
    assert list(records.paths) == [f"{tmp_path}/0000{n}.tar/{n}.jpg" for n in (0, 1)]
    assert texts(records, "txt") == ["a cat", "a dog"] and texts(records, "width") == ["96", ""]


def test_dots_in_names_do_not_merge_samples(tmp_path):
    members = {
        f"cat.{n}.{kind}": JPEG if kind == "jpg" else b"%d" % n
        for n in (1, 2)
        for kind in ("jpg", "cls")
    }
    assert texts(read_records(str(tar_of(tmp_path / "a.tar", members))), "cls") == ["1", "2"]


def test_class_folders_with_captions_are_still_class_folders(tmp_path):
    members = {
        f"{name}/1.{kind}": JPEG if kind == "jpg" else b"a"
        for name in "ab"
        for kind in ("jpg", "txt")
    }
    assert dv.Dataset(tar_of(tmp_path / "train.tar", members)).classes == ["a", "b"]
    data = dv.Dataset(tar_of(tmp_path / "val.tar", members).parent)
    assert data.classes == ["a", "b"] and len(data.split("val")) == 2


def test_uncompressed_parquet_is_read_in_place_across_its_pages(tmp_path):
    images = [np.random.default_rng(n % 20).bytes(300 + n % 20) for n in range(50)]
    options = {"use_dictionary": False, "data_page_size": 1000, "write_batch_size": 3}
    pq.write_table(
        pa.table({"jpg": images}), tmp_path / "a.parquet", 30, compression="none", **options
    )
    places = dv.Dataset(tmp_path / "a.parquet").source.fetch(np.arange(50)).places
    whole = (tmp_path / "a.parquet").read_bytes()
    assert [whole[offset : offset + size] for _, offset, size in places] == images


def test_an_archive_rewritten_with_the_same_layout_is_noticed(tmp_path):
    data = dv.Dataset(tar_of(tmp_path / "a.tar", {"a/1.jpg": JPEG}))
    epoch(data, False)
    os.utime(tar_of(tmp_path / "a.tar", {"b/1.jpg": JPEG}), (1, 1))
    with pytest.raises(dv.InputError, match="has changed"):
        epoch(data, False)


def test_a_plain_binary_column_and_rows_without_bytes(tmp_path):
    images = pa.array([JPEG, None, b""], pa.large_binary())
    table = pa.table({"id": [b"1", b"2", b"3"], "jpg": images, "label": ["a", "b", "a"]})
    pq.write_table(table, tmp_path / "a.parquet")
    data = dv.Dataset(tmp_path / "a.parquet")
    assert data.source.read(0) == JPEG and data.labels.tolist() == [0, 1, 0]
    for row, reason in ((1, "no bytes"), (2, "empty")):
        with pytest.raises(dv.ImageError, match=f"a.parquet/{row}: .*{reason}"):
            data.source.read(row)


def test_parquet_may_hold_paths_in_place_of_some_bytes(tmp_path):
    other = encode(picture(seed=1))
    cells = [{"bytes": None, "path": str(save(tmp_path / "far" / "1.jpg", other))}]
    cells += [{"bytes": JPEG, "path": "gone.jpg"}, {"bytes": None, "path": "far/1.jpg"}]
    pq.write_table(pa.table({"image": cells}), tmp_path / "a.parquet", row_group_size=2)
    assert contents(dv.Dataset(tmp_path / "a.parquet")) == [other, JPEG, other]


def test_a_column_of_hashes_is_not_taken_for_the_images(tmp_path):
    hashes = {"md5": [bytes(16)] * 50, "label": ["a"] * 50}
    pq.write_table(pa.table(hashes | {"photo": [JPEG] * 50}), tmp_path / "a.parquet")
    pq.write_table(pa.table(hashes | {"path": ["1.jpg"] * 50}), tmp_path / "b.parquet")
    assert dv.Dataset(tmp_path / "a.parquet").source.read(49) == JPEG
    assert read_records(f"{tmp_path}/b.parquet") is None


def test_members_with_roles_and_nested_fields_give_columns(tmp_path):
    members = {"s0.input.jpg": JPEG, "s0.output.cls": b"3", "s0.caption.txt": b"a cat"}
    members["s0.json"] = b'{"meta": {"site": "x", "dose": NaN}}'
    records = read_records(str(tar_of(tmp_path / "a.tar", members)))
    found = {title: texts(records, title)[0] for title in records.columns}
    assert found == {
        "cls": "3",
        "output": "3",
        "caption": "a cat",
        "meta.site": "x",
        "meta.dose": "",
    }


def test_a_list_of_shards_is_read_in_its_order(loose, tmp_path):
    shards = list(map(str, files_of(packing.write_webdataset(loose, tmp_path))))
    records = read_records([shards[3], shards[0]])
    assert texts(records, "txt") == [f"picture {n}" for n in (21, 22, 23, *range(7))]
    assert records.shards.texts == ["shard-003.tar", "shard-000.tar"]
    with pytest.raises(dv.InputError, match=r"no\.tar does not exist"):
        read_records([*shards, f"{tmp_path}/no.tar"])


def test_an_archive_inside_an_archive_is_named(tmp_path):
    with pytest.raises(dv.InputError, match=r"a\.tar/train\.zip is an archive inside"):
        dv.Dataset(tar_of(tmp_path / "a.tar", {"train.zip": b"PK"}))


def test_a_repository_of_links_with_a_figure_is_its_shards(loose, tmp_path):
    (shard,) = files_of(packing.write_parquet(loose, tmp_path / "blobs", shards=1))
    save(tmp_path / "snapshot" / "assets" / "figure.jpg", JPEG)
    (tmp_path / "snapshot" / "a.parquet").symlink_to(shard.rename(tmp_path / "blobs" / "f00d"))
    for name in ("snapshot", "snapshot/a.parquet"):
        assert contents(dv.Dataset(tmp_path / name)) == contents(dv.Dataset(loose))


def test_archives_beside_a_folder_of_images_are_not_opened(tmp_path):
    save(packing.make_loose(tmp_path, 2) / "backup.tar", b"not even a tar")
    assert dv.Dataset(tmp_path).counts().ravel().tolist() == [2, 2, 2]


def test_several_configurations_are_not_merged(loose, tmp_path):
    for name in ("full", "cropped"):
        packing.write_parquet(loose, tmp_path / name, shards=1, name="train")
    with pytest.raises(dv.InputError, match="several data sets"):
        dv.Dataset(tmp_path)


@pytest.mark.parametrize(
    ("archives", "expected"),
    [
        ({"part-0": "a/1.jpg", "part-1": "a/2.jpg"}, {"a": 2}),
        ({"train": "a/1.jpg", "val": "val/a/1.jpg"}, {"train/a": 1, "val/a": 1}),
        ({"n01440764": "1.JPEG", "n01443537": "1.JPEG"}, {"n01440764": 1, "n01443537": 1}),
        ({"a": "__MACOSX/a/._1.jpg", "b": "x/no-suffix"}, {"b/x": 1}),
    ],
)
def test_several_plain_archives_make_one_tree(archives, expected, tmp_path):
    for stem, member in archives.items():
        tar_of(tmp_path / f"{stem}.tar", {member: JPEG})
    assert tree_of(tmp_path) == tree_of(tmp_path / "*.tar") == expected


def test_joined_tars_and_links_are_read_whole(tmp_path):
    os.link(save(tmp_path / "in" / "a" / "1.jpg", JPEG), tmp_path / "in" / "a" / "2.jpg")
    (tmp_path / "in" / "a" / "3.jpg").symlink_to("1.jpg")
    parts = (
        packing.write_tar(tmp_path / "in", tmp_path / "1"),
        tar_of(tmp_path / "2", {"b/4.jpg": JPEG}),
    )
    joined = save(tmp_path / "all.tar", b"".join(part.read_bytes() for part in parts))
    assert contents(dv.Dataset(joined)) == [JPEG] * 4


def test_a_zip_holds_its_csv_and_the_names_that_other_systems_write(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("cafXX\\1.jpg", JPEG)
        archive.writestr("labels.csv", "path,label\ncafé/1.jpg,espresso\n")
    save(tmp_path / "a.zip", (tmp_path / "a.zip").read_bytes().replace(b"fXX", "fé".encode()))
    assert files.children(f"{tmp_path}/a.zip") == (["café"], ["labels.csv"])
    data = dv.Dataset(tmp_path / "a.zip" / "labels.csv")
    assert data.classes == ["espresso"] and contents(data) == [JPEG]


def test_a_listing_is_made_once_and_again_after_damage(loose, tmp_path, cache, monkeypatch):
    scans, scan = [], Tar.scan
    monkeypatch.setattr(Tar, "scan", lambda *args: scans.append(1) or scan(*args))
    shards, expected = packing.write_webdataset(loose, tmp_path), contents(dv.Dataset(loose))
    assert contents(dv.Dataset(shards)) == contents(dv.Dataset(shards)) == expected
    listing = next(cache.glob("listings/*/listing"))
    listing.write_bytes(listing.read_bytes().replace(b"picture", b"pacture"))
    assert "pacture" not in "".join(dv.Dataset(shards).column("txt")) and len(scans) == 4 + 1


@pytest.mark.parametrize("kind", ["webdataset", "tar", "stored64", "parquet", "snappy"])
def test_a_changed_archive_is_noticed(kind, loose, tmp_path):
    location = SOURCES[kind](loose, tmp_path / "packed")
    used, unused = dv.Dataset(location), dv.Dataset(location)
    before = epoch(used) and digests(used)
    other = packing.make_loose(tmp_path / "other", 9)
    SOURCES[kind](other, tmp_path / "packed")
    for data in (used, unused) if kind in ("webdataset", "parquet", "snappy") else (used,):
        with pytest.raises(dv.InputError, match=r"packed/.* has changed"):
            epoch(data)
    after = digests(dv.Dataset(location))
    assert (after == digests(dv.Dataset(other))).all() and (after[:24] != before).any()


@pytest.mark.parametrize("kind", ["tar", "deflated", "parquet"])
def test_a_cut_archive_is_refused_wherever_it_is_cut(kind, loose, tmp_path):
    SOURCES[kind](loose, tmp_path)
    file = files_of(tmp_path)[0]
    whole = file.read_bytes()
    end = len(whole.rstrip(b"\0"))
    blocks = range(0, end, 512) if kind == "tar" else []  # Some fall between two members.
    for size in [*np.random.default_rng(0).integers(0, end - 30, 10), *blocks[:20]]:
        file.write_bytes(whole[:size])
        with pytest.raises(dv.InputError, match=f"{file.name}.* cut short"):
            dv.Dataset(file)


@pytest.mark.parametrize("kind", ["tar", "deflated", "stored64", "parquet", "snappy"])
def test_damage_anywhere_gives_our_own_errors(kind, tmp_path):
    SOURCES[kind](packing.make_loose(tmp_path / "loose", 1), tmp_path / "packed")
    file, rng, errors = files_of(tmp_path / "packed")[0], np.random.default_rng(1), 0
    whole = np.frombuffer(file.read_bytes(), np.uint8)
    for _ in range(40):
        damaged = whole.copy()
        damaged[rng.integers(-300, 600, 3)] = rng.integers(0, 256, 3)
        file.write_bytes(damaged.tobytes())
        try:
            contents(dv.Dataset(file, "none"))
        except dv.InputError:
            errors += 1
    assert errors > 5


@pytest.mark.parametrize("name", ["a.tar.gz", "a.tgz", "a.tar", "folder/a.tar.gz"])
def test_a_compressed_tar_is_refused(name, loose, tmp_path):
    packing.write_tar(loose, tmp_path / name, "w:gz")
    with pytest.raises(dv.InputError, match=f"{name} is a compressed tar"):
        dv.Dataset(tmp_path / name.partition("/")[0])


def test_a_member_outside_its_archive_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a/../../1.jpg", JPEG)
    for file in (tmp_path / "a.zip", tar_of(tmp_path / "a.tar", {"a/../../1.jpg": JPEG})):
        with pytest.raises(dv.InputError, match=f"{file.name}: .*1.jpg.* outside the archive"):
            dv.Dataset(file)


@pytest.mark.parametrize(
    ("stated", "reason"), [(600_000_000, "over the limit"), (1000, "past its")]
)
def test_a_member_never_inflates_past_the_limit(stated, reason, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a/1.jpg", bytes(20_000_000))
        archive.getinfo("a/1.jpg").file_size = stated
    source = dv.Dataset(tmp_path / "a.zip").source
    tracemalloc.start()
    with pytest.raises(dv.ImageError, match=f"a.zip/a/1.jpg: .*{reason}"):
        source.read(0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000


def test_a_missing_shard_or_a_bad_sidecar_is_named(tmp_path):
    tar_of(tmp_path / "0.tar", {"1.jpg": JPEG, "1.json": b"{"})
    with pytest.raises(dv.InputError, match=r"/1\.tar does not exist"):
        dv.Dataset(f"{tmp_path}/{{0..1}}.tar")
    with pytest.raises(dv.InputError, match=r"0\.tar/1\.json is not valid JSON"):
        dv.Dataset(tmp_path)
    with pytest.raises(dv.InputError, match="more than the limit"):
        dv.Dataset(f"{tmp_path}/{{0..999}}{{0..999}}.tar")


def test_patterns(tmp_path):
    for name in ("a/1.tar", "a/b/2.tar", "a/.3.tar", "c [1]/4.tar"):
        tar_of(tmp_path / name, {})

    def matches(pattern):
        return [os.path.relpath(each, tmp_path) for each in files.expand(f"{tmp_path}/{pattern}")]

    assert matches("a/**/*.tar") == ["a/1.tar", "a/b/2.tar"]
    assert matches("{c*,a}/?.tar") == matches("c [1]/*.tar") + matches("a/[0-9].tar")
    assert matches("c [1]/4.tar") == matches("c [1]/*.tar") == ["c [1]/4.tar"]
    assert matches("d/*.tar") == []


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("HTTPS://me:secret@host/a.tar?signature=secret", "https://host/a.tar"),
        ("https://secret@host:80/a@b.jpg", "https://host:80/a@b.jpg"),
        ("http://host:80/a@b.jpg", "http://host:80/a@b.jpg"),
        ("s3://key:sec/ret@bucket/a", "s3://bucket/a"),
        ("az://data/a.zip?sv=1&sig=sec/ret", "az://data/a.zip"),
        ("s3://bucket/shard-?.tar", "s3://bucket/shard-?.tar"),
        ("hf://datasets/a/b@main/c", "hf://datasets/a/b@main/c"),
    ],
)
def test_secrets_are_cut_from_urls(typed, shown):
    assert locations.shown(typed) == shown
