"""Build the book, or some of its pages: jupytext, then papermill, then Jupyter Book."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import nbformat

from mfop.book.cache import get_cached_notebooks
from mfop.book.chapter import get_default_parameters, read_notebook
from mfop.book.execution import execute_chapter
from mfop.book.rendering import read_yaml, render_html, restrict_contents, stage_sources
from mfop.book.site import check_overwrite, publish_site
from mfop.data.names import validate_choice
from mfop.project import get_book_root


def read_page_paths(root: Path) -> dict[str, str]:
    """Map each page's name to its path without a suffix, in reading order."""
    contents = read_yaml(root / "_toc.yml")
    page_paths = [contents["root"]]
    for part in contents["parts"]:
        page_paths += [chapter["file"] for chapter in part["chapters"]]
    return {Path(page_path).name: page_path for page_path in page_paths}


def read_parameter_names(chapter: str) -> list[str]:
    """Return the names of a chapter's parameters. A Markdown page has none."""
    root = get_book_root()
    page_path = _select_page_paths(root, [chapter])[0]
    source = root / f"{page_path}.py"
    if not source.exists():
        return []
    return list(get_default_parameters(read_notebook(source)))


def build_book(
    output_directory: Path,
    *,
    profile: str = "laptop",
    chapters: Sequence[str] = (),
    arguments: Mapping[str, str] | None = None,
) -> Path:
    """Execute and render the book into `output_directory`/html, and return the page to open.

    `chapters` selects the pages of a partial build, and `arguments` sets their parameters. A full
    build executes only the notebooks that are not in the cache. Any warning fails the build, and a
    failed build leaves the previous one unchanged.
    """
    root = get_book_root()
    page_paths = _select_page_paths(root, chapters)
    sources = {path: root / f"{path}.py" for path in page_paths if (root / f"{path}.py").exists()}
    if arguments and page_paths[0] not in sources:
        raise ValueError(f"{page_paths[0]} is a Markdown page and takes no parameters; drop -p.")

    site_directory = output_directory.resolve() / "html"
    check_overwrite(site_directory, ["index.html"])  # Fail before the chapters run.
    site_directory.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory(prefix="mfop-") as temporary_directory:
        staging_directory = Path(temporary_directory)
        stage_sources(root, staging_directory)
        if chapters:
            restrict_contents(staging_directory, page_paths)
            targets = {
                source: staging_directory / f"{path}.ipynb" for path, source in sources.items()
            }
        else:
            targets = get_cached_notebooks(sources.values(), profile, root / "book" / "results")
        _execute_missing_notebooks(targets, profile, arguments or {})
        notebooks = {
            path: nbformat.read(targets[source], as_version=4) for path, source in sources.items()
        }
        html_directory = render_html(staging_directory, notebooks)
        publish_site(html_directory, site_directory)

    if chapters:
        return site_directory / f"{page_paths[0]}.html"
    return site_directory / "index.html"


def _select_page_paths(root: Path, chapters: Sequence[str]) -> list[str]:
    """Return the paths of `chapters` and of the bibliography; with no chapters, of every page."""
    page_paths = read_page_paths(root)
    if not chapters:
        return list(page_paths.values())
    for chapter in chapters:
        validate_choice("chapter", chapter, page_paths)
    unique_names = dict.fromkeys([*chapters, "bibliography"])
    return [page_paths[name] for name in unique_names]


def _execute_missing_notebooks(
    targets: Mapping[Path, Path], profile: str, arguments: Mapping[str, str]
) -> None:
    missing_sources = [source for source, target in targets.items() if not target.exists()]
    cached_count = len(targets) - len(missing_sources)
    if cached_count > 0:
        print(f"Unchanged since they last ran: {cached_count} pages", flush=True)
    for source in missing_sources:
        execute_chapter(source, targets[source], profile, arguments)
