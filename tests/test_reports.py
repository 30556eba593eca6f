"""The reports in a real browser, opened from disk."""

import os

import pytest
from selenium import webdriver
from support import program, refuse, save_nifti, succeed, write_csv

NAME = "<img src=x onerror=alert(1)> #1"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium", "chromium-browser", "google-chrome")
    quiet = """headless disable-gpu disable-quic no-first-run disable-background-networking
    disable-component-update disable-sync"""
    for switch in [*quiet.split(), "window-size=1400,2000"]:
        options.add_argument(f"--{switch}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


def cases(browser):
    return [cell.text for cell in browser.find_elements("css selector", "#cases td:first-child")]


def assert_offline_and_whole(browser, pictures):
    browser.execute_script(
        "return Promise.all([...document.images].map(i => (i.loading = 'eager', i.decode())))"
    )
    sources = browser.execute_script(
        "return [...document.querySelectorAll('[src], link')].map(e => e.src)"
    )
    assert [source[:5] for source in sources] == ["data:"] + ["file:"] * pictures


def test_the_batch_report_puts_flagged_cases_first_and_sorts(browser, ct, phantom, tmp_path):
    save_nifti(tmp_path / "cut.nii", phantom.hu[45:], phantom.spacing_mm)
    manifest = write_csv(
        tmp_path / "m.csv", ("case", "image"), (NAME, ct), ("cut", "cut.nii"), ("bad", "none")
    )
    refuse("batch", manifest, tmp_path / "out")
    browser.get((tmp_path / "out/report.html").as_uri())
    assert cases(browser) == ["cut", "bad", NAME]
    assert_offline_and_whole(browser, 2)
    volume = browser.find_element("xpath", "//button[.='Volume, mL']")
    volume.click()
    assert cases(browser) == ["cut", NAME, "bad"]
    volume.click()
    assert cases(browser) == [NAME, "cut", "bad"]


def test_the_evaluation_report_has_table_iv_charts_and_the_worst_case_first(
    browser, ct, phantom, tmp_path
):
    save_nifti(tmp_path / "whole.nii", phantom.labels, phantom.spacing_mm)
    save_nifti(tmp_path / "air.nii", phantom.labels * ~phantom.lesion, phantom.spacing_mm)
    rows = (
        ("good", "$x_{$", ct, "whole.nii", "whole.nii"),
        (NAME, "$x_{$", ct, "whole.nii", "air.nii"),
    )
    manifest = write_csv(
        tmp_path / "m.csv", ("case", "dataset", "image", "observer1", "prediction"), *rows
    )
    succeed("evaluate", manifest, tmp_path / "out")
    browser.get((tmp_path / "out/report.html").as_uri())
    assert "Total observer1 2 0.9" in browser.find_element("id", "summary").text
    assert browser.find_element("tag name", "figcaption").text.startswith(NAME)
    assert_offline_and_whole(browser, 2)
