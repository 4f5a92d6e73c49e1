"""Reading tables in the forms that spreadsheets and instruments save, and writing them."""

import re
import zipfile
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mfop.data.files import check_free_resources
from mfop.data.io.results import write_csv
from mfop.data.io.sheets import read_columns, read_sheet, split_names

NAMES, EXPECTED = ["T (°C)", "p"], [[1234.5, -2], [0.25, 3e-3]]
TEXTS = {
    "clean": "T (°C),p\n1234.5,-2\n0.25,3e-3\n",
    "semicolons": "T (°C);p\n1234,5;-2\n0,25;3E-03\n",
    "thousands": "T (°C);p\n1.234,5;-2\n0,25;0,003\n",
    "quoted thousands": 'T (°C),p\n"1,234.5",-2\n.25,0.003\n',
    "quoted decimal commas": 'T (°C),p\n"1234,5",-2\n"0,25","0,003"\n',
    "title": "Rig 3, May; p\n\n,,\nT (°C),p,\n1234.5,-2,\n,,\n\n0.25,3e-3,\n",
    "case, order and spaces": "P , note,  t  (°c)\r\n−2,'a; b', 1234.5\r\n 3d-3 ,,0.25",
    "tabs": "T (°C)\tp\n1 234.5\t-2\n0.25\t0.003\n",
    "savetxt": '# "T (°C)"  p\n1234.5  -2\n# a comment\n0.25  0.003\n',
    "names with spaces": "time (s)  T (°C)  p  rho\n0.1  1234.5  -2  1\n0.2  0.25  3e-3  1\n",
    "optional note": "T (°C),p,note\n1234.5,-2\n0.25,3e-3,ok\n",
    "unused last column": "T (°C)\tp\tComment\n1234.5\t-2\n0.25\t3e-3\n",
    "numbered labels": "run,T (°C),p\n# 1,1234.5,-2\n# a comment, with a comma\n# 2,0.25,3e-3\n",
    "aligned numbered labels": 'run "T (°C)" p\n# 1 1234.5 -2\n# 2 0.25 3e-3\n',
    "row commented out": "T (°C),p\n1234.5,-2\n# 9.5,9\n0.25,3e-3\n",
    "units": "T (°C),p\n(K),1/s\n\n1234.5,-2\n0.25,3e-3\n",
    "units and sensors": "run,T (°C),p\nUnit,K,-\n,probe A,probe B\nA,1234.5,-2\nB,0.25,3e-3\n",
    "dimensionless units": "run,T (°C),p\n,-,-\nA,1234.5,-2\nB,0.25,3e-3\n",
    "percent comments": "% Model,a.mph\n% T (°C),p\n1234.5,-2\n% a comment\n0.25,3e-3\n",
    "aligned percent header": "% T (°C)    p\n1234.5    -2\n0.25    3e-3\n",
    "names that differ in case": "P,T (°C),p\n7,1234.5,-2\n8,0.25,3e-3\n",
    "two titled files joined": "Day,1\nT (°C),p\n1234.5,-2\nDay,2\nT (°C),p\n0.25,3e-3\n",
    "two files joined": "T (°C),p\n1234.5,-2\nT (°C),p\n0.25,3e-3\n",
}


@pytest.mark.parametrize("form", TEXTS)
def test_a_saved_table_gives_the_expected_numbers(form, tmp_path):
    (tmp_path / "t.csv").write_bytes(TEXTS[form].encode())
    assert read_columns(tmp_path / "t.csv", NAMES).tolist() == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_encoding_does_not_change_the_result(encoding, tmp_path):
    for name in "€", "µ", "Größe", "m³/s", "“q”":
        text = TEXTS["semicolons"].replace("p", name)
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        assert read_columns(tmp_path / "t.csv", [NAMES[0], name]).tolist() == EXPECTED


def test_a_name_with_a_space_does_not_shift_the_other_columns(tmp_path):
    (tmp_path / "t.txt").write_text("time (s)  p  T  rho\n0.1  1.5  300  1.2\n0.2  1.6  310  1.3\n")
    assert read_columns(tmp_path / "t.txt", ["p", "T"]).tolist() == [[1.5, 300], [1.6, 310]]


