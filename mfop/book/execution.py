"""Execution of a chapter in its own kernel."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import joblib
import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from mfop.book.chapter import get_default_parameters, parse_parameters, read_notebook
from mfop.data.files import replace_atomically

KERNEL_ARGUMENTS = ["--HistoryManager.enabled=False", "--InteractiveShell.colors=nocolor"]
KERNEL_ENVIRONMENT = {
    # With any other backend, figures are missing from the cells' outputs.
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    # Keeps the working directory off sys.path, in the kernel and in its worker processes.
    "PYTHONSAFEPATH": "1",
}
OUT_OF_MEMORY_ADVICE = (
    "The likely cause is that the system ran out of memory. Close other programs, or use less "
    "data or a smaller --profile."
)


def execute_chapter(source: Path, target: Path, profile: str, arguments: Mapping[str, str]) -> None:
    """Run `source` in the working directory, and write the executed notebook to `target`."""
    name = source.stem
    notebook = read_notebook(source)
    parameters = parse_parameters(notebook, profile, arguments)

    start_time = time.perf_counter()
    notebook = _execute_notebook(name, notebook, parameters)
    seconds = time.perf_counter() - start_time
    print(f"{name}: {seconds:.0f} s", flush=True)

    del notebook.metadata["papermill"]  # It holds local paths.
    if "profile" in get_default_parameters(notebook):
        notebook.cells.insert(1, _create_run_time_cell(name, profile, seconds))
    with replace_atomically(target) as temporary_path:
        nbformat.write(notebook, temporary_path)


@contextmanager
def _start_kernel() -> Iterator[KernelManager]:
    """Start a kernel of the running interpreter, ignoring the user's registered kernels."""
    kernel = KernelManager(
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
        client_class="jupyter_client.asynchronous.AsyncKernelClient",
        transport_encryption="auto",
    )
    kernel.start_kernel(
        extra_arguments=KERNEL_ARGUMENTS,
        env=os.environ | KERNEL_ENVIRONMENT,
        # Cell output arrives as messages. This stream has only warnings from the shutdown.
        stderr=subprocess.DEVNULL,
    )
    try:
        yield kernel
    finally:
        kernel.shutdown_kernel()


def _execute_notebook(
    name: str, notebook: NotebookNode, parameters: dict[str, Any]
) -> NotebookNode:
    progress_bar = None
    if sys.stderr.isatty():
        progress_bar = {"desc": name, "leave": False}
    try:
        with _start_kernel() as kernel:
            return papermill.execute_notebook(
                notebook,
                output_path=None,
                parameters=parameters,
                km=kernel,
                stderr_file=sys.stderr,
                progress_bar=progress_bar,
            )
    except DeadKernelError:
        cause = f"its kernel was killed. {OUT_OF_MEMORY_ADVICE}"
    except papermill.PapermillExecutionError as error:
        cause = _describe_cell_error(error, parameters)
    raise ValueError(f"Chapter {name} stopped: {cause}")


def _describe_cell_error(
    error: papermill.PapermillExecutionError, parameters: dict[str, Any]
) -> str:
    if error.ename == "TerminatedWorkerError":
        return f"a worker process was killed. {OUT_OF_MEMORY_ADVICE}"
    # A validation error for the user's own parameters needs no traceback.
    user_parameter_names = parameters.keys() - {"profile"}
    if user_parameter_names and error.ename == "ValueError":
        return error.evalue
    return "\n" + "\n".join(error.traceback)


def _create_run_time_cell(name: str, profile: str, seconds: float) -> NotebookNode:
    return nbformat.v4.new_markdown_cell(
        f":::{{admonition}} Run time: {seconds:.0f} s\n:class: tip run-time\n"
        f"Measured in the run shown here: profile `{profile}`, CPU cores: {joblib.cpu_count()}, "
        f"reusing any data and models in the cache. Rerun it with `mfop run {name}`.\n:::"
    )
