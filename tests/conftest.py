import os
from pathlib import Path

import pytest
import torch
from helpers import TINY, make_tree
from hypothesis import settings

import dctvision as dv

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
os.environ.setdefault("DCTVISION_CACHE", str(Path(__file__).parents[1] / ".pytest_cache/dctvision"))
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")


@pytest.fixture(scope="session", autouse=True)
def _empty_cache(tmp_path_factory):
    """Compiled kernels are kept from run to run, and nothing else is."""
    kernels = Path(os.environ["DCTVISION_CACHE"], "kernels")
    kernels.mkdir(parents=True, exist_ok=True)
    folder = tmp_path_factory.mktemp("cache")
    (folder / "kernels").symlink_to(kernels.resolve())
    os.environ["DCTVISION_CACHE"] = str(folder)


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    """A cache of this test's own."""
    folder = tmp_path_factory.mktemp("cache")
    (folder / "kernels").symlink_to(Path(os.environ["DCTVISION_CACHE"], "kernels"))
    monkeypatch.setenv("DCTVISION_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    return make_tree(tmp_path_factory.mktemp("tree"), 16)


@pytest.fixture(scope="session")
def data(tree):
    return dv.Dataset(tree, "class/context")


@pytest.fixture(scope="session")
def run(tree, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "run"
    split = {"layout": "class/context", "bias": "proportional", "train_ratio": 3}
    dv.train(tree, folder, **TINY, **split, epochs=15, batch_size=12, augment="none")
    return folder
