"""Finding, downloading and reading the public data."""

import functools
import hashlib
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from mfop.papers.flame import public
from mfop.papers.flame.holdouts import PUBLIC, load_folds


def compute_checksum(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def served_directory(tmp_path, monkeypatch):
    """The directory of a local HTTP server that replaces the published URLs."""
    directory = tmp_path / "served"
    directory.mkdir()
    (directory / "a.csv").write_text("a\n1\n")
    checksum = compute_checksum(directory / "a.csv")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(public, "BASE_URLS", {"set": f"http://127.0.0.1:{server.server_port}/"})
        monkeypatch.setattr(public, "CHECKSUMS", {"set": {"a.csv": checksum}})
        yield directory
        server.shutdown()


def test_files_are_downloaded_only_on_request(served_directory, tmp_path, monkeypatch):
    monkeypatch.delenv("MFOP_DATA", raising=False)
    assert public.find_data_directory() is None
    with pytest.raises(ValueError, match="lacks set/a.csv"):
        public.find_data_directory(tmp_path / "data")
    monkeypatch.setenv("MFOP_DATA", str(public.download_data(tmp_path / "data")))
    assert (public.find_data_directory() / "set/a.csv").read_text() == "a\n1\n"


def test_a_download_with_another_checksum_is_rejected(served_directory, tmp_path):
    (served_directory / "a.csv").write_text("a\n2\n")
    with pytest.raises(ValueError, match="SHA256"):
        public.download_data(tmp_path / "data")
    assert not (tmp_path / "data/set/a.csv").exists()


def test_hydrogen_simulations_are_sorted_and_validated(tmp_path):
    path = tmp_path / "cases.json"
    path.write_text('{"cases": {"T_p-10": [{"ur": 1, "sr": 3}], "T_p-2": [{"sr": 4, "ur": 5}]}}')
    assert np.hstack(public.read_hydrogen_simulations(path)).tolist() == [[5, 2, 4], [1, 10, 3]]
    path.write_text('{"cases": {"T_p-10": [{"ur": 1, "sr": null}]}}')
    with pytest.raises(ValueError, match="download it again"):
        public.read_hydrogen_simulations(path)


def test_the_public_files_read_as_published():
    root = public.find_data_directory()
    if root is None:
        pytest.skip("MFOP_DATA is not set")
    for dataset, checksums in public.CHECKSUMS.items():
        for filename, checksum in checksums.items():
            assert compute_checksum(root / dataset / filename) == checksum
    assert [len(load_folds(key)) for key in PUBLIC] == [14, 1, 4, 4]

    (fold,) = load_folds("measured alloys")
    assert len(fold.compute_low_fidelity().x) == 97
    assert fold.is_held_out.sum() == 12
    # Contact mechanics: dP/dh over E* sqrt(A) is nearly constant, which checks the depth scaling.
    ratios = fold.x[:, 1] / fold.y[:, 0]
    simulated = ratios[~fold.is_held_out]
    measured = ratios[fold.is_held_out]
    assert simulated.min() < measured.min() < measured.max() < simulated.max()
