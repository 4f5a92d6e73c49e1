"""Rows are identified by key, independently of their labels."""

from dataclasses import dataclass, replace

import pytest

from mfop.study import Outcome, Row, run_rows
from mfop.study.rows import GridCell, create_grid_row, get_row, select_rows


@dataclass(frozen=True)
class Square:
    side: int

    def run(self, seed):
        return Outcome({"area": self.side**2})


ROWS = [Row("Same label", Square(2), key="small"), Row("Same label", Square(3), key="large")]


def test_key_defaults_to_the_label_and_survives_relabelling():
    row = Row("Side 2", Square(2), 4.0, 5)
    assert (row.key, row.paper, row.seeds) == ("Side 2", 4.0, 5)
    assert replace(row, label="Reworded").key == "Side 2"


def test_select_rows_follows_the_order_of_the_keys():
    assert select_rows(iter(ROWS), "large", "small") == ROWS[::-1]


def test_unknown_key_raises_and_suggests_the_nearest():
    with pytest.raises(ValueError, match="Unknown row key 'larg'.*Did you mean 'large'"):
        get_row(ROWS, "larg")


def test_run_rows_returns_runs_by_key():
    run_rows(ROWS[:1])  # one pending run at a time starts no worker process
    areas = {key: run.scores["area"] for key, run in run_rows(ROWS).items()}
    assert areas == {"small": 4, "large": 9}


def test_run_rows_rejects_a_duplicate_key():
    with pytest.raises(ValueError, match="Two rows have the key 'small'"):
        run_rows([*ROWS, Row("Other label", Square(4), key="small")])


def test_grid_row_keeps_headings_that_contain_the_separator():
    row = create_grid_row("|x| | y", "z", Square(2), key="cell")
    assert row.label == "|x| | y | z"
    assert row.cell == GridCell("|x| | y", "z")