@pytest.mark.parametrize("saved_result", [b"<v/>", b"<v>0</v>", b"<v>6</v>"])
def test_a_formula_is_read_only_if_its_result_was_saved(saved_result, tmp_path):
    workbook = openpyxl.Workbook()
    for row in ["a", "b", "unused"], [1, 2, "=A2"], [3, "=2*A3"]:
        workbook.active.append(row)
    workbook.save(tmp_path / "source.xlsx")
    path = tmp_path / "t.xlsx"
    with ZipFile(tmp_path / "source.xlsx") as source, ZipFile(path, "w") as target:
        for name in source.namelist():
            content = re.sub(rb"(?<=A3</f>)<v ?(/|></v)>", saved_result, source.read(name))
            target.writestr(name, content)
    if saved_result == b"<v>6</v>":
        assert read_columns(path, ["a", "b"]).tolist() == [[1, 2], [3, 6]]
    else:
        with pytest.raises(ValueError, match="cell B3 .* formula with no saved result"):
            read_columns(path, ["a", "b"])


def test_a_row_of_uncomputed_formulas_is_not_a_blank_row(tmp_path):
    pd.DataFrame({"a": [1, "=A2+1"], "b": [2, "=B2+1"]}).to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(ValueError, match="cell A3"):
        read_columns(tmp_path / "t.xlsx", ["a", "b"])


def test_file_paths_are_relative_to_the_sheet_and_unique(tmp_path):
    pd.DataFrame({"file": ["runs\\1.vtu", "runs/1.vtu"]}).to_excel(tmp_path / "t.xlsx")
    sheet = read_sheet(tmp_path / "t.xlsx#Sheet1", ["file"])
    assert sheet.read_file_paths(allow_duplicates=True) == [tmp_path / "runs" / "1.vtu"] * 2
    with pytest.raises(ValueError, match="1.vtu twice"):
        sheet.read_file_paths()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n\n3,\n", "under 'b' in line 4"),
        ("a,b\n1,inf\n", "finite number.*got 'inf'"),
        ("a,b\n1,1e999\n", "finite number"),
        ("a,b\n1,#DIV/0!\n", "finite number"),
        ("a,b\n1,2\ns,bar\n1,2\n", "line 3.*got 's'"),
        ("a,b\n1 s,2 bar\n1,2\n", "line 2.*got '1 s'"),
        ("a,b\n#REF!,#REF!\n1,2\n", "line 2.*got '#REF!'"),
        ("a,b\nabout 1,about 2\n1,2\n", "line 2.*got 'about 1'"),
        ("run,a,b\nA,failed,failed\nB,1,2\n", "line 2.*got 'failed'"),
        ("a,b\nn/a,n/a\n1,2\n", "line 2.*got 'n/a'"),
        ("a\tb\n950\t3\n1.200\t4\n", "clear decimal mark.*line 3.*'1.200'"),
        ("a;b\n1,234;2\n", "clear decimal mark.*'1,234'"),
        ("a;b\n1.234;2\n", "clear decimal mark.*'1.234'"),
        ("a;b\n1,5;2.5\n", "one decimal mark"),
        ("a,b\n1,2,5\n", "line 2 .* more cells"),
        ("a  b  c  d\n10  1.5  0.2  300\n20       0.3  310\n", "line 3 .* 3 cells"),
        ("a,b,c,d\n10,1.5,0.2,300\n20,0.3,310\n", "line 3 .* 3 cells"),
        ("a,b,c,\n10,1.5,300,\n20,310,\n", "line 3 .* 3 cells"),
        ("a;b;c;note\n1;2;3;ok\n4;6;ok\n", "line 3 .* 3 cells"),
        ("time (s) a b c\n0.1 1.5 300 1.2\n", "line 2 .* 4 cells"),
        ("time, s,a,b,c\n0.1,1.5,300,1.2\n", "line 2 .* 4 cells"),
        ("run,a,b\nx,1,2\n# y,3,4\n", "line 3 .* may be a comment"),
        ('a,b,note\n1,2,"two\nlines"\n3,,\n', "under 'b' in line 4"),
        ("a,b,b\n1,2,3\n", "2 columns named 'b'"),
        ("Title\na;c\n1;2\n", r"columns \['b'\].*\['a', 'c'\]"),
        ('a,b,note\n1,2,"open\n3,4,x\n', "damaged"),
        ("a,b\n", "got none"),
        ("", "there is none"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(text, message, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_columns(tmp_path / "t.csv", ["a", "b"])


@pytest.mark.parametrize(
    ("text", "decimal_mark", "expected"),
    [
        ("a\tb\n1.200\t3,5\n", "", 1200),
        ("a\tb\n1.200\t3.5\n", "", 1.2),
        ("a\tb\n1.200\t3\n", "", 1.2),
        ("a\tb\n1.200\t3\n", ",", 1200),
        ("a\tb\n1.200\t1,2\n1.450\tall\n", "", 1.2),
        ("a;b\n1,013;0,001\n", "", 1.013),
        ("a;b\n1.013;0.001\n", "", 1.013),
        ("a;b\n1,013;1,001\n", ",", 1.013),
        ("a;b\n5.000e-01;1\n", "", 0.5),
        ("a\n1,5\n", "", 1.5),
    ],
)
def test_three_decimals_are_resolved_by_other_columns(text, decimal_mark, expected, tmp_path):
    (tmp_path / "t.txt").write_text(text)
    assert read_columns(tmp_path / "t.txt", ["a"], decimal_mark)[0, 0] == expected


def test_one_column_does_not_match_two_names(tmp_path):
    (tmp_path / "t.csv").write_text("t,p\n0,1\n")
    with pytest.raises(ValueError, match="distinct columns"):
        read_columns(tmp_path / "t.csv", ["t", "T"])


def test_a_workbook_is_searched_for_the_sheet_with_the_columns(tmp_path):
    path = tmp_path / "t.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        typed = pd.DataFrame({"a": [1.234, "0,5"], "b": [1, 2]})
        typed.to_excel(book, sheet_name="Runs", startrow=3, startcol=2, index=False)
        pd.DataFrame({"a": [7]}).to_excel(book, sheet_name="Low")
    assert read_columns(path, ["a", "b"]).tolist() == [[1.234, 1], [0.5, 2]]
    assert read_columns(f"{path}#Low", ["a"]).tolist() == [[7]]
    with pytest.raises(ValueError, match=r"\['Runs', 'Low'\]"):
        read_columns(path, ["a"])
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(ValueError, match="damaged"):
        read_columns(path, ["a"])


def test_two_spellings_of_a_label_are_one_group(tmp_path):
    (tmp_path / "t.csv").write_text("batch,level\nA,1\n a ,1.0\nB,2\n")
    sheet = read_sheet(tmp_path / "t.csv", ["batch"])
    assert sheet.read_labels("batch").tolist() == ["a", "a", "b"]
    assert sheet.read_labels("level").tolist() == [1, 1, 2]
    assert split_names('a, "p, bar",c') == ["a", "p, bar", "c"]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5))
