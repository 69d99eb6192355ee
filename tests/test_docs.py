"""The examples in the docs run, with a small model in place of the pretrained ones."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import timm
import torch
from helpers import make_tree

import dctvision as dv
from dctvision.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """A working folder with what the docs speak of."""
    make_tree(tmp_path / "photos", 16, contexts=[""])
    make_tree(tmp_path / "pacs", 45, ["art", "cartoon", "photo"], ["dog", "horse"])
    create = timm.create_model

    def small(name, pretrained=False, **options):
        if name.startswith(("vit_small", "local-dir")):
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


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_examples_learn(script, desk, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script), "photos"])
    torch.manual_seed(0)
    runpy.run_path(str(script))
    first, _, last = map(float, re.findall(r"loss (\S+)", capsys.readouterr().out))
    assert last < first
