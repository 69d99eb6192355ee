"""The reference is current, and links lead somewhere. tests/test_docs.py runs the examples."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs/make_reference.py"))
    if script["PAGE"].read_text(encoding="utf-8") != script["page"]():
        pytest.fail("docs/reference.md is out of date. Run: python docs/make_reference.py")


def test_links_lead_to_headings():
    broken = [
        f"{page.name} links to {file}#{anchor}"
        for page in PAGES
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", prose(page))
        if anchor not in anchors(page.parent / (file or page.name))
    ]
    assert not broken
