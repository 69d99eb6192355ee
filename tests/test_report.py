"""The pages, in Chromium, with hostile names and with many classes."""

import base64
import csv
import re
import shutil
import zipfile

import numpy as np
import pytest
from helpers import TINY, encode, make_tree, picture, save
from PIL import Image, ImageChops
from playwright.sync_api import sync_playwright

import dctvision as dv
from dctvision.report import charts

HOSTILE = ["<img src=x onerror=alert(1)>", "{{7*7}} $x^$ &amp;", '"><script>alert(1)']


@pytest.fixture(scope="module")
def browser():
    chromium = (
        shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("no Chromium")
    )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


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
def test_pages_are_self_contained_and_names_stay_text(browser, pages, job):
    page = browser.new_page(viewport={"width": 400, "height": 800})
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


def many_classes(folder, classes, contexts, each):
    """Each context lies within one class. The last group always fails, and others seldom."""
    rng, image = np.random.default_rng(0), save(folder / "image.jpg", picture())
    with open(folder / "data.csv", "w") as data, open(folder / "answers.csv", "w") as answers:
        data.write("path,label" + ",context" * bool(contexts) + "\n")
        answers.write("path,predicted,confidence\n")
        for number in range(each * (contexts or classes)):
            group = number % (contexts or classes)
            is_wrong = group == (contexts or classes) - 1 or rng.random() < 0.1
            (folder / f"{number}.jpg").hardlink_to(image)
            place = [f"variety {group}"] * bool(contexts)
            csv.writer(data).writerow([f"{number}.jpg", f"kind {group % classes}", *place])
            said = f"kind {(group + is_wrong) % classes}"
            csv.writer(answers).writerow([f"{number}.jpg", said, rng.uniform(0.5, 1)])
    options = {"predictions": folder / "answers.csv", "slices": False}
    dv.evaluate(None, folder / "data.csv", folder / "out", **options)
    return folder / "out/report.html"


@pytest.mark.parametrize(
    ("classes", "contexts", "each", "worst"),
    [(43, 81, 20, "kind 37 in variety 80"), (1000, 0, 6, "kind 999")],
)
def test_a_large_report_leads_with_the_worst(browser, tmp_path, classes, contexts, each, worst):
    file = many_classes(tmp_path, classes, contexts, each)
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.goto(file.as_uri())
    first = page.locator(".ranking td").first
    assert first.inner_text() == worst and first.bounding_box()["y"] < 600
    assert page.get_by_text("Taken for").bounding_box()["y"] < 600
    assert page.locator("figure img").first.bounding_box()["y"] < 1000
    assert page.evaluate(
        "[...document.querySelectorAll('html, .scroll')].every(e => e.scrollWidth <= e.clientWidth)"
    )
    assert page.evaluate("document.documentElement.scrollHeight") < 3000
    assert page.locator(".classes td.text").count() == classes and file.stat().st_size < 1e6


@pytest.mark.parametrize(
    ("values", "lines"), [(["20", "1:5", "5"], 2), (["sketch", "art", "7"], 0)]
)
def test_lines_join_only_ordered_values(values, lines):
    figure = {"mean": 0.5, "half_width": 0.1}
    points = [(method, value, figure) for method in "ab" for value in values]
    svg = base64.b64decode(charts.methods(points, "sweep", "", True).partition(",")[2]).decode()
    assert len(re.findall(r'<path d="M [^LC"]*L [^LC"]*L [^LC"]*" clip-path', svg)) == lines
    places = [svg.index(f">{value}<") for value in values]
    assert np.argsort(places).tolist() == ([1, 2, 0] if lines else [0, 1, 2])


def test_images_inside_an_archive_are_known_and_shown(run, tree, tmp_path):
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        for file in tree.glob("*/*/*.jpg"):
            archive.write(file, file.relative_to(tree))
        archive.writestr(
            "cat/day/new.jpg",
            encode(ImageChops.add(picture(), Image.new("RGB", (96, 80), (0, 60, 0)))),
        )
        archive.writestr("cat/day/other.jpg", encode(picture(seed=1)))
    loose, packed = (
        dv.evaluate(run, data, tmp_path / name, layout="class/context")
        for name, data in [("loose", tree), ("packed", tmp_path / "photos.zip")]
    )
    assert packed["trained_on"] == loose["trained_on"] > 0
    assert packed["unseen"]["count"] == loose["unseen"]["count"] + 2
    page = (tmp_path / "packed/report.html").read_text()
    assert re.search(r'<img src="data:image/jpeg[^"]+" alt="new.jpg"', page)


@pytest.mark.parametrize(("layout", "mentions"), [("class", 0), ("class/context", 2)])
def test_the_footer_explains_only_a_column_that_is_shown(run, tmp_path, layout, mentions):
    photos = make_tree(tmp_path / "photos", 10, ["cat", "dog"], ["day", "night"])
    dv.evaluate(run, photos, tmp_path / "out", layout=layout, slices=False)
    assert (tmp_path / "out/report.html").read_text("utf-8").count("Worst of 10+") == mentions
