import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import read_csv, succeed

from pathlung.measures.names import MEASURES
from pathlung.notices import FLAGS

DOCS = Path(__file__).parent.parent / "docs"


def run_page(page, commands=False):
    names = {}
    for kind, block in re.findall(
        r"```(python|sh)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL
    ):
        if kind == "python":
            exec(block, names)
        for line in block.splitlines() if kind == "sh" and commands else ():
            succeed(*shlex.split(line, comments=True)[1:])
    return names


@pytest.mark.parametrize("page", ["python.md", "method.md"])
def test_the_python_in_the_docs_runs(page, ct, tmp_path, monkeypatch, capsys):
    (tmp_path / "demo").mkdir()
    shutil.copy(ct, tmp_path / "demo")
    monkeypatch.chdir(tmp_path)
    run_page(page)
    assert capsys.readouterr().out


def test_the_worked_study_runs(ct, clean, tmp_path, monkeypatch):
    (tmp_path / "scans").mkdir()
    for name in "abc":
        shutil.copy(ct, tmp_path / f"scans/{name}.nii.gz")
    monkeypatch.chdir(tmp_path)
    run_page("study.md", commands=True)
    rows = {row["case"]: row for row in read_csv(tmp_path / "disease_by_lobe.csv")}
    expected = clean.stats(lobes=True)["left_lower_lobe"]["pathology_share"]
    assert list(rows) == ["a", "b"] and float(rows["a"]["left_lower_lobe"]) == pytest.approx(
        expected
    )
    assert rows["b"]["left_lower_lobe"] != rows["a"]["left_lower_lobe"]


def test_every_flag_and_number_is_explained():
    text = "".join(page.read_text("utf-8") for page in DOCS.glob("*.md"))
    assert not [name for name in (*FLAGS, *MEASURES) if f"`{name}`" not in text]
