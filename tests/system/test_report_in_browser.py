"""The report in headless Chromium, with the network switched off."""

import os
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from logs import LIVELY_CHANNELS
from selenium import webdriver

import pmta_spark
from pmta_spark.simulation.campaign import Channel

HOSTILE = [
    "<script>window.hacked=1</script>",
    "<img src=x onerror='window.hacked=1'>",
    '"></bdi></td><b>x',
    "{{ 7*7 }} &amp; 検索",
    "=1+1 " + "long" * 40,
]
LAPTOP, PHONE = (1280, 800), (375, 740)


@pytest.fixture(scope="module")
def report(spark, tmp_path_factory):
    """2,498 channels, of which the largest have hostile names."""
    large = [replace(c, name=name) for c, name in zip(LIVELY_CHANNELS, HOSTILE, strict=False)]
    small = [Channel(f"small {n}", 0.0002, 0.01, 0.7, 48) for n in range(2_498 - len(large))]
    tables = pmta_spark.simulate(
        spark, users=15_000, channels=[*large, *small], organic_per_day=0.002
    )
    costs = [(c.name, c.share * c.cost_per_touch * 130_000) for c in (*large, *small)]
    spend = spark.createDataFrame(pd.DataFrame(costs, columns=["channel", "spend"]))
    logs = (table.localCheckpoint() for table in tables)
    output = tmp_path_factory.mktemp("report")
    results = pmta_spark.run(spark, *logs, spend=spend, output=output, stages=["report"])
    return results.location("report.html").uri


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["headless", "disable-gpu", "disable-background-networking", "disable-component-update"]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND", *["no-sandbox"] * (os.geteuid() == 0)]
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.set_network_conditions(offline=True, latency=0, throughput=0)
        yield driver


def open_page(browser, report, size):
    screen = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": size == PHONE}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(report)


def boxes(browser, selector):
    found = "[...document.querySelectorAll(arguments[0])]"
    return browser.execute_script(f"return {found}.map(e => e.getBoundingClientRect())", selector)


@pytest.mark.parametrize("size", [LAPTOP, PHONE])
def test_charts_are_drawn_with_no_errors_and_no_sideways_scrolling(browser, report, size):
    open_page(browser, report, size)
    lines = boxes(browser, "#decay polyline, #delays polyline")
    assert len(lines) >= 10
    assert all(line["width"] > 200 and line["height"] > 50 for line in lines)
    assert max(bar["width"] for bar in boxes(browser, "#credit .fill")) > 60
    assert len(boxes(browser, "#credit .whisker")) == 16
    assert browser.execute_script("return document.documentElement.scrollWidth") <= size[0]
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []


def test_the_first_screen_has_the_answer(browser, report):
    open_page(browser, report, LAPTOP)
    assert max(box["bottom"] for box in boxes(browser, ".tiles, #move, #credit")) < LAPTOP[1]
    assert "observational" in browser.find_element("css selector", ".note").text
    assert "All 2,498 channels" in browser.find_element("css selector", "summary").text


def test_hostile_names_stay_text(browser, report):
    open_page(browser, report, LAPTOP)
    names = browser.find_elements("css selector", "#credit .name")
    assert {name.get_property("textContent") for name in names} >= set(HOSTILE)
    assert boxes(browser, "script, img, .name *, #paths td *") == []
    assert browser.execute_script("return window.hacked") is None
