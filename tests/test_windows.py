"""Shuffling and loading by chunks, for data whose random access is dear."""

import weakref

import numpy as np
import packing
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dctvision as dv
from dctvision.sources import order, prefetch
from dctvision.sources.order import windowed_order
from dctvision.sources.parquet import Parquet

MB = 1 << 20


def most_open(chunks):
    """How many chunks lie between their first use and their last at once."""
    firsts = np.unique(chunks, return_index=True)[1]
    lasts = len(chunks) - np.unique(chunks[::-1], return_index=True)[1]
    changes = np.bincount(firsts, minlength=len(chunks) + 1) - np.bincount(lasts)
    return changes.cumsum().max()


@given(st.lists(st.integers(-3, 40), max_size=300), st.floats(1, 1e10), st.integers(0, 9))
def test_the_order_is_a_permutation(chunks, chunk_bytes, seed):
    found = windowed_order(np.array(chunks, int), chunk_bytes, seed, 0)
    assert sorted(found) == list(range(len(chunks)))


def test_the_order_depends_on_the_seed_and_the_epoch():
    chunks = np.arange(5000) // 50
    first, again, *others = (
        windowed_order(chunks, MB, *s) for s in [(1, 1), (1, 1), (1, 2), (2, 1)]
    )
    assert (first == again).all() and all(np.mean(first == other) < 0.01 for other in others)


@pytest.mark.parametrize(("rows", "megabytes"), [(36, 4), (100, 11)])
def test_rows_sorted_by_class_give_mixed_batches_from_a_bounded_window(rows, megabytes):
    chunks, labels = np.arange(130_000) // rows, np.arange(130_000) // 13_000
    found = windowed_order(chunks, megabytes * MB, 0, 0)
    shares = [np.bincount(batch, minlength=10) / 250 for batch in labels[found].reshape(-1, 250)]
    assert np.abs(np.array(shares) - 0.1).sum(1).mean() / 2 < 0.17  # 0.076 at random, 0.9 sorted.
    assert most_open(chunks[found]) * megabytes * MB < 1.15 * order.WINDOW_BYTES


@pytest.mark.parametrize("world", [2, 8])
def test_ranks_read_chunks_of_their_own(world):
    chunks = np.arange(50_001) // 100
    found = chunks[windowed_order(chunks, 11 * MB, 0, 0)]
    assert sum(len(set(found[rank::world])) for rank in range(world)) < 501 + world


def test_chunks_are_loaded_once_and_let_go(monkeypatch):
    monkeypatch.setattr(prefetch, "AHEAD_BYTES", 4 * 64 * MB)
    chunks, loads, alive, most = np.arange(20_000) // 50, [], weakref.WeakValueDictionary(), 0

    def load(chunk):
        loads.append(chunk)
        alive[chunk] = content = np.array([chunk])
        return content

    prefetcher = prefetch.Prefetcher(load, chunks, np.full(400, 64 * MB), 1e12, 2)
    rows = windowed_order(chunks, 64 * MB, 0, 0)
    with prefetcher.reading(rows):
        for row in rows:
            assert prefetcher.chunk(row) == chunks[row]
            most = max(most, len(alive))
    assert sorted(loads) == list(range(400)) and 16 <= most <= 16 + 4 + 3 and len(alive) <= 2


def test_any_order_is_served_within_the_limit(capsys):
    chunks, alive = np.arange(2000) // 20, weakref.WeakValueDictionary()

    def load(chunk):
        content = np.array([chunk])
        alive[id(content)] = content
        return content

    prefetcher = prefetch.Prefetcher(load, chunks, np.full(100, 64 * MB), 640 * MB, 1)
    rows = np.random.default_rng(0).integers(0, 2000, 1000)
    with prefetcher.reading(rows):
        assert all(prefetcher.chunk(row) == chunks[row] and len(alive) < 20 for row in rows)
    assert capsys.readouterr().err.count("read again and again") == 1


def test_a_windowed_epoch_has_every_row_and_reads_each_group_once(tmp_path, monkeypatch):
    monkeypatch.setattr(order, "SMALL_BYTES", 0)
    loose = packing.make_loose(tmp_path / "loose")
    data = dv.Dataset(packing.write_snappy(loose, tmp_path / "packed", per_group=4))
    loads, load = [], Parquet.load
    monkeypatch.setattr(Parquet, "load", lambda *args: loads.append(1) or load(*args))
    images, _, rows = packing.epoch(data, with_rows=True, drop_last=False)
    assert data.source.windowed and sorted(rows.tolist()) == list(range(24)) and len(loads) == 6
    assert rows.tolist() != packing.epoch(dv.Dataset(loose), with_rows=True)[2].tolist()
    assert images.equal(packing.epoch(dv.Dataset(loose), sampler=rows.tolist(), drop_last=False)[0])
