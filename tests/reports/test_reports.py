"""The reports in a real browser, opened from disk."""

import os

import pytest
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait
from support import dice, program, save_nifti, succeed, write_csv

import pathlung
from pathlung.notices import FLAGS
from pathlung.reports.batch import batch_report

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
    assert [source[:5] for source in sources] == ["file:"] * pictures
    assert not [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]


def assert_fits_a_phone_and_paper(browser):
    for width, media in ((400, "screen"), (700, "print")):
        browser.execute_cdp_cmd(
            "Emulation.setDeviceMetricsOverride",
            {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False},
        )
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})


def press(browser, keys):
    webdriver.ActionChains(browser).send_keys(keys).perform()


def drawn(browser):
    """The axial view, once it is there."""
    WebDriverWait(browser, 20, 0.02).until(lambda b: b.execute_script("return current !== null"))
    return browser.execute_script("return document.querySelector('canvas').toDataURL()")


@pytest.fixture(scope="module")
def study(ct, phantom, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    save_nifti(folder / "cut.nii", phantom.hu[58:], phantom.spacing_mm)
    manifest = write_csv(
        folder / "m.csv", ("case", "image"), (NAME, ct), ("cut", "cut.nii"), ("bad", "none")
    )
    return manifest, folder / "out", pathlung.batch(manifest, folder / "out", lobes=True)


def test_the_batch_report_ranks_sorts_filters_and_explains(browser, study):
    browser.get((study[1] / "report.html").as_uri())
    ranked = sorted(study[2][:2], key=lambda row: -row["doubt_ml"])
    assert cases(browser) == ["bad", *(row["case"] for row in ranked)]
    assert_offline_and_whole(browser, 2)
    assert "Method forest; model forest.npz" in browser.find_element("tag name", "p").text
    assert FLAGS["cut_off"][1] in browser.find_element("id", "legend").get_attribute("textContent")
    volume = browser.find_element("xpath", "//button[.='Volume, mL']")
    volume.click()
    assert cases(browser) == ["cut", NAME, "bad"]
    volume.click()
    assert cases(browser) == [NAME, "cut", "bad"]
    assert_fits_a_phone_and_paper(browser)
    Select(browser.find_element("id", "filter")).select_by_visible_text("Flag: cut_off")
    assert cases(browser) == ["cut"]


def test_cases_are_viewed_and_judged_by_keyboard_and_verdicts_reach_the_summary(
    browser, study, clean
):
    manifest, out, _ = study
    browser.get((out / "report.html").as_uri())
    browser.execute_cdp_cmd(
        "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(out)}
    )
    for _ in range(2):
        browser.find_element("xpath", "//button[.='Volume, mL']").click()
    browser.find_element("id", "start").send_keys(Keys.ENTER)
    seen = {drawn(browser)}
    right_ml = browser.execute_script(
        "const v = current.view; return v.overlays.filter(c => c % 3 === 1).length * "
        "v.spacing.reduce((a, b) => a * b) / 1000"
    )
    assert right_ml == pytest.approx(clean.stats()["right"]["volume_ml"], rel=0.02)
    browser.execute_script("moveTo(0, current.view.shape[0] * 0.55); drawPlanes()")
    for key in (Keys.UP, "w", "o", "f", "l"):
        press(browser, key)
        seen.add(drawn(browser))
    assert len(seen) == 6
    press(browser, "a")
    assert browser.find_element("id", "name").text.startswith("cut (2 of 3)")
    press(browser, 'r=no, "bases"' + Keys.ENTER + "p" + Keys.ESCAPE)
    browser.refresh()
    assert browser.find_element("id", "progress").text.startswith("2 of 3")
    browser.find_element("id", "save").click()
    WebDriverWait(browser, 20).until(lambda _: (out / "verdicts.csv").exists())
    rows = pathlung.batch(manifest, out)
    assert [(row["verdict"], row["note"]) for row in rows] == [
        ("accept", ""),
        ("reject", '=no, "bases"'),
        (None, None),
    ]


def test_one_outlier_shows_among_5000_cases(browser, study, tmp_path):
    rows = [study[2][0] | {"case": str(n), "volume_ml": 4000 + n % 500} for n in range(5000)]
    rows[77]["volume_ml"] = 300
    (tmp_path / "report.html").write_bytes(batch_report(rows, [{}] * len(rows)))
    browser.get((tmp_path / "report.html").as_uri())
    assert len(browser.find_elements("css selector", "#cases tbody tr")) == 100
    (point,) = browser.find_elements("css selector", "#charts circle")
    point.click()
    assert browser.find_element("id", "name").text.startswith("77 (")


def test_the_evaluation_report_keeps_observers_and_data_sets_apart(browser, ct, phantom, tmp_path):
    save_nifti(tmp_path / "whole.nii", phantom.labels, phantom.spacing_mm)
    save_nifti(tmp_path / "air.nii", phantom.labels * ~phantom.lesion, phantom.spacing_mm)
    long = "北京 a data set with a long name, part "
    rows = (
        ("good", long + "1", ct, "whole.nii", "whole.nii", "whole.nii"),
        (NAME, long + "2", ct, "whole.nii", "air.nii", "whole.nii"),
    )
    manifest = write_csv(
        tmp_path / "m.csv",
        ("case", "dataset", "image", "observer1", "observer2", "prediction"),
        *rows,
    )
    succeed("evaluate", manifest, tmp_path / "out")
    browser.get((tmp_path / "out/report.html").as_uri())

    def captions(section):
        return [
            each.text for each in browser.find_elements("css selector", f"#{section} figcaption")
        ]

    assert "Total observer2 2 0.9" in browser.find_element("id", "summary").text
    assert captions("boxes") == [f"{long}{n}, observer{k}" for n in (1, 2) for k in (1, 2)]
    assert [text.split()[0] for text in captions("volumes")] == ["observer1", "observer2"]
    assert captions("worst")[0].startswith(NAME) and captions("worst")[0].endswith("observer2")
    agreement = dice(phantom.labels > 0, phantom.labels * ~phantom.lesion > 0)
    assert browser.find_element("id", "cases").text.count(f"{agreement:.4f}") == 3
    assert_offline_and_whole(browser, 2)
    assert_fits_a_phone_and_paper(browser)


def test_slices_that_nobody_drew_are_not_shown_as_errors(ct, phantom, tmp_path):
    partly = phantom.labels.copy()
    partly[45:] = 255
    for name, labels in (("partly", partly), ("whole", phantom.labels), ("lower", partly % 255)):
        save_nifti(tmp_path / f"{name}.nii", labels, phantom.spacing_mm)
    rows = [(name, ct, "partly.nii", f"{name}.nii") for name in ("whole", "lower")]
    pathlung.evaluate(
        write_csv(tmp_path / "m.csv", ("case", "image", "observer1", "prediction"), *rows),
        tmp_path / "out",
    )
    assert len({path.read_bytes() for path in tmp_path.glob("out/pictures/*")}) == 1
