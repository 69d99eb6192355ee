"""What Windows and macOS do differently, as far as any one system can imitate it."""

import io
import ntpath
import os
import pickle
import shutil
import sys
from types import SimpleNamespace

import pytest
import torch

import dctvision as dv
from dctvision.base import cache as caching
from dctvision.cli.main import main
from dctvision.data import typed_paths
from dctvision.loading import rgb_loader
from dctvision.sources import files, locations, paths


@pytest.fixture
def windows_paths(monkeypatch):
    """Python's own rules for Windows' paths, on a disk that has only the folder `C:/data`."""
    rules = SimpleNamespace(**vars(ntpath))
    rules.isdir = lambda path: ntpath.normpath(path) in ("C:\\", "C:\\data")
    rules.realpath = ntpath.normpath
    system = SimpleNamespace(**vars(os) | {"path": rules, "sep": "\\"})
    for module in (locations, paths):
        monkeypatch.setattr(module, "os", system)


@pytest.mark.parametrize(
    ("typed", "location"),
    [
        (r"C:\data\cat\..\a.zip\1.jpg", "C:/data/a.zip/1.jpg"),
        ("file:///C:/data/1.jpg", "C:/data/1.jpg"),
        (r"\\server\share\cat\1.jpg", "//server/share/cat/1.jpg"),
        (r"Q:\no\such\drive", "Q:/no/such/drive"),
    ],
)
def test_locations_have_slashes_on_windows(windows_paths, typed, location):
    assert locations.absolute(typed) == locations.real(typed) == location


def test_a_manifest_may_name_another_drive(windows_paths):
    assert list(typed_paths.resolve_all("C:/data", ["cat/1.jpg", "D:/2.jpg"])) == [
        "C:/data/cat/1.jpg",
        "D:/2.jpg",
    ]
    assert typed_paths.resolve_all("C:/data", ["D:/1.jpg", "D:/2.jpg"]).root == b"D:/"


def test_a_pattern_may_start_at_a_drive(windows_paths, monkeypatch):
    listings = {"D:/": files.Children([], ["a.tar", "b.txt"])}  # `D:` is the working folder there.
    monkeypatch.setattr(files, "children", listings.__getitem__)
    assert files.expand("D:/*.tar") == ["D:/a.tar"]


def test_an_image_is_an_input_under_any_name(tree, tmp_path):
    """A disk that ignores case gives a file several names, as a hard link does."""
    image = shutil.copy(next(tree.rglob("*.jpg")), tmp_path / "a.jpg")
    os.link(image, tmp_path / "b.jpg")
    shutil.copy(image, tmp_path / "c.jpg")
    assert [dv.Dataset([image]).reads(tmp_path / f"{n}.jpg") for n in "abc"] == [True, True, False]


def test_the_cache_needs_no_posix_call(cache, monkeypatch):
    monkeypatch.setattr(caching, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setitem(sys.modules, "fcntl", None)
    for name in ("pread", "pwrite"):
        monkeypatch.delattr(os, name, raising=False)
    folder = caching.cache_folder("vectors", b"")
    assert all(caching.keep(folder / name, b"12345") for name in "ab")
    assert int((cache / "usage").read_bytes()) == 10


def test_results_are_utf8_whatever_the_code_page(run, tree, tmp_path, monkeypatch):
    image = shutil.copy(next(tree.rglob("*.jpg")), tmp_path / "猫.jpg")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["predict", str(run), str(image)]) == 0
    assert "猫.jpg,".encode() in sys.stdout.buffer.getvalue()


def test_workers_that_are_spawned_can_read_an_archive(tree, tmp_path, monkeypatch):
    data = dv.Dataset(shutil.make_archive(tmp_path / "tree", "zip", tree), "class/context")
    expected, _ = next(iter(rgb_loader.RgbLoader(data, 4, 32, threads=0)))

    def spawned(maker, **options):
        return torch.utils.data.DataLoader(pickle.loads(pickle.dumps(maker)), **options)

    monkeypatch.setattr(rgb_loader, "DataLoader", spawned)
    assert torch.equal(next(iter(rgb_loader.RgbLoader(data, 4, 32, threads=0)))[0], expected)
