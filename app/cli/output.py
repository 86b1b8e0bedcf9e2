"""Unpacking results into a folder that may hold an earlier run's, and the user's own files."""

import shutil
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

from app.cli.terminal import CommandError
from app.specs.notices import examples

# Lists what the last run wrote: the only files that the next may remove or replace.
MANIFEST = ".jointpls-files"


def unpack(archive: Path, out: Path) -> list[str]:
    """Replace the earlier run's files by the archive's, remove the archive, and name them."""
    manifest = out / MANIFEST
    earlier = manifest.read_text().splitlines() if manifest.exists() else []
    with ZipFile(archive) as zipped:
        names = [name for name in zipped.namelist() if not name.endswith("/")]
        if foreign := [name for name in names if _in_the_way(out, name, earlier)]:
            raise CommandError(
                f"Unpacking would overwrite what no earlier run wrote in {out}: "
                f"{examples(foreign)}. The results are in {archive}."
            )
        for name in earlier:
            _remove(out, name)
        # Written first, so that the next run can clear up after an interrupted one.
        manifest.write_text("".join(f"{name}\n" for name in names))
        for name in names:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            with zipped.open(name) as source, (out / name).open("wb") as target:
                shutil.copyfileobj(source, target)
    archive.unlink()
    return names


def _inside(out: Path, name: str) -> bool:
    return (out / name).resolve().is_relative_to(out.resolve())


def _in_the_way(out: Path, name: str, earlier: list[str]) -> bool:
    return not _inside(out, name) or (name not in earlier and (out / name).exists())


def _remove(out: Path, name: str) -> None:
    if _inside(out, name) and (out / name).is_file():
        (out / name).unlink()
        for folder in Path(name).parents[:-1]:
            with suppress(OSError):  # Not empty.
                (out / folder).rmdir()
