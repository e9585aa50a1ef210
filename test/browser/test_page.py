"""The HTML dump in headless Chromium, which is found on PATH or named by CHROMIUM.

`SCREENSHOT=docs/dump.png make test-browser` renews the manual's picture.
"""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import edgewise as ew

MODEL = """\
import numpy as np
import edgewise as ew

def pick(x, w):
    scores = x @ w
    gated = ew.relu6(ew.relu(scores))
    return np.argmax(gated, axis=-1)
"""
MARKUP = "</script><img src=x onerror=\"document.title='ran'\">"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    names = [os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome"]
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, "install Chromium, or set CHROMIUM to its path"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*OFFLINE, "--disable-quic"])


@pytest.fixture
def page(browser):
    """A tab that fails its test if the page logs an error or fetches anything."""
    page, problems = browser.new_page(viewport={"width": 1440, "height": 600}), []
    page.on("pageerror", problems.append)
    page.on("console", problems.append)
    page.on("request", lambda request: request.is_navigation_request() or problems.append(request))
    yield page
    page.close()
    assert problems == []


def dumped(folder, source, file="model.py"):
    (folder / file).write_text(source, encoding="utf-8")
    command = [sys.executable, "-m", "edgewise", "dump", f"{file}:pick", "--format", "html"]
    arguments = ["--arg", "f32[8,4]", "--arg", "f32[4,10]"]
    with (folder / "page.html").open("wb") as output:
        subprocess.run(command + arguments, cwd=folder, stdout=output, check=True)
    return (folder / "page.html").as_uri()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return dumped(tmp_path_factory.mktemp("model"), MODEL)


def lit(page, pane):
    return "\n".join(page.locator(f"#{pane} .lit").all_text_contents())


def test_pointing_at_a_line_lights_what_it_became(page, model):
    page.goto(model)
    page.locator("#source").get_by_text("gated = ").hover()
    assert "relu %0" in lit(page, "traced") and "argmax" not in lit(page, "traced")
    assert lit(page, "canonical").strip() == "%1 = relu6 %0 : f32[8,10]"
    assert "merge_clips" in lit(page, "rewrites")
    assert "relu6" in lit(page, "graph")
    assert "stablehlo.maximum" in lit(page, "stablehlo") and "dot" not in lit(page, "stablehlo")
    assert lit(page, "hlo")
    colours = page.locator("#source [data-at]").evaluate_all(
        "lines => lines.map(line => getComputedStyle(line).backgroundColor)"
    )
    assert colours[0] == colours[2] != colours[1]
    if path := os.environ.get("SCREENSHOT"):
        page.screenshot(path=path)


def test_it_works_backwards_and_a_click_holds(page, model):
    page.goto(model)
    page.locator("#stablehlo").get_by_text("stablehlo.reduce").click()
    page.locator("#source").get_by_text("scores = x").hover()
    assert "np.argmax" in lit(page, "source")
    page.locator("h1").click()
    page.locator("#graph g", has_text="dot").hover()
    assert "scores = x @ w" in lit(page, "source")


def test_names_and_source_stay_text(page, tmp_path):
    file = "<b>'é\" &amp; \\.py"
    page.goto(dumped(tmp_path, MODEL.replace("x @ w", f"x @ w  # {MARKUP}"), file))
    page.locator("#source").get_by_text("scores = x").hover()
    assert MARKUP in lit(page, "source")
    assert file in page.locator("#source").text_content()
    assert "dot_general" in lit(page, "stablehlo") and lit(page, "hlo")
    assert page.locator("img, b").count() == 0
    assert page.title() == "pick, for portable"


def test_two_programs_in_one_notebook_keep_to_themselves(page):
    def largest(x):
        return np.argmax(x)

    page.set_content(2 * ew.trace(largest, ew.Spec(("n",), "float32"))._repr_html_())
    first, second = (frame.content_frame for frame in page.locator("iframe").all())
    first.locator("#source").get_by_text("return np.argmax(x)").hover()
    first.locator("#traced .lit").wait_for()
    assert "argmax %x" in lit(first, "traced")
    assert lit(second, "traced") == ""
