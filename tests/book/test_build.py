"""`mfop book` and `mfop run`, on the miniature book."""

import json
import re
import sys

import pytest

from mfop.cli import main


def get_error_message(*arguments):
    with pytest.raises(SystemExit) as exit_info:
        main(arguments)
    assert isinstance(exit_info.value.code, str)  # Printed, with exit status 1.
    return exit_info.value.code


def test_run_writes_a_report_and_does_not_evaluate_values(tmp_path, monkeypatch, capsys):
    # The user's own `python3` kernel belongs to some other environment.
    kernel_directory = tmp_path / "jupyter" / "kernels" / "python3"
    kernel_directory.mkdir(parents=True)
    (kernel_directory / "kernel.json").write_text('{"argv": ["false"], "language": "python"}')
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))

    main(["run", "decay", "-p", "rate", "2", "-p", "label", '<b>"é" {1+1} \\n'])
    page = tmp_path / "_build/decay/html/notebooks/decay.html"
    assert page.as_uri() in capsys.readouterr().out
    html = page.read_text("utf-8")
    glued_values = re.findall(r'class="pasted-text">(.*?)</span>', html)
    assert glued_values == ["13.5%", "&lt;b&gt;&quot;é&quot; {1+1} \\n"]  # exp(-2)
    assert "Run time: " in html and "Fig. 1" in html and r"\(\lambda = 2.0\)" in html
    assert "# From mfop.plots.page" in html and '<span class="nf">glue</span>' in html
    assert html.count("Show solution") == 1 and "Show the code" in html

    download = (page.parents[1] / "_sources/notebooks/decay.ipynb").read_text("utf-8")
    assert json.loads(download)["metadata"]["kernelspec"]["name"] == "python3"
    assert "input_path" not in download and "papermill.record" not in download
    cells = json.loads(download)["cells"]
    introduction = "".join(cells[0]["source"])
    run_time_note = "".join(cells[2]["source"])
    assert introduction.endswith(
        'time? 13.5% of the \\<b\\>"é" {1+1} \\\\n, as\n'
        "figure `decay-curve` shows (The mfop contributors, 2027). Back to “intro”."
    )
    assert re.match(r"\*\*Run time: \d+ s\*\*\n\nMeasured", run_time_note)
    assert "Figure `decay-curve`. The amount" in download
    assert cells[-1]["source"][0] == "# Solution\n"
    assert cells[-1]["metadata"]["jupyter"] == {"source_hidden": True, "outputs_hidden": True}


def test_a_second_build_executes_nothing_and_shows_the_same_page(minibook, tmp_path, capsys):
    contents = minibook / "_toc.yml"
    contents.write_text(contents.read_text().replace("      - file: notebooks/broken\n", ""))
    page = tmp_path / "_build/html/notebooks/decay.html"
    main(["book"])
    first_html = page.read_text("utf-8")
    assert "decay: " in capsys.readouterr().out
    main(["book"])
    assert "decay: " not in capsys.readouterr().out
    assert page.read_text("utf-8") == first_html


def test_rebuilding_replaces_only_its_own_files(tmp_path):
    site = tmp_path / "out" / "html"
    site.mkdir(parents=True)
    (site / "notes.txt").write_text("mine")
    main(["book", "--only", "intro", "--out", "out"])
    assert (site / "book/intro.html").exists()
    main(["book", "--only", "bibliography", "--out", "out"])
    assert not (site / "book/intro.html").exists()
    assert (site / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["index.html", "search.html"])
def test_a_user_file_is_never_overwritten(tmp_path, name):
    site = tmp_path / "html"
    site.mkdir()
    (site / name).write_text("mine")
    assert "would overwrite" in get_error_message("book", "--only", "intro", "--out", ".")
    assert {file.name: file.read_text() for file in site.iterdir()} == {name: "mine"}


def test_a_warning_fails_the_book(tmp_path):
    message = get_error_message("book", "--profile", "smoke")
    assert message.count("WARNING") == 1 and "broken.ipynb" in message and "missing" in message
    assert not list(tmp_path.glob("_build/html/*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run decya", "Unknown chapter 'decya'.*Did you mean 'decay'"),
        ("book --only decay nothing", "Unknown chapter 'nothing'"),
        ("run decay -p speed 1", "Unknown parameter 'speed'; expected one of: profile, rate"),
        ("run decay -p rate 1+1", "'rate' expects a value like its default, 1.0; got '1\\+1'"),
        ("run decay -p rate -1", "decay stopped: Expected a rate of 0 or more; got -1.0"),
        ("run decay -p profile huge", "Unknown profile 'huge'"),
        ("run intro -p rate 1", "takes no parameters"),
    ],
)
def test_bad_input_gets_a_one_line_error(arguments, message):
    assert re.fullmatch(f"mfop: .*{message}.*", get_error_message(*arguments.split()))


def test_the_error_names_a_missing_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "mfop.book.build")
    monkeypatch.delitem(sys.modules, "mfop.book.rendering")
    monkeypatch.setitem(sys.modules, "yaml", None)
    assert '".[book]"' in get_error_message("book")


KILL_KERNEL = "import os, signal; os.kill(os.getpid(), signal.SIGKILL)"
KILL_WORKER = """
import os, signal, joblib
joblib.Parallel(2)([joblib.delayed(lambda: os.kill(os.getpid(), signal.SIGKILL))()])
"""


@pytest.mark.parametrize(
    ("code", "process"),
    [(KILL_KERNEL, "its kernel"), (KILL_WORKER, "a worker process")],
    ids=["kernel", "worker"],
)
def test_a_killed_process_names_the_chapter_and_the_likely_cause(minibook, code, process):
    source = minibook / "notebooks" / "broken.py"
    source.write_text(f"{source.read_text()}\n# %%\n{code}\n")
    message = get_error_message("run", "broken")
    assert re.fullmatch(f"mfop: Chapter broken stopped: {process} was killed.* memory.*", message)


def test_an_error_in_a_chapter_shows_its_traceback(minibook):
    source = minibook / "notebooks" / "broken.py"
    source.write_text(f"{source.read_text()}\n# %%\nratio = 1 / 0\n")
    message = get_error_message("run", "broken")
    assert "ratio = 1 / 0" in message
    assert "ZeroDivisionError" in message
