"""The rows of a table of experiments. Code identifies a row by its key, never by its label."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass

from mfop.data.names import validate_choice
from mfop.study.experiment import Experiment
from mfop.study.runs import Run, sweep


@dataclass(frozen=True)
class GridCell:
    """The headings under which a two-way table displays a row."""

    row_heading: str
    column_heading: str


@dataclass(frozen=True)
class Row:
    """One row of a table of experiments.

    Parameters
    ----------
    label : str
        The text to display.
    experiment : Experiment
        What to run.
    paper : float, optional
        The paper's figure for it.
    seeds : int, default 3
        How many seeds to record, from 0 up.
    key : str, optional
        Identifies the row within its table. The default is `label`.
    cell : GridCell, optional
        The row's position in a two-way table.

    Examples
    --------
    >>> from mfop.papers.flame.experiments import HoldOutExperiment
    >>> experiment = HoldOutExperiment("methane case II", "trend", steps=0)
    >>> mfop.study.Row("Trend alone", experiment, seeds=5).key
    'Trend alone'
    """

    label: str
    experiment: Experiment
    paper: float | None = None
    seeds: int = 3
    _: KW_ONLY
    key: str = ""
    cell: GridCell | None = None

    def __post_init__(self) -> None:
        if not self.key:
            object.__setattr__(self, "key", self.label)


def create_grid_row(
    row_heading: str,
    column_heading: str,
    experiment: Experiment,
    paper: float | None = None,
    seeds: int = 3,
    *,
    key: str,
) -> Row:
    """A row of a two-way table, labelled "row_heading | column_heading"."""
    label = f"{row_heading} | {column_heading}"
    return Row(label, experiment, paper, seeds, key=key, cell=GridCell(row_heading, column_heading))


def index_rows(rows: Iterable[Row]) -> dict[str, Row]:
    """Map each row's key to the row, in order. Keys must be unique."""
    rows_by_key: dict[str, Row] = {}
    for row in rows:
        if row.key in rows_by_key:
            raise ValueError(f"Two rows have the key {row.key!r}; give each row a unique `key`.")
        rows_by_key[row.key] = row
    return rows_by_key


def get_row(rows: Iterable[Row], key: str) -> Row:
    """The row that has `key`."""
    rows_by_key = index_rows(rows)
    validate_choice("row key", key, rows_by_key)
    return rows_by_key[key]


def select_rows(rows: Iterable[Row], *keys: str) -> list[Row]:
    """The rows that have `keys`, in the order of `keys`."""
    rows = list(rows)
    return [get_row(rows, key) for key in keys]


def run_rows(rows: Iterable[Row], seed: int = 0) -> dict[str, Run]:
    """Run one seed of each row, and return the runs by row key."""
    rows_by_key = index_rows(rows)
    runs = sweep([row.experiment for row in rows_by_key.values()], [seed])
    return dict(zip(rows_by_key, runs, strict=True))
