import pandas as pd
import pytest

from mfop.data.io.results import write_csv
from mfop.reports.report import select_output_directory


def test_a_non_empty_output_directory_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(pd.DataFrame({"a": [1]}), select_output_directory("") / "t.csv")
    assert select_output_directory("").name == "results-2"
    for name in "results-1", "results-1/t.csv", "results-1/t.csv/more", ".":
        with pytest.raises(ValueError, match="nothing is overwritten"):
            select_output_directory(name)
