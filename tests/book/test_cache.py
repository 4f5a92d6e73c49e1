"""The cache of executed notebooks."""

import pytest

from mfop.book import cache


@pytest.mark.parametrize(
    "changed_file",
    ["chapter.py", "results/new.json", "mfop/code.py", "public/a.csv", "table.csv"],
)
def test_the_cache_key_changes_with_each_input(tmp_path, monkeypatch, changed_file):
    for directory_name in ("results", "mfop", "public"):
        (tmp_path / directory_name).mkdir()
    source = tmp_path / "chapter.py"
    source.write_text('# %% tags=["parameters"]\ntable = "table.csv"\n')
    for file_name in ("mfop/code.py", "public/a.csv", "table.csv"):
        (tmp_path / file_name).write_text("1\n")
    monkeypatch.setattr(cache, "PACKAGE_DIRECTORY", tmp_path / "mfop")
    monkeypatch.setattr(cache, "compute_source_digest", cache.compute_source_digest.__wrapped__)
    monkeypatch.setenv("MFOP_DATA", "public")

    def get_cache_paths(profile="smoke"):
        return cache.get_cached_notebooks([source], profile, tmp_path / "results")

    original_paths = get_cache_paths()
    assert get_cache_paths() == original_paths
    assert get_cache_paths("laptop") != original_paths
    with (tmp_path / changed_file).open("a") as file:
        file.write("2\n")
    assert get_cache_paths() != original_paths
