"""The cache's cap, and the vectors that are kept in it."""

import hashlib
import os
import time

import numpy as np
import pytest
from helpers import encode, picture, save

import dctvision as dv
from dctvision.base import cache as caching
from dctvision.base.cache import cache_folder, keep
from dctvision.loading.identity import digests
from dctvision.loading.vector_cache import cached_vectors


def used(cache, kind="*"):
    files = [file for file in cache.glob(f"{kind}/*/*") if file.parts[-3] != "kernels"]
    return sum(file.stat().st_size for file in files)


def put(kind, key, size, age=0, **options):
    file = cache_folder(kind, key.encode()) / "file"
    kept = keep(file, bytes(size), **options)
    os.utime(file.parent, (time.time() - age,) * 2)
    return file if kept else None


@pytest.fixture
def cap(cache, monkeypatch):
    return lambda size: monkeypatch.setenv("DCTVISION_CACHE_GB", str(size / 1e9))


def test_the_least_recently_used_go_first_whatever_their_kind(cache, cap):
    cap(3500)
    files = [put(kind, kind, 1000, 30 - age) for age, kind in enumerate(["index", "standins"])]
    files.append(put("listings", "c", 1000, 20))
    cache_folder("index", b"index")
    files.append(put("vectors", "d", 1000))
    assert [file.exists() for file in files] == [True, False, True, True]
    assert put("vectors", "too large", 3600) is None and used(cache) == 3000


def test_a_new_index_evicts_an_old_one(tmp_path, cache, cap):
    def index(name):
        save(tmp_path / name / "a" / "0.jpg", picture(640, 480))
        list(dv.Loader(dv.Dataset(tmp_path / name), 1, 32, True))
        return set(cache.glob("index/*/records"))

    first, size = index("first"), used(cache)
    cap(1.5 * size)
    second = index("other")
    assert len(first) == len(second) == 1 and first != second and used(cache) == size > 0


def test_strangers_in_the_cache_neither_stop_it_nor_are_deleted(cache, cap):
    cap(1500)
    old = put("index", "old", 1000, 10)
    strangers = [".DS_Store", "index/.DS_Store", "vectors/.DS_Store", "index/mine/notes.txt"]
    strangers = [save(cache / name, b"x" * 900) for name in strangers]
    (old.parent / "dangling").symlink_to("nowhere")
    (cache / "usage").write_text("nonsense")
    assert put("index", "new", 1000) and not old.exists()
    assert all(file.exists() for file in strangers)


def test_writes_do_not_survey_the_cache(cache, cap, monkeypatch):
    cap(100_000)
    surveys, survey = [], caching._survey
    monkeypatch.setattr(caching, "_survey", lambda root: surveys.append(root) or survey(root))
    for n in range(400):
        assert keep(cache_folder("standins", b"%d" % (n // 20)) / str(n), bytes(500))
    assert len(surveys) <= 12 and 80_000 <= used(cache) <= 100_000


def test_room_is_held_for_a_file_that_is_still_being_written(cache, cap):
    cap(1500)
    folder = cache_folder("fetched", b"a")
    with caching.keeping(folder / "slow", 1000) as writer:
        assert not keep(folder / "quick", bytes(1000))
        writer.write(bytes(1000))
    assert used(cache) == 1000


def test_deleting_by_hand_frees_room(cache, cap):
    cap(1500)
    put("index", "a", 1000).unlink()
    assert put("index", "a", 1000)


def test_fetched_bytes_spare_their_own_and_what_was_computed(cache, cap):
    cap(3500)
    computed, old = put("vectors", "v", 1000, 600), put("fetched", "old", 1000, 60)
    new = [put("fetched", key, 1000, spare_since=time.time() - 30) for key in "abc"]
    assert computed.exists() and not old.exists()
    assert [bool(file and file.exists()) for file in new] == [True, True, False]


@pytest.mark.parametrize("text", ["lots", "-1", "nan"])
def test_a_cap_that_is_no_size_is_refused(cache, monkeypatch, text):
    monkeypatch.setenv("DCTVISION_CACHE_GB", text)
    with pytest.raises(dv.InputError, match="DCTVISION_CACHE_GB"):
        put("index", "a", 1)


def test_vectors_are_computed_once_and_survive_merging_and_damage(tree, cache):
    data, computed = dv.Dataset(tree, "class/context"), []

    def sizes(part):
        computed.extend(part.paths)
        yield np.arange(len(part)), np.array([[os.path.getsize(p), 7] for p in part.paths])

    def check(part):
        vectors, known = cached_vectors(part, "sizes", np.dtype((np.int32, 2)), sizes)
        assert known.all() and vectors.tolist() == [[os.path.getsize(p), 7] for p in part.paths]

    for row in range(40):
        check(data.subset([row]))
    assert len(list(cache.glob("vectors/*/*"))) < 10
    check(data)
    assert sorted(computed) == sorted(data.paths)
    for shard in cache.glob("vectors/*/*"):
        shard.write_bytes(shard.read_bytes()[:-1] + b"\xff")
    check(data)
    assert len(computed) == 2 * len(data)


def test_digests_follow_content(tmp_path, cache):
    contents = [encode(picture(seed=n)) for n in range(3)]
    files = [save(tmp_path / f"{n}.jpg", content) for n, content in enumerate(contents)]
    data = dv.Dataset([*files, tmp_path / "missing.jpg"])
    for _ in range(2):
        expected = [hashlib.sha256(file.read_bytes()).digest() for file in files]
        assert digests(data).tobytes() == b"".join(expected) + bytes(32)
        files[0].write_bytes(contents[1])
