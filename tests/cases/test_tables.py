"""Tables as spreadsheets save them."""

import numpy as np
import pytest
from support import ORIGIN_MM, save_nifti

from pathlung import PathlungError
from pathlung.cases.case import file_names
from pathlung.cases.manifest import read_manifest
from pathlung.io.tables import read_table, table_bytes
from pathlung.training.sources import read_rois

CLEAN = "image,x,y,z,label\nscans/ä.nii,3,4,5,pathological\nscans/ä.nii,6,7,8,normal\n"
FORMS = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("/", "\\").encode("cp1252"),
    "semicolons": CLEAN.replace(",", ";").replace(";3;", ";3,0;").encode(),
    "title": ("ROIs, by image\n\nsep=,\n" + CLEAN).encode(),
    "case and spaces": CLEAN.replace(",", " , ")
    .replace("image", "Image")
    .replace("normal", "Normal")
    .encode(),
    "blank rows": CLEAN.replace("\n", ",\n,,,,\n\n").encode(),
    "paper's labels": CLEAN.replace("pathological", "Tp").replace("normal", "TN").encode(),
    "numeric labels": CLEAN.replace("pathological", "1").replace("normal", "0.0").encode(),
    "millimetres": (
        f"Image;X (mm);y_mm;Z mm;label\nscans/ä.nii;{ORIGIN_MM[0] + 3};-122;35,4;1\n"
        "scans/ä.nii;-174;-116,2;44;0\n"
    ).encode(),
}


@pytest.fixture
def table(tmp_path):
    save_nifti(tmp_path / "scans/ä.nii", np.zeros((9, 10, 11), np.int16), (3, 2, 1))
    return tmp_path / "rois.csv"


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_one(table, form):
    table.write_bytes(FORMS[form])
    (rois,) = read_rois(read_table(table))
    assert rois.case.image == table.parent / "scans/ä.nii"
    assert rois.points.indices.tolist() == [[3, 4, 5], [6, 7, 8]]
    assert rois.points.lung.tolist() == [True, False]


def test_every_bad_row_is_reported_at_once_by_line(table):
    bad = [
        "none.nii,1,1,1,1",
        "scans/ä.nii,11,1,1,1",
        "scans/ä.nii,x,1,1,1",
        "scans/ä.nii,1,1,1,ill",
        "scans/ä.nii,1,5,1,1,1",
        "scans/ä.nii,1",
    ]
    table.write_text("Title\n" + CLEAN + "\n" + "\n".join(bad), "utf-8")
    with pytest.raises(PathlungError) as caught:
        read_rois(read_table(table))
    lines = str(caught.value).splitlines()[1:]
    causes = [
        "does not exist",
        "outside the image",
        "not a number",
        "label is 'ill'",
        "6 cells",
        "y is empty",
    ]
    for number, (line, cause) in enumerate(zip(lines, causes, strict=True), 6):
        assert f"line {number}:" in line and cause in line


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no header"),
        (b"image,x,y,z,label\n", "no rows"),
        (b"PK\3\4\0\0\xff", "save it as CSV"),
        (b"image,x,y,label\na,1,1,1", "needs the column z"),
        (b"image,x,X\na,1,1", "twice"),
    ],
)
def test_an_unusable_table_names_its_cause(table, content, cause):
    table.write_bytes(content)
    with pytest.raises(PathlungError, match=cause):
        read_rois(read_table(table))


def test_a_case_may_not_appear_twice(table):
    table.write_text(
        "Case,Data set,Image,Observer 1\n" + "a,x,scans/ä.nii,scans/ä.nii\n" * 2, "utf-8"
    )
    with pytest.raises(PathlungError, match="line 3: case 'a' is also on line 2"):
        read_manifest(read_table(table), masks="needed")


def test_formulas_stay_text_and_read_back(table):
    table.write_bytes(table_bytes(["image", "x"], [{"image": "=1+1", "x": -2.5}]))
    assert table.read_text() == "image,x\n'=1+1,-2.5\n"
    assert read_table(table).rows[0].text("image") == "=1+1"


def test_file_names_never_collide_or_escape():
    names = ["../a", "__a", "A", "a", "/etc/x", "..", "nul", "肺 1", "a" * 400]
    found = file_names(names)
    assert found == ["__a_2", "__a", "A", "a_2", "_etc_x", "_", "_nul", "肺 1", "a" * 200]


def test_a_thousands_separator_is_not_taken_for_a_decimal_point(table):
    save_nifti(table.with_name("long.nii"), np.zeros((1500, 2, 2), np.int16), (1, 1, 1))
    table.write_text("image;x;y;z;label\nlong.nii;1;1;1.234;1\nlong.nii;1,000;1;5;0\n")
    with pytest.raises(PathlungError, match=r"csv: line 2: z '1.234' may mean thousands"):
        read_rois(read_table(table))


@pytest.mark.parametrize("name", ["β1", "é", "Ã", "肺", "Müller ß"])
def test_valid_utf8_is_read_as_utf8(table, name):
    table.write_bytes(f"case,image\n{name},a\nb,b\n".encode())
    assert read_table(table).rows[0].text("case") == name


@pytest.mark.parametrize(
    "column",
    ["predictions", "Predicted", "pred", "observer", "obs2", "lesions", "efusion", "serie"],
)
def test_a_near_miss_of_a_column_is_not_passed_over(table, column):
    table.write_text(f"image,observer1,{column}\n" + ",".join(["scans/ä.nii"] * 3), "utf-8")
    with pytest.raises(PathlungError, match=f"column '{column}' would not be read"):
        read_manifest(read_table(table), masks="needed")


def test_other_columns_are_kept_and_predictions_are_named(table):
    columns = "image,observer1,prediction1,Prediction lung-mask,Lesion size,phase\n"
    table.write_text(columns + "scans/ä.nii," * 4 + "3,b", "utf-8")
    (case,) = read_manifest(read_table(table), masks="needed")
    assert list(case.predictions) == ["1", "lung-mask"] and case.extra["Lesion size"] == "3"
