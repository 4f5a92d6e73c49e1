"""The wall time of the commands, from an empty cache. It takes about 10 minutes on two cores.

python tests/benchmarks/commands.py [OUTPUT_DIRECTORY]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from mfop.study import save_benchmark


def main(output_directory):
    seconds = {}

    def time_command(name, *arguments):
        start_time = time.perf_counter()
        environment = os.environ | {"XDG_CACHE_HOME": str(output_directory / "cache")}
        subprocess.run(
            [sys.executable, "-m", "mfop", *arguments],
            cwd=output_directory,
            env=environment,
            check=True,
        )
        seconds[name] = time.perf_counter() - start_time
        print(f"{name}: {seconds[name]:.0f} s", flush=True)

    time_command("mfop book", "book")
    time_command("mfop book, again", "book")
    time_command("mfop run merge_networks, with its models cached", "run", "merge_networks")
    for row_count in (12, 40, 400):
        x = np.random.default_rng(0).random((row_count, 2))
        table = np.c_[x, np.sin(4 * x[:, 0]) + x[:, 1]]
        np.savetxt(
            output_directory / "table.csv", table, delimiter=",", header="a,b,c", comments=""
        )
        parameters = "-p table table.csv -p inputs a,b -p outputs c".split()
        time_command(f"mfop run your_table, {row_count} rows", "run", "your_table", *parameters)
    save_benchmark("commands", {"seconds": seconds})


if __name__ == "__main__":
    if len(sys.argv) > 1:
        main(Path(sys.argv[1]).resolve())
    else:
        with tempfile.TemporaryDirectory() as temporary_directory:
            main(Path(temporary_directory))
