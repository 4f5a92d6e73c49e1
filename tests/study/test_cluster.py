"""`mfop record --scheduler`, on a real Dask scheduler and workers that share no directory."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

from mfop import study
from mfop.cli import main
from mfop.data.cache import PACKAGE_DIRECTORY
from mfop.papers.flow.experiments import build_tables
from mfop.study import Outcome, Record, Row

ROWS = [replace(row, seeds=3) for row in build_tables("smoke")["merge-sizes"][:2]]
TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Reciprocal:
    value: int

    def run(self, seed):
        return Outcome({"reciprocal": 1 / self.value})


@pytest.fixture
def cluster():
    """A scheduler with no workers."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=0, processes=False, protocol="tcp", **options) as local_cluster:
        yield local_cluster


@pytest.fixture
def worker_factory(cluster, tmp_path):
    """A function that starts a worker process with its own copy of mfop and its own cache."""
    workers = []

    def start_worker(name, appended_source=""):
        directory = tmp_path / name
        shutil.copytree(PACKAGE_DIRECTORY, directory / "mfop")
        with (directory / "mfop" / "training" / "loop.py").open("a") as file:
            file.write(appended_source)
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += "--host 127.0.0.1 --nthreads 1 --no-nanny --no-dashboard --name".split()
        environment = os.environ | {
            "XDG_CACHE_HOME": str(directory / "cache"),
            "OMP_NUM_THREADS": "1",
            "MFOP_COMMIT": name,
        }
        workers.append(subprocess.Popen([*command, name], cwd=directory, env=environment))
        return workers[-1]

    yield start_worker
    for worker in workers:
        worker.kill()
        worker.wait()


@pytest.fixture
def options(cluster, tmp_path):
    """The keyword arguments of `record` on the cluster."""
    return {"results": tmp_path / "results", "scheduler": cluster.scheduler_address}


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def find_unfinished_runs(cache_directory):
    """A run creates its lock file at its start, and its record at its end."""
    lock_paths = cache_directory.glob("mfop/runs-*/*/*.json.lock")
    return [path.stem for path in lock_paths if not path.with_suffix("").exists()]


def test_cluster_matches_a_local_run_and_survives_a_killed_worker(
    cluster, worker_factory, options, tmp_path
):
    killed_worker = worker_factory("killed")
    worker_factory("survivor")
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=TIMEOUT_SECONDS)
    killed_cache = tmp_path / "killed" / "cache"

    with ThreadPoolExecutor(1) as pool:
        sweep = pool.submit(study.record, ROWS, "smoke", **options)
        wait_until(lambda: find_unfinished_runs(killed_cache) or sweep.done())
        killed_worker.kill()
        killed_worker.wait()
        assert len(sweep.result(timeout=TIMEOUT_SECONDS)) == 6

    profile_directory = options["results"] / "smoke"
    (interrupted_name,) = find_unfinished_runs(killed_cache)
    assert Record.read(profile_directory / interrupted_name).environment["commit"] == "survivor"
    assert list((tmp_path / "survivor" / "cache").glob("mfop/flow/*/*.npy"))  # its own data
    for path in study.record(ROWS, "smoke", results=tmp_path / "local", jobs=1):
        local = Record.read(path)
        remote = Record.read(profile_directory / path.name)
        assert remote.checksum == remote.compute_checksum()
        assert remote.environment["jobs"] is None
        # The thread counts may differ.
        assert remote.scores == pytest.approx(local.scores, rel=1e-4)
        assert remote.curves[0]["loss"] == pytest.approx(local.curves[0]["loss"], rel=1e-4)
        assert str(tmp_path) not in json.dumps(vars(remote))


def test_worker_with_other_source_and_unpicklable_task_stop_the_sweep(worker_factory, options):
    absent_path = options["results"] / "absent"

    @dataclass(frozen=True)
    class Unpicklable:
        def __reduce__(self):
            return Path.read_text, (absent_path,)

    worker_factory("edited", "# another version\n")
    with pytest.raises(ValueError, match=r"source, got another in .*edited"):
        study.record(ROWS, "smoke", **options)
    with pytest.raises(ValueError, match="could not complete a run"):
        study.record([Row("unpicklable", Unpicklable())], "smoke", **options)
    assert not options["results"].exists()


def test_late_worker_runs_in_order_until_a_run_fails(cluster, options, capsys):
    rows = [Row(str(value), Reciprocal(value), seeds=1) for value in (3, 1, 2, 0)]
    with ThreadPoolExecutor(1) as pool:
        sweep = pool.submit(study.record, rows, "smoke", **options)
        wait_until(lambda: len(cluster.scheduler.tasks) == 4 or sweep.done())
        cluster.scale(1)
        with pytest.raises(ZeroDivisionError) as failure:
            sweep.result(timeout=TIMEOUT_SECONDS)
    assert "1 / self.value" in failure.value.__notes__[0]
    assert len(list(options["results"].glob("smoke/*.json"))) == 3
    assert "Waiting for workers" in capsys.readouterr().err


def test_closed_scheduler_stops_the_sweep(cluster, options, monkeypatch):
    monkeypatch.setattr("mfop.study.cluster.CONNECT_TIMEOUT_SECONDS", 1)
    with ThreadPoolExecutor(1) as pool:
        sweep = pool.submit(study.record, [Row("one", Reciprocal(1), seeds=1)], "smoke", **options)
        wait_until(lambda: cluster.scheduler.tasks or sweep.done())
        cluster.close()
        with pytest.raises(ValueError, match="could not complete a run"):
            sweep.result(timeout=TIMEOUT_SECONDS)


def test_unreachable_scheduler_gives_one_message(tmp_path, monkeypatch):
    monkeypatch.setattr("mfop.study.cluster.CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))  # bound by this test, and not listening
        address = f"tcp://127.0.0.1:{reserved_socket.getsockname()[1]}"
        command = ["record", "flow/merge", "--results", str(tmp_path), "--scheduler", address]
        with pytest.raises(SystemExit, match=f"^mfop: Expected a Dask scheduler at '{address}'"):
            main(command)
        with pytest.raises(SystemExit, match="jobs or a scheduler"):
            main([*command, "--jobs", "2"])
    assert not list(tmp_path.iterdir())
