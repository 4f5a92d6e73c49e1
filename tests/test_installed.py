"""Install mfop in a new environment, build the book there, and read it in Chromium."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import venv
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect, sync_playwright

from mfop.book.build import read_page_paths

ROOT = Path(__file__).parents[1]
PAGES = read_page_paths(ROOT)
PHONE_VIEWPORT = {"width": 390, "height": 800}
FIT_AND_LOAD = """
import mfop, numpy
x = numpy.linspace(0, 1, 8)
mfop.fit_table((x, x**2)).save("table.model")
print(mfop.load("table.model").predict([0.5]).item())
"""

# The start of each element that extends past the screen and is in no box that scrolls sideways.
FIND_CLIPPED_ELEMENTS = """article => {
    const isOffScreen = element => element.getBoundingClientRect().right > innerWidth + 1;
    const isInScrollBox = element => element !== article && (
        (/auto|scroll/.test(getComputedStyle(element).overflowX) && !isOffScreen(element))
        || isInScrollBox(element.parentElement)
    );
    return [...article.querySelectorAll("p, td, th, pre, img, video, dt, code, mjx-math")]
        .filter(element => isOffScreen(element) && !isInScrollBox(element))
        .map(element => element.outerHTML.slice(0, 200));
}"""

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """An environment outside the checkout that holds the wheel, with no extra."""
    directory = tmp_path_factory.mktemp("outside")
    # Its own cache, so that nothing comes from the checkout's runs.
    environment = os.environ | {"PYTHONPATH": "", "XDG_CACHE_HOME": str(directory / "cache")}

    def run_program(program, *arguments):
        command = [directory / "venv" / "bin" / program, *arguments]
        return subprocess.run(
            command, cwd=directory, env=environment, capture_output=True, text=True
        )

    def install_requirement(requirement):
        """Install, and return the checksum of each file of the package."""
        torch = f"torch=={version('torch').partition('+')[0]}"
        result = run_program("pip", "install", "--no-compile", torch, requirement)
        assert result.returncode == 0, result.stderr
        (record_file,) = directory.glob("venv/lib/*/site-packages/mfop-*.dist-info/RECORD")
        lines = record_file.read_text("utf-8").splitlines()
        return {line for line in lines if line.startswith("mfop/") or "/METADATA," in line}

    # The wheel is built from the source archive, so this covers both.
    subprocess.run([sys.executable, "-m", "build", "--outdir", directory, ROOT], check=True)
    (wheel,) = directory.glob("*.whl")
    venv.create(directory / "venv", with_pip=True)
    files = install_requirement(f"mfop @ {wheel.as_uri()}")
    package_list = run_program("pip", "list").stdout
    yield SimpleNamespace(
        directory=directory,
        run_program=run_program,
        install_requirement=install_requirement,
        files=files,
        package_list=package_list,
    )
    shutil.rmtree(directory / "venv")  # It takes several GB.


def test_the_library_installs_and_works_without_jupyter(library):
    wheel_version = re.search(r"(?m)^mfop +(\S+)", library.package_list)[1]
    assert not any(
        name in library.package_list.lower() for name in ("jupyter", "ipython", "matplotlib")
    )
    result = library.run_program("python", "-c", FIT_AND_LOAD)
    assert result.returncode == 0, result.stderr
    assert float(result.stdout) == pytest.approx(0.25, abs=0.01)
    assert library.run_program("mfop", "--version").stdout == f"mfop {wheel_version}\n"
    list_result = library.run_program("python", "-m", "mfop", "record", "--list")
    assert list_result.returncode == 0 and list_result.stdout, list_result.stderr
    book_result = library.run_program("mfop", "book")
    assert book_result.returncode == 1 and "book extra" in book_result.stderr


@pytest.fixture(scope="module")
def git_installed_files(library):
    """Install the book extra from a repository that holds the current sources, committed or not."""
    with tarfile.open(next(library.directory.glob("*.tar.gz"))) as archive:
        archive.extractall(library.directory / "sources", filter="data")
    (repository,) = (library.directory / "sources").iterdir()
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for command in ("init -q", "add .", "commit -q -m sources"):
        subprocess.run([*git, *command.split()], cwd=repository, check=True)
    library.run_program("pip", "uninstall", "--yes", "mfop")
    # Older versions of pip refuse a git URL that has no host.
    files = library.install_requirement(f"mfop[book] @ git+file://localhost{repository}")
    shutil.rmtree(repository)
    return files


def test_a_git_url_installs_the_same_files_as_the_wheel(library, git_installed_files):
    """The tests below then cover both installation routes with one build of the book."""
    assert any(line.startswith("mfop/_book/_toc.yml,") for line in git_installed_files)
    assert any(line.startswith("mfop/_book/CHANGELOG.md,") for line in git_installed_files)
    assert git_installed_files == library.files


@pytest.fixture(scope="module")
def site(library, git_installed_files):
    result = library.run_program("mfop", "book", "--profile", "smoke", "--out", "my book")
    assert result.returncode == 0, result.stderr
    assert "warning" not in result.stderr.lower()
    return library.directory / "my book" / "html"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    assert chromium, "These tests need chromium or google-chrome on the PATH"
    expect.set_options(timeout=60_000)  # Allows for a machine under load.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """A tab with no network. A failed request or a script error fails the test."""
    page = browser.new_page(offline=True)
    errors = []

    def record_failure(request):
        if request.failure != "net::ERR_ABORTED":  # Leaving a page cancels what it was loading.
            errors.append(request.url)

    page.on("requestfailed", record_failure)
    page.on("pageerror", lambda error: errors.append(str(error)))
    yield page
    errors_before_close = list(errors)
    page.close()
    assert errors_before_close == []


def wait_for_layout(page):
    """Wait for the scripts, maths, fonts and transitions, each of which can move the layout."""
    page.wait_for_load_state("load")
    page.evaluate("async () => { await window.MathJax?.startup?.promise; }")
    page.evaluate("async () => { await document.fonts.ready; }")
    page.wait_for_function("!document.getAnimations().some(item => item instanceof CSSTransition)")


def open_page(page, site, name):
    page.goto((site / f"{PAGES[name]}.html").as_uri())
    wait_for_layout(page)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_renders_offline(site, page, name):
    page.set_viewport_size(PHONE_VIEWPORT)
    open_page(page, site, name)
    article = page.locator("article.bd-article")
    assert article.locator(".math:not(:has(mjx-container))").all_text_contents() == []
    # MathJax reports a syntax error in one of these, and an unknown command in red.
    assert article.locator("mjx-merror, mjx-mtext[style*=red]").count() == 0
    assert article.locator("img").evaluate_all("list => list.every(image => image.naturalWidth)")
    assert article.locator(".stderr, .problematic").all_text_contents() == []
    for markup in ("{glue", "glue:text", "{numref}", "{cite", "np.float"):
        assert article.locator("p, td, .math", has_text=markup).all_text_contents() == []


@pytest.mark.parametrize("name", PAGES)
def test_wide_content_scrolls_in_its_own_box_on_a_phone(site, page, name):
    page.set_viewport_size(PHONE_VIEWPORT)
    open_page(page, site, name)
    article = page.locator("article.bd-article")
    article.locator("details").evaluate_all("list => list.forEach(item => item.open = true)")
    assert article.evaluate(FIND_CLIPPED_ELEMENTS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]


def test_no_link_is_broken(site):
    files = [site / f"{file}.html" for file in PAGES.values()]
    soups = {file: BeautifulSoup(file.read_text("utf-8"), "html.parser") for file in files}
    anchors = {file: {tag["id"] for tag in soup.select("[id]")} for file, soup in soups.items()}
    broken_links = []
    for file, soup in soups.items():
        for link in soup.select("a[href]"):
            url = urlsplit(link["href"])
            if url.scheme:
                continue
            target = (file.parent / url2pathname(url.path)).resolve() if url.path else file
            anchor = unquote(url.fragment)
            is_anchor_missing = anchor != "" and anchor not in anchors.get(target, ())
            if is_anchor_missing or not target.exists():
                broken_links.append((file.name, link["href"]))
    assert broken_links == []


def test_every_chapter_downloads_as_a_notebook(site):
    for source in ROOT.glob("notebooks/*.py"):
        download = f"_sources/notebooks/{source.stem}.ipynb"
        assert download in (site / "notebooks" / f"{source.stem}.html").read_text("utf-8")
        notebook = json.loads((site / download).read_text("utf-8"))
        assert notebook["metadata"]["kernelspec"]["name"] == "python3"
        cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "markdown"]
        prose = "\n".join("".join(cell["source"]) for cell in cells)
        assert re.findall(r"(?m)\{[a-z:]+\}`|^:::|^```\{|^\(.*\)=$", prose) == [], source.stem


def test_a_download_runs_by_itself(library, site):
    shutil.copy(site / "_sources/notebooks/own_equation.ipynb", library.directory)
    result = library.run_program("papermill", "own_equation.ipynb", "again.ipynb")
    assert result.returncode == 0, result.stderr
    assert "image/png" in (library.directory / "again.ipynb").read_text("utf-8")


def test_the_scoreboard_has_every_verdict_of_the_chapters(site):
    def read_verdicts(name):
        soup = BeautifulSoup((site / f"{PAGES[name]}.html").read_text("utf-8"), "html.parser")
        return {" ".join(row.stripped_strings) for row in soup.select("table.verdicts tbody tr")}

    # The two chapters that go beyond the papers may judge a claim again, under other conditions.
    chapters = {source.stem for source in ROOT.glob("notebooks/*.py")} - {"beyond", "budgets"}
    chapters.add("multistep_paper")  # it has the claim over all three problems
    chapter_verdicts = set().union(*map(read_verdicts, chapters))
    assert chapter_verdicts and read_verdicts("scoreboard") == chapter_verdicts


def test_search_finds_a_page(site, page):
    open_page(page, site, "intro")
    page.locator(".search-button-field:visible").click()
    field = page.locator("input[type=search]:visible")
    field.fill("profiles")
    field.press("Enter")
    # Results load one at a time. Wait for the last, so that an error in any of them is seen.
    expect(page.locator(".search-summary")).to_contain_text("Search finished")
    expect(page.locator("#search-results a[href*='book/runs.html']").first).to_be_visible()


def test_the_phone_menu_opens_and_leads_to_a_page(site, page):
    page.set_viewport_size(PHONE_VIEWPORT)
    open_page(page, site, "intro")
    link = page.locator(".bd-docs-nav a[href$='runs.html']")
    expect(link).not_to_be_in_viewport()
    page.locator(".primary-toggle:visible").click()
    link.click()
    page.wait_for_url("**/book/runs.html")
    wait_for_layout(page)
    expect(page.locator("article h1")).to_contain_text("Running the book")
