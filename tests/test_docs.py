"""The examples in the docs run, with a small model in place of the pretrained ones."""

import os
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import timm
import torch
from helpers import make_tree, python

import dctvision as dv
from dctvision.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """A working folder with what the docs speak of."""
    make_tree(tmp_path / "photos", 16, contexts=[""])
    make_tree(tmp_path / "pacs", 45, ["art", "cartoon", "photo"], ["dog", "horse"])
    files = sorted(tmp_path.glob("photos/*/*.jpg"))
    tags = {"cat": "fur|small", "dog": "fur|large", "eel": "small"}
    rows = [f"{file},{tags[file.parent.name]},A {file.parent.name}.\n" for file in files]
    (tmp_path / "tags.csv").write_text("path,tags,caption\n" + "".join(rows))
    create = timm.create_model

    def small(name, pretrained=False, **options):
        if name.startswith(("vit_small", "vit_tiny", "local-dir")):
            options = {"depth": 1, "embed_dim": 12} | options
            pretrained &= name.startswith("local-dir")
        return create(name, pretrained, **options)

    monkeypatch.setattr(timm, "create_model", small)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_holds(page, desk, monkeypatch):
    """Blocks marked `python` and `console` run, in order. Those marked `sh` need more than us."""
    text, names = page.read_text(), {"dv": dv}
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / link).exists()
    for kind, code in re.findall(r"```(python|console|toml)\n(.*?)```", text, re.DOTALL):
        if kind == "python":
            exec(code, names)
        elif kind == "toml":
            Path("settings.toml").write_text(code)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
                assert (program, main(arguments)) == ("dctvision", 0), line


@pytest.mark.parametrize(
    "name", ["from_torchvision", "multi_crop", "multi_label", "with_lightning"]
)
def test_examples_learn(name, desk, monkeypatch, capsys):
    script = ROOT / f"examples/{name}.py"
    monkeypatch.setattr(
        sys, "argv", [str(script), "tags.csv" if name == "multi_label" else "photos"]
    )
    torch.manual_seed(0)
    runpy.run_path(str(script))
    first, _, last = map(float, re.findall(r"loss (\S+)", capsys.readouterr().out))
    assert last < first


ON_LOOPBACK = """
import runpy, sys, ray
ray.init("local", num_cpus=3, include_dashboard=False, _node_ip_address="127.0.0.1",
         object_store_memory=10**8, log_to_driver=False)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_the_ray_example_agrees_with_predict(run, tree, tmp_path):
    # Without this file Ray asks each cloud's metadata address where it is running.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    alone = {
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    script = ROOT / "examples/ray_inference.py"
    lines = python("-c", ON_LOOPBACK, script, run, tree, env=os.environ | alone).stdout.splitlines()
    labels = dict(line.split("\t") for line in lines if ".jpg\t" in line)
    assert labels == {each.path: each.label for each in dv.predict(run, tree)}
