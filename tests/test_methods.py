"""What each method does."""

import pytest
from helpers import QUICK

import dctvision as dv
from dctvision.training.methods import METHODS


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns(tree, tmp_path, method):
    options = {"method": method, "freeze": True, "epochs": 40, "lr": 0.01}
    assert dv.train(tree, tmp_path, **QUICK | options)["test"]["accuracy"] > 0.85
