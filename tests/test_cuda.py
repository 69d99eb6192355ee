"""What only a GPU can show."""

import pytest
import torch
from helpers import TINY

import dctvision as dv
from dctvision.training.methods import METHODS
from dctvision.training.methods.balancing import Balance, solve

pytestmark = pytest.mark.cuda


def test_batches_arrive_intact(data):
    options = {"batch_size": 8, "size": 64, "train": True, "augment": "jpeg-s"}
    moved = list(dv.Loader(data, device="cuda", **options))
    for (images, labels), expected in zip(moved, dv.Loader(data, **options), strict=True):
        assert (
            images.is_cuda and images.cpu().equal(expected[0]) and labels.cpu().equal(expected[1])
        )
        torch.testing.assert_close(
            dv.to_rgb(images).cpu(), dv.to_rgb(expected[0]), atol=2e-3, rtol=0
        )


def test_balancing_does_not_synchronise():
    features = torch.randn(128, 50, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        solution = solve(Balance(features, 1e4))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert solution.imbalance_left < 1


@pytest.mark.parametrize(
    "options",
    [
        *({"method": m, "freeze": m == "crlr"} for m in METHODS),
        {"precision": "fp16"},
        {"compile": True},
    ],
)
def test_training_learns(tree, tmp_path, options):
    usual = TINY | {"device": "cuda", "layout": "class/context", "epochs": 15, "batch_size": 16}
    assert dv.train(tree, tmp_path, **usual | options, augment="none")["val"]["accuracy"] > 0.8
