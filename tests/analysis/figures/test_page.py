"""The HTML page, in a real browser."""

import csv
import os
import re
import shutil

import pytest

from loghandlers.cli.main import main

pytest.importorskip("plotly")
webdriver = pytest.importorskip("selenium.webdriver")
Wait = pytest.importorskip("selenium.webdriver.support.wait").WebDriverWait
pytestmark = pytest.mark.slow

METRIC = "<b>loss</b> &amp; $x$"
NAMES = ["plain", "</script><img src=x onerror=alert(1)>", '<a href="x.html">%{y}</a>']
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --window-size=1200,800 --disable-dev-shm-usage"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in (
        *FLAGS.split(),
        f"--user-data-dir={tmp_path_factory.mktemp('profile')}",
        *["--no-sandbox"] * is_root,
    ):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = [[name, step, level + 1, step] for level, name in enumerate(NAMES) for step in range(101)]
    rows[-1][2] = 2e35
    with open(folder / "m.csv", "w", newline="") as file:
        csv.writer(file).writerows([["trial", "step", METRIC, "acc"], *rows])
    assert main(["plot", str(folder / "m.csv"), "--by", "trial", "-o", str(folder / "report.html")]) == 0
    return folder / "report.html"


@pytest.fixture
def page(browser, report):
    browser.get(report.as_uri())
    until(browser, lambda: len(texts(browser, ".legendtext")) == len(NAMES))
    yield browser
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def until(browser, condition):
    return Wait(browser, 60, 0.05).until(lambda _: condition())


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(element => element.textContent)"
    return browser.execute_script(script, selector)


def test_names_stay_text(page):
    assert sorted(texts(page, ".legendtext")) == sorted(f"trial={name}" for name in NAMES)
    assert texts(page, ".annotation-text") == [METRIC, "acc"]
    assert page.title == f"{METRIC}, acc"
    assert find(page, "img, #chart a[href], #chart a[*|href]") == []


def test_hovering_names_the_run_and_its_value(page):
    webdriver.ActionChains(page).move_to_element(find(page, ".nsewdrag")[0]).perform()
    [text] = until(page, lambda: texts(page, ".hovertext"))
    assert re.fullmatch(re.escape(f"trial={NAMES[1]}") + r"[45]\d: 2", text)


def test_dragging_zooms_every_panel_and_a_double_click_goes_back(page):
    def ranges():
        return page.execute_script("return ['xaxis', 'xaxis2', 'yaxis'].map(a => chart._fullLayout[a].range)")

    before, area = ranges(), find(page, ".nsewdrag")[0]
    assert 3 < before[2][1] < 4
    webdriver.ActionChains(page).click_and_hold(area).move_by_offset(60, 60).release().perform()
    until(page, lambda: ranges() != before)
    first, second, _ = ranges()
    assert 45 < first[0] < first[1] < 75
    assert first == second
    webdriver.ActionChains(page).pause(0.4).double_click(area).perform()
    until(page, lambda: ranges() == before)


def test_a_click_on_a_name_switches_its_run_off_in_every_panel(page):
    assert len(find(page, ".scatterlayer .js-line")) == 6
    webdriver.ActionChains(page).click(find(page, ".legendtoggle")[0]).perform()
    until(page, lambda: len(find(page, ".scatterlayer .js-line")) == 4)
