"""The pages, in Chromium, with hostile names."""

import shutil

import pytest
from helpers import TINY, make_tree, save
from playwright.sync_api import sync_playwright

import dctvision as dv

HOSTILE = ["<img src=x onerror=alert(1)>", "{{7*7}} $x^$ &amp;", '"><script>alert(1)']


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    tree = make_tree(root / "data", 12, HOSTILE, ["<b>day", "night"])
    save(tree / HOSTILE[0] / "night/<i>.jpg", b"broken")
    shutil.copy(tree / HOSTILE[0] / "night/0.jpg", tree / HOSTILE[0] / "night/<u>.jpg")
    options = TINY | {"layout": "class/context"}
    training = options | {"bias": "proportional", "train_ratio": 3, "epochs": 2}
    dv.train(tree, root / "train", **training, method="cnbb")
    dv.evaluate(root / "train", root / "train/manifest.csv", root / "eval")
    dv.audit(tree, root / "audit", **options)
    dv.compare(tree, root / "compare", **training, seeds=2, freeze=True)
    return root


@pytest.mark.parametrize("job", ["train", "eval", "audit", "compare"])
def test_pages_are_self_contained_and_names_stay_text(pages, job):
    chromium = (
        shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("no Chromium")
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 400, "height": 800}
        )
        requests, problems = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.goto((pages / job / "report.html").as_uri())
        assert len([url for url in requests if not url.startswith("data:")]) == 1 and not problems
        assert page.locator("script, b, i, u, [onerror]").count() == 0
        assert all(name in page.inner_text("main") for name in HOSTILE)
        assert page.locator("h1").bounding_box()["y"] < 300
        assert page.evaluate(
            "document.images.length && [...document.images].every(i => i.naturalWidth)"
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        assert job == "audit" or page.locator(".map td small").count() >= 6
