"""The hardware and software that a record or a benchmark was measured on."""

import os
import platform
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mfop.data.cache import PACKAGE_DIRECTORY


def describe_environment() -> dict[str, Any]:
    """Return the hardware, the package versions and the commit."""
    return {
        "processor": _get_processor_name(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "commit": os.environ.get("MFOP_COMMIT") or _get_commit(),
    }


@cache
def _get_processor_name() -> str:
    cpu_info = Path("/proc/cpuinfo")
    if cpu_info.exists():
        for line in cpu_info.read_text("utf-8").splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


@cache
def _get_commit() -> str | None:
    if not (PACKAGE_DIRECTORY.parent / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    process = subprocess.run(
        command, cwd=PACKAGE_DIRECTORY, capture_output=True, text=True, check=False
    )
    return process.stdout.strip() or None
