"""The kernels' own guarantees: no reference counts, no stray access, and any x86 processor."""

import os
import platform
import re
from pathlib import Path

import numba
import numpy as np
import pytest
import torch
from helpers import python

import dctvision as dv
from dctvision.common.seeds import mix
from dctvision.native import jit

LOAD = """
import sys, torch, dctvision as dv
data = dv.Dataset(sys.argv[1], "class/context")
torch.save(next(iter(dv.Loader(data, 32, 48, True, "rotate")))[0], sys.argv[2])
"""


def test_kernels_are_compiled_without_reference_counting():
    with pytest.raises(Exception, match="NRT"):
        numba.njit(**jit._OPTIONS)(lambda: np.zeros(3))()


def test_random_numbers_are_splitmix64():
    assert mix(np.zeros(2, np.uint64), np.arange(2)).tolist() == [
        0xE220A8397B1DCDAF,
        0x6E789E6AA1B965F4,
    ]


def test_fuzzing_finds_no_stray_access(tmp_path):
    report = python(Path(__file__).with_name("fuzz.py"), "--seconds", 30, cwd=tmp_path).stdout
    files, loaded, forged = map(int, re.findall(r"\d+", report))
    assert 0 < forged < loaded < files


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 processor")
def test_the_avx2_build_agrees(tree, data, tmp_path):
    python("-c", LOAD, tree, tmp_path / "batch", env=os.environ | {"NUMBA_CPU_NAME": "haswell"})
    ours = next(iter(dv.Loader(data, 32, 48, True, "rotate")))[0]
    difference = (torch.load(tmp_path / "batch") - ours).abs()
    assert difference.max() <= 2 and difference.float().mean() < 0.01


def test_a_later_process_neither_compiles_nor_loads_heavy_libraries(tree, data, tmp_path):
    next(iter(dv.Loader(data, 1)))
    check = "assert not {'timm', 'sklearn', 'matplotlib', 'torchvision'} & set(sys.modules)"
    assert python("-c", LOAD + check, tree, tmp_path / "batch").stderr == ""
