"""Copying built pages into the output directory without overwriting the user's files."""

import shutil
from collections.abc import Iterable
from pathlib import Path

# Lists the files that a build wrote, which are the only ones that the next build may replace.
MANIFEST_NAME = ".mfop-files"


def check_overwrite(site_directory: Path, file_names: Iterable[str]) -> None:
    """Raise if one of `file_names` exists in `site_directory` and no build wrote it."""
    for name in sorted(set(file_names) - _read_manifest(site_directory)):
        if (site_directory / name).exists():
            raise ValueError(
                f"The build would overwrite {site_directory / name}, which mfop did not write. "
                "Move it, or choose another directory with --out."
            )


def publish_site(html_directory: Path, site_directory: Path) -> None:
    """Replace the previous build in `site_directory` with the files of `html_directory`."""
    files = [path for path in html_directory.rglob("*") if path.is_file()]
    file_names = [file.relative_to(html_directory).as_posix() for file in files]
    check_overwrite(site_directory, file_names)
    for name in _read_manifest(site_directory):
        (site_directory / name).unlink(missing_ok=True)
    # The manifest is written first, so that an interrupted copy can still be replaced.
    (site_directory / MANIFEST_NAME).write_text("\n".join(file_names), "utf-8")
    shutil.copytree(html_directory, site_directory, dirs_exist_ok=True)


def _read_manifest(site_directory: Path) -> set[str]:
    manifest = site_directory / MANIFEST_NAME
    if not manifest.exists():
        return set()
    return set(manifest.read_text("utf-8").splitlines())
