"""Create a virtual environment of one Python version, replacing any that is in its directory.

    python3 scripts/create_venv.py 3.14 .venv

If that version is not on the PATH, conda-forge's build is installed in `.python/VERSION` beside
the environment. This script itself runs on Python 3.10 or later.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

# The import fails where a distribution packages `ensurepip`, which `venv` needs, separately.
PRINT_VERSION = "import ensurepip, sysconfig; print(sysconfig.get_config_var('LDVERSION'))"
INSTALL_CONDA_PACKAGE = """
import asyncio, sys
import rattler

specification, prefix = sys.argv[1:]
platform = rattler.VirtualPackage.detect()
records = asyncio.run(rattler.solve(["conda-forge"], [specification], virtual_packages=platform))
asyncio.run(rattler.install(records, prefix, show_progress=False))
"""


def is_usable(interpreter: Path, version: str) -> bool:
    """Run `interpreter`, as a pyenv shim can exist for a version that it cannot start."""
    if not os.access(interpreter, os.X_OK):
        return False
    result = subprocess.run([interpreter, "-I", "-c", PRINT_VERSION], capture_output=True)
    return result.stdout.strip() == version.encode()


def find_interpreter(version: str, prefix: Path) -> Path | None:
    """Return the first usable one of this interpreter, those on the PATH and that in `prefix`."""
    directories = [*os.get_exec_path(), str(prefix / "bin")]
    candidates = [Path(directory, f"python{version}") for directory in directories]
    for interpreter in [Path(sys.executable), *candidates]:
        if is_usable(interpreter, version):
            return interpreter
    return None


def install_interpreter(version: str, prefix: Path) -> Path:
    """Install Python in `prefix` with py-rattler, the conda project's installer library."""
    print(f"Python {version} is not on the PATH. Installing it in {prefix}.", flush=True)
    # The build string excludes the free-threaded build.
    specification = f"python {version}.* *_cp{version.replace('.', '')}"
    with tempfile.TemporaryDirectory() as installer_directory:
        venv.create(installer_directory, symlinks=True, with_pip=True)
        python = [str(Path(installer_directory, "bin", "python")), "-I"]
        subprocess.run([*python, "-m", "pip", "install", "--quiet", "py-rattler"], check=True)
        subprocess.run([*python, "-c", INSTALL_CONDA_PACKAGE, specification, prefix], check=True)
    return prefix / "bin" / f"python{version}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Create a virtual environment.")
    parser.add_argument("version", help="the Python version, such as 3.14")
    parser.add_argument("directory", type=Path, help="the environment's directory")
    options = parser.parse_args()

    prefix = options.directory.absolute().parent / ".python" / options.version
    interpreter = find_interpreter(options.version, prefix)
    if interpreter is None:
        try:
            interpreter = install_interpreter(options.version, prefix)
        except subprocess.CalledProcessError:
            sys.exit(
                f"Could not install Python {options.version} from conda-forge. Check the network "
                f"connection, or put python{options.version} on the PATH."
            )
    subprocess.run([interpreter, "-I", "-m", "venv", "--clear", options.directory], check=True)


if __name__ == "__main__":
    main()
