"""A row that holds a statistic of the rows above is refused, and ordinary rows are read."""

import itertools

import numpy as np
import pandas as pd
import pytest

from mfop.data.io.sheets import read_columns

LABELS = {
    "numbers": ["1", "2", "3", "4", "5", "6"],
    "letters": list("ABCDEF"),
    "files": [f"{name}.vtu" for name in ("low", "high", "wide", "thin", "hot", "cold")],
    "names": ["steel", "copper", "brass", "iron", "tin", "zinc"],
    "groups": ["steel"] * 3 + ["copper"] * 3,
}
DATA = pd.DataFrame(np.random.default_rng(0).uniform(1, 9, (6, 2)).round(2), columns=["x", "y"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.csv"


@pytest.mark.parametrize("statistic", ["mean", "std", "max", "min", "sum", "median"])
@pytest.mark.parametrize("labels", LABELS)
def test_a_statistic_is_refused_under_any_label(labels, statistic, path):
    for label in "Mittelwert", "σ", "":
        table = DATA.set_axis(LABELS[labels])
        table.loc[label] = DATA.agg(statistic).round(2)
        table.to_csv(path, index_label="run", sep=";", decimal=",")
        with pytest.raises(ValueError, match="line 8 .* summary"):
            read_columns(path, ["x", "y"])


@pytest.mark.parametrize("labels", LABELS)
def test_the_first_of_several_summaries_is_named(labels, path):
    summaries = DATA.agg(["mean", "std", "max"])
    pd.concat([DATA.set_axis(LABELS[labels]), summaries]).to_csv(path, index_label="run")
    with pytest.raises(ValueError, match="line 8 .* mean"):
        read_columns(path, ["x", "y"])


@pytest.mark.parametrize(
    "text",
    [
        "run,x,y\nA,1,2\nB,3,6\nAvg,2,4\n",
        "run,x\nA,1\nB,3\nPeak,3\n",
        "run,x,y\n1,1,2\n2,3,6\nSubtotal,4,8\n3,5,5\n",
        "run,x,y\n1,1,2\n2,3,6\nTotal,4,4\n",
        "run,x,y,z\nA,1,2,\nB,3,6,5\nAvg,2,4,5\n",
        "x,y,note\n1,2,\n3,6,\n2,4,mean\n",
    ],
)
def test_a_summary_of_few_round_numbers_is_refused(text, path):
    path.write_text(text)
    with pytest.raises(ValueError, match="line 4 .* summary"):
        read_columns(path, ["x"])


def test_a_mean_without_a_label_is_refused(path):
    pd.concat([DATA, DATA.agg(["mean"])]).to_csv(path, index=False)
    with pytest.raises(ValueError, match="line 8 .* mean"):
        read_columns(path, ["x", "y"])


@pytest.mark.parametrize(
    "rows",
    [
        [[1, 2], [2, 4], [3, 6]],
        [[0.125, 0.375], [0.25, 0.75], [0.375, 1.125]],
        [*itertools.product([100, 301], [0.125, 7.5]), (200.5, 3.8125)],
        [[1, 5], [2, 9], [3, 9]],
        [[1.25, 5.75], [2.25, 9.75], [2.25, 9.75]],
        [[1, 1], [1, 1], [1, 1]],
    ],
    ids=["evenly spaced", "fractions", "centre point", "saturated", "repeated run", "constant"],
)
@pytest.mark.parametrize("labels", [None, "numbers", "letters", "files"])
def test_ordinary_rows_that_equal_a_statistic_are_read(rows, labels, path):
    table = pd.DataFrame(rows, columns=["x", "y"])
    if labels is not None:
        table.insert(0, "run", LABELS[labels][: len(rows)])
    table.to_csv(path, index=False)
    np.testing.assert_array_equal(read_columns(path, ["x", "y"]), rows)


def test_a_named_row_with_the_maximum_of_one_column_is_read(path):
    path.write_text("metal,x,y\nsteel,1,5\ncopper,2,9\nbrass,3,9\n")
    assert read_columns(path, ["y"]).tolist() == [[5], [9], [9]]


def test_empty_cells_are_left_out_of_a_statistic(path):
    path.write_text("run,x,y\nA,1,2\nB,3,\nC,8,6\nMean,4,4\n")
    with pytest.raises(ValueError, match="line 5 .* mean"):
        read_columns(path, ["x"])


@pytest.mark.parametrize(
    "text",
    [
        "run,x,y\nA,1,2.0\nB,2,3.1\nB repeat,2,3.1\nC,3,4.4\nD,4,5.2\n",
        "run,x\ncase1,100\ncase2,200\ndesign,300\ncase3,400\ncase4,500\n",
        "run,x\na.csv,1\nb.csv,2\nc.txt,3\nd.csv,4\n",
    ],
)
def test_an_odd_label_among_data_rows_is_read(text, path):
    path.write_text(text)
    assert read_columns(path, ["x"])[:, 0].tolist() == pd.read_csv(path).x.tolist()
