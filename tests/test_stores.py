"""Stores, on loopback and with dummy keys."""

import base64
import itertools
import multiprocessing
import os
import shutil
import socket
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import packing
import pytest
import servers
from helpers import TINY, python, save
from packing import assert_same_batches, contents, epoch, files_of

import dctvision as dv
from dctvision.loading.identity import digests
from dctvision.sources import buckets, locations, order
from dctvision.training.checkpoint import Checkpoint

SCHEMES = ["s3", "gs", "az", "hf", "http"]
KINDS = ["loose", "shards", "parquet", "photos.zip"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("store")
    loose = packing.make_loose(root / "loose")
    packing.write_webdataset(loose, root / "shards")
    packing.write_parquet(loose, root / "parquet")
    packing.write_zip(loose, root / "photos.zip")
    return root


@pytest.fixture(scope="module")
def reference(root):
    return dv.Dataset(root / "loose")


@pytest.fixture
def point_at(monkeypatch, tmp_path_factory, cache):
    def point(endpoint):
        for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
            monkeypatch.delenv(name)
        for name, value in servers.environment(endpoint, tmp_path_factory.mktemp("home")).items():
            monkeypatch.setenv(name, value)

    yield point
    locations.SECRETS.clear()


@pytest.fixture
def server(root, point_at):
    with servers.Imitation(root) as server:
        point_at(server.url)
        yield server
        server.shutdown()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setenv("DCTVISION_TIMEOUT", "0.5")


@pytest.fixture(scope="module")
def bucket(root, tmp_path_factory):
    if not servers.weed():
        pytest.skip("SeaweedFS's `weed` is neither on PATH nor in DCTVISION_TEST_WEED")
    with servers.real_s3(tmp_path_factory.mktemp("s3")) as (port, client):
        for file in files_of(root):
            client.put_object(
                Bucket="data", Key=str(file.relative_to(root)), Body=file.read_bytes()
            )
        yield port, client


@pytest.fixture
def s3(bucket, point_at):
    relay = servers.Relay(bucket[0])
    point_at(relay.url)
    yield relay
    relay.close()


def object_requests(relay):
    return [line for line in relay.requests if line.startswith("GET") and "list-type" not in line]


def whole_text(error):
    return "".join(traceback.format_exception(error.type, error.value, None))


@pytest.mark.parametrize("kind", KINDS)
def test_real_s3_gives_the_same_batches_and_is_asked_once(kind, s3, reference):
    assert_same_batches(dv.Dataset(f"s3://data/{kind}"), reference)
    assert object_requests(s3)
    s3.reset()
    assert_same_batches(dv.Dataset(f"s3://data/{kind}/"), reference)
    assert not object_requests(s3)


def test_real_s3_takes_a_profile_and_refuses_a_wrong_key(s3, reference, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(dv.InputError, match="s3://data/shards: the store refused access") as error:
        dv.Dataset("s3://data/shards")
    assert servers.KEY not in whole_text(error) and "\n" not in str(error.value)
    keys = f"aws_access_key_id = {servers.KEY}\naws_secret_access_key = {servers.SECRET}"
    (tmp_path / "keys").write_text(f"[lab]\n{keys}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert contents(dv.Dataset("s3://data/shards")) == contents(reference)


def test_real_s3_takes_a_signed_url(s3, bucket, reference):
    url = bucket[1].generate_presigned_url("get_object", {"Bucket": "data", "Key": "photos.zip"})
    assert contents(dv.Dataset(url)) == contents(reference)


RANK = """
import sys, numpy, dctvision as dv
from dctvision.sources import archive, order
location, rank, order.SMALL_BYTES = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
archive.CHUNK_BYTES = 700_000
source = dv.Dataset(location).source
rows = source.shuffled(numpy.arange(len(source.paths)), 0, 0)[rank::2]
with source.reading(rows):
    assert all(source.read(row) for row in rows)
"""


@pytest.mark.parametrize(("kind", "machines"), [("tar", 1), ("zip", 1), ("zip", 2)])
def test_two_ranks_fetch_one_copy(kind, machines, s3, bucket, tmp_path):
    for n in range(240):
        save(tmp_path / "in" / "ab"[n % 2] / f"{n}.jpg", np.random.default_rng(n).bytes(50_000))
    write = packing.write_tar if kind == "tar" else packing.write_zip
    file = write(tmp_path / "in", tmp_path / f"large.{kind}")
    bucket[1].put_object(Bucket="data", Key=file.name, Body=file.read_bytes())
    small = order.SMALL_BYTES if machines == 1 else 0

    def rank(number):
        cache = {"DCTVISION_CACHE": str(tmp_path / str(number % machines))}
        python("-c", RANK, f"s3://data/{file.name}", number, small, env=os.environ | cache)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(rank, range(2)))
    assert 0.98 < s3.sent / file.stat().st_size < 1.1


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_store_holds_every_kind(scheme, server, reference, tmp_path):
    for kind in [*KINDS, "shards/shard-{000..003}.tar", "parquet/*/*.parquet"]:
        data = dv.Dataset(f"{server.location(scheme)}/{kind}")
        assert (data.labels == reference.labels).all() and contents(data) == contents(reference)
        assert data.classes == reference.classes or "shards" in kind
        data.subset([9, 1]).save(tmp_path / "some.csv")
        assert contents(dv.Dataset(tmp_path / "some.csv")) == contents(reference.subset([9, 1]))
    start = {"s3": f"AWS4-HMAC-SHA256 Credential={servers.KEY}", "az": "SharedKey account:"}
    if expected := (start | {"hf": f"Bearer {servers.SECRET}"}).get(scheme):
        assert all(login.startswith(expected) for login in server.logins)
    with pytest.raises(dv.InputError, match="nothing does not exist"):
        dv.Dataset(f"{server.location(scheme)}/nothing")


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_a_manifest_in_a_store_names_objects_beside_it(scheme, server, root, tmp_path):
    server.root, content = tmp_path, files_of(root / "loose")[0].read_bytes()
    save(tmp_path / "set" / "a b" / "1.jpg", content)
    save(tmp_path / "set" / "m.csv", b"path,label\na b/1.jpg,x\na b/2.jpg,y\n")
    source = dv.Dataset(f"{server.location(scheme)}/set/m.csv").source
    assert source.read(0) == content
    with pytest.raises(dv.ImageError, match=r"2\.jpg: there is no such object"):
        source.read(1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cap", [0, 15_000])
def test_data_larger_than_the_cap_streams(kind, cap, server, reference, cache, monkeypatch):
    monkeypatch.setenv("DCTVISION_CACHE_GB", str(cap / 1e9))
    assert_same_batches(dv.Dataset(f"s3://data/{kind}"), reference)
    kept = [file for file in cache.glob("*/*/*") if file.parts[-3] != "kernels"]
    assert sum(file.stat().st_size for file in kept) <= cap


def test_deleting_the_cache_within_an_epoch_changes_nothing(server, reference, cache):
    data, rows = dv.Dataset("s3://data/shards"), np.arange(len(reference))
    with data.source.reading(rows):
        assert data.source.fetch(rows[::7]).places[:, 2].all()  # A row of every shard.
        shutil.rmtree(cache / "fetched")
        assert contents(data) == contents(reference)


def test_a_server_without_ranges_sends_each_file_once(server, root, reference):
    server.has_ranges, asked = False, []
    server.admits = lambda request: asked.append(request.headers["Range"]) or True
    for kind in KINDS:
        data = dv.Dataset(f"{server.location('http')}/{kind}")
        assert contents(data) == contents(reference)
    assert len([each for each in asked if each not in (None, "bytes=0-0")]) == len(files_of(root))


@pytest.mark.parametrize("scheme", ["s3", "http"])
@pytest.mark.parametrize("fault", [503, "drop", "cut", "stall"])
def test_passing_faults_are_retried(scheme, fault, server, reference, impatient):
    turns = itertools.cycle([fault, None])
    server.fault = lambda name: next(turns) if name == "shard-001.tar" else None
    assert contents(dv.Dataset(f"{server.location(scheme)}/shards")) == contents(reference)


@pytest.mark.parametrize("scheme", ["s3", "http"])
@pytest.mark.parametrize(("fault", "cause"), [(500, "status 500"), ("stall", "silent for 0.5 s")])
def test_a_lasting_failure_names_the_object_and_is_never_skipped(
    scheme, fault, cause, server, reference, impatient
):
    data = dv.Dataset(f"{server.location(scheme)}/loose")
    server.fault = lambda name: fault if name.startswith("003 #1") else None
    with pytest.raises(dv.InputError, match=f"/003.* cannot be read: .*{cause}") as error:
        epoch(data)
    assert not isinstance(error.value, dv.ImageError)
    server.fault = lambda name: None
    assert_same_batches(data, reference)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_changed_object_is_noticed(scheme, server, root, tmp_path):
    server.root = tmp_path / "store"
    packing.write_zip(root / "loose", server.root / "a.zip")
    url = f"{server.location(scheme)}/a.zip"
    source = dv.Dataset(url).source
    other = packing.make_loose(tmp_path / "other", 2)
    packing.write_zip(other, server.root / "a.zip")
    with pytest.raises(dv.InputError, match=r"a\.zip has changed"):
        source.read(0)
    assert (digests(dv.Dataset(url)) == digests(dv.Dataset(other))).all()


def test_an_empty_shard_is_not_passed_over(server, root, tmp_path):
    server.root = save(tmp_path / "1.tar", b"").parent
    shutil.copy(root / "shards" / "shard-000.tar", tmp_path / "0.tar")
    with pytest.raises(dv.InputError, match=r"1\.tar is not a tar file, or is cut short"):
        dv.Dataset("s3://data/*.tar")


def test_a_cached_object_is_not_used_once_it_has_changed(server, tmp_path):
    server.root = tmp_path
    for n, content in enumerate([b"first", b"other"]):
        os.utime(save(tmp_path / "a" / "1.jpg", content), (n, n))
        assert contents(dv.Dataset("s3://data")) == [content]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_refused_credentials_give_one_line_without_them(scheme, server):
    server.admits = lambda request: False
    query = "?signature=hush" if scheme == "http" else ""
    with pytest.raises(dv.InputError, match=r"the store refused access\. Check") as error:
        dv.Dataset(f"{server.location(scheme)}/photos.zip{query}")
    assert not any(secret in whole_text(error) for secret in (servers.KEY, servers.SECRET, "hush"))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_the_right_to_read_is_enough_for_braces(scheme, server, root, reference):
    server.admits = lambda r: (root / r.path.partition("?")[0].removeprefix("/data/")).is_file()
    query = "?sig=hush" if scheme == "http" else ""
    url = f"{server.location(scheme)}/shards/shard-{{000..003}}.tar{query}"
    assert contents(dv.Dataset(url)) == contents(reference)


def test_urls_that_differ_in_their_queries_alone_are_different_images(server, tmp_path):
    server.root, asked = save(tmp_path / "image", b"bytes").parent, []
    server.admits = lambda request: asked.append(request.path) or True
    queries = ["id=1&w=64", "id=2&w=64", "key=hush1", "key=hush2"]
    data = dv.Dataset([f"{server.location('http')}/image?{query}" for query in queries])
    for row, query in enumerate(queries):
        assert data.source.read(row) == b"bytes" and asked[-1] == f"/data/image?{query}"
    data.save(tmp_path / "saved.csv")
    locations.SECRETS.clear()
    saved = dv.Dataset(tmp_path / "saved.csv")
    assert "hush" not in "".join(saved.paths) and contents(saved.subset([1])) == [b"bytes"]
    with pytest.raises(dv.InputError, match="Give the original URL"):
        contents(saved)


def test_a_bucket_of_aws_is_addressed_in_its_own_region(server, monkeypatch, tmp_path):
    """Making a client sends nothing but the question about the region, which comes to us."""
    monkeypatch.setattr(buckets, "_AWS", server.url)
    server.headers = {"x-amz-bucket-region": "eu-north-1"}
    (tmp_path / "keys").write_text("[default]\naws_access_key_id = a\naws_secret_access_key = b\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    for unset in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID"):
        monkeypatch.delenv(unset)
        assert buckets.S3("s3://data")._store.config["region"] == "eu-north-1"


def test_a_forked_process_is_refused_and_does_not_hang(server):
    source = dv.Dataset("s3://data/photos.zip").source

    def read():
        with pytest.raises(dv.InputError, match="forked"):
            source.read(0)

    child = multiprocessing.get_context("fork").Process(target=read)
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


def test_a_store_that_is_not_there_gives_one_line(point_at, impatient):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_at(endpoint := f"http://127.0.0.1:{closed.getsockname()[1]}")
        for url in ("s3://data/a.tar", f"{endpoint}/a.tar"):
            with pytest.raises(
                dv.InputError, match=r"a\.tar cannot be read: the connection failed"
            ):
                dv.Dataset(url)
    with pytest.raises(dv.InputError, match="no store called ftp://"):
        dv.Dataset("ftp://127.0.0.1/a.tar")


def test_a_failed_run_resumes_and_holds_no_secret(server, tmp_path, monkeypatch, impatient, capsys):
    login = "Basic " + base64.b64encode(b"me:hush1").decode()
    server.admits = lambda r: r.path.endswith("?sig=hush2") and r.headers["Authorization"] == login
    url = f"{server.location('http')}/photos.zip?sig=hush2".replace("://", "://me:hush1@")
    settings = TINY | {"epochs": 2, "batch_size": 6, "val_share": 0.25}
    monkeypatch.setenv("DCTVISION_CACHE_GB", "0")
    dv.train(url, tmp_path / "whole", **settings)
    monkeypatch.setattr(Checkpoint, "save_if_due", lambda self, state, **_: self.save(state))
    saved = tmp_path / "broken" / "resume.safetensors"
    server.fault = lambda name: 500 if saved.exists() else None
    with pytest.raises(dv.InputError, match=r"photos\.zip cannot be read") as error:
        dv.train(url, tmp_path / "broken", **settings)
    server.fault = lambda name: None
    assert not (tmp_path / "broken" / "weights.safetensors").exists()
    dv.train(url, tmp_path / "broken", **settings, resume=True)
    weights = [tmp_path / run / "weights.safetensors" for run in ("whole", "broken")]
    assert weights[0].read_bytes() == weights[1].read_bytes()
    assert not any(b"hush" in file.read_bytes() for file in files_of(tmp_path))
    assert "hush" not in whole_text(error) + "".join(capsys.readouterr())
