"""Every docstring example in the package runs, in the namespace that book/api.md describes."""

import doctest
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import mfop

ROOT = Path(__file__).parents[1]
EXAMPLE_NAMESPACE = {"mfop": mfop, "np": np, "pd": pd, "torch": torch}


def list_doctests():
    doctests = []
    for path in sorted(ROOT.glob("mfop/**/*.py")):
        if ">>> " in path.read_text("utf-8"):
            module_name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            module = import_module(module_name.removesuffix(".__init__"))
            doctests += doctest.DocTestFinder().find(module, globs=EXAMPLE_NAMESPACE)
    return [test for test in doctests if test.examples]


@pytest.mark.parametrize("test", list_doctests(), ids=lambda test: test.name)
def test_example_prints_what_its_docstring_shows(test, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Some examples write files.
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    result = runner.run(test, out=report.append)
    assert result.failed == 0, "".join(report)