def test_a_written_table_round_trips_and_contains_no_formula(tmp_path_factory, numbers):
    path = tmp_path_factory.mktemp("written") / "t.csv"
    write_csv(pd.DataFrame({"=1+1": numbers, "note": "@SUM(A1)"}), path)
    assert read_columns(path, ["=1+1"])[:, 0].tolist() == numbers
    cells = np.array(pd.read_csv(path, header=None))
    assert (cells[0, 0], cells[1, 1]) == ("'=1+1", "'@SUM(A1)")


@pytest.mark.parametrize("kind", ["memory", "disk"])
def test_insufficient_resources_are_reported_with_the_required_size(kind, tmp_path):
    with pytest.raises(ValueError, match=f"needs about 9,000,000.00 GB of {kind}"):
        check_free_resources(
            "This",
            **{"memory_bytes": 0, f"{kind}_bytes": 9e15},
            output_directory=tmp_path / "new" / "deep",
        )


def test_an_opendocument_sheet_is_read(tmp_path):
    def format_row(*cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="float" office:value="{}"/>'
    rows = format_row(*map(text.format, "xy")) + format_row(*map(number.format, [1.5, -2]))
    table = f'<table:table table:name="Runs">{rows}</table:table>'
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:spreadsheet>{table}</office:spreadsheet>")
    assert read_columns(tmp_path / "t.ods", ["y", "x"]).tolist() == [[-2, 1.5]]
