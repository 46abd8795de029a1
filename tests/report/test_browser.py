"""The report in headless Chromium, if that is on the PATH."""

import shutil

import numpy as np
import polars as pl
import pytest

import nearkin

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
MARKUP = "</script><img src=x onerror=alert(1)>" + "long" * 20


@pytest.mark.parametrize("target", ["label", "size"])
def test_on_a_phone_and_in_print(target, tmp_path):
    X = np.random.default_rng(0).normal(size=(150, 3))
    labels = np.where(X[:, 0] + X[:, 2] > 0, MARKUP, "plain")
    table = pl.DataFrame({MARKUP: X[:, 0], "size": X[:, 1], "label": labels})
    frames = nearkin.study(table, target, out=tmp_path, textbook=True).results.slider.frames
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page, surprises = browser.new_page(viewport={"width": 360, "height": 700}), []
        for event in ("dialog", "pageerror", "requestfailed"):
            page.on(event, lambda what: surprises.append(what))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert MARKUP in page.inner_text("main")

        def shown():
            pictures = page.locator("#slider img:visible")
            assert pictures.count() == 1
            return pictures.get_attribute("src"), page.locator(
                "#slider .matrix:visible"
            ).all_inner_texts()

        before = shown()
        page.locator("#k").fill(str(len(frames) - 1))
        assert f"k = {frames[-1].k}." in page.inner_text("#slider")
        assert shown()[0] != before[0]
        assert (shown()[1] != before[1]) == (target == "label")
        page.emulate_media(media="print")
        assert not page.locator("#k").is_visible()
        assert page.pdf().startswith(b"%PDF")
        assert not surprises


def test_twenty_classes_with_long_names_on_a_small_phone(tmp_path):
    X = np.random.default_rng(0).normal(size=(600, 2))
    labels = [f"comp.sys.ibm.pc.hardware.{n}" for n in X[:, 0].argsort().argsort() // 30]
    table = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "label": labels})
    frames = nearkin.study(table, out=tmp_path, textbook=True).results.slider.frames
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 320, "height": 700}, color_scheme="dark")
        page.goto((tmp_path / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        assert "The model is right" in page.inner_text("main")
        text_color = page.evaluate("getComputedStyle(document.body).color")
        assert int(text_color.removeprefix("rgb(").split(",")[0]) > 200

        slider, matrix = page.locator("#k"), page.locator("#slider .matrix:visible")
        slider.fill("0")
        assert slider.get_attribute("aria-valuetext") == f"k = {frames[0].k}"
        matrix.locator("tr").last.scroll_into_view_if_needed()
        playwright.expect(slider).to_be_in_viewport()
        matrix.evaluate("table => table.parentElement.scrollLeft = 9999")
        name = matrix.locator("tr").last.locator("th")
        assert name.bounding_box()["x"] >= 0
        assert name.evaluate("cell => cell.scrollWidth <= cell.clientWidth")


def test_an_audit_on_a_phone(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 20)) + 9 * (np.arange(60) % 2)[:, None]
    table = pl.DataFrame(X, [MARKUP, *"abcdefghijklmnopqrs"]).with_columns(
        label=np.array([MARKUP, "plain"] * 30), note=np.array([MARKUP, "fine", "ok"] * 20)
    )
    copy = table[0].with_columns(pl.col("a") + 0.01, label=pl.lit("plain"))
    nearkin.audit(pl.concat([table, copy]), "label", report=tmp_path / "audit.html")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page, surprises = browser.new_page(viewport={"width": 360, "height": 700}), []
        for event in ("dialog", "pageerror", "requestfailed"):
            page.on(event, lambda what: surprises.append(what))
        page.goto((tmp_path / "audit.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert f"plain, but its neighbours say {MARKUP}" in page.inner_text("main")
        marks = page.locator(".mistake").last.locator("mark").all_inner_texts()
        assert marks == [str(copy["a"].item())]
        assert not surprises and not page.locator("img").count()
