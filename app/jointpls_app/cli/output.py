"""Unpacking results into a folder that may hold an earlier run's, and the user's own files."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from zipfile import ZipFile

from jointpls.notices import examples
from jointpls_app.cli.terminal import CommandError, complain

# Lists what the last run wrote: the only files that the next may remove or replace.
MANIFEST = ".jointpls-files"
# How each of those was written, in the format of sha256sum.
CHECKSUMS = ".jointpls-checksums"


def unpack(archive: Path, out: Path, inputs: Sequence[Path] = ()) -> list[str]:
    """Replace the earlier run's files by the archive's, remove the archive, and name them.

    An earlier result that has been edited, or is one of the `inputs`, is the user's from now on.
    """
    # Unpacked beside them first, so that a full disk costs no earlier result and cuts none short.
    with ZipFile(archive) as zipped, TemporaryDirectory(prefix=".jointpls-", dir=out) as staging:
        names = [name for name in zipped.namelist() if not name.endswith("/")]
        drafts = {name: Path(staging, str(number)) for number, name in enumerate(names)}
        for name, draft in drafts.items():
            with zipped.open(name) as source, draft.open("wb") as target:
                shutil.copyfileobj(source, target)
        checksums = {name: _checksum(draft) for name, draft in drafts.items()}

        untouched, unknown, kept = _earlier_files(out, inputs)
        cleared = {*untouched, *unknown}
        taken = [name for name in names if name not in cleared and _is_taken(out, name)]
        if foreign := [name for name in taken if not _holds(out, name, checksums[name])]:
            raise CommandError(
                f"Unpacking would overwrite files of yours in {out}: {examples(foreign)}. "
                f"Move them, or choose another --out. The results are in {archive}."
            )
        _set_aside(out, [name for name in unknown if not _holds(out, name, checksums.get(name))])
        for name in cleared:
            _remove(out, name)
        # Recorded first, so that the next run can clear up after an interrupted one.
        written = [name for name in names if name not in taken]
        lines = {CHECKSUMS: [f"{checksums[name]}  {name}" for name in written], MANIFEST: written}
        for record, own in lines.items():
            Path(staging, record).write_text("".join(f"{line}\n" for line in own))
            Path(staging, record).replace(out / record)
        for name in written:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            drafts[name].replace(out / name)
    archive.unlink()
    if kept:
        complain(f"Kept from an earlier run, as you edited or used them: {examples(kept)}.")
    return names


def _earlier_files(out: Path, inputs: Sequence[Path]) -> tuple[list[str], list[str], list[str]]:
    """The last run's files: as it wrote them, with no checksum to tell by, and now the user's."""
    checksums = {line[66:]: line[:64] for line in _lines(out / CHECKSUMS)}
    untouched, unknown, kept = [], [], []
    for name in _lines(out / MANIFEST):
        if not (_inside(out, name) and (out / name).is_file()):
            continue
        if any(path.exists() and path.samefile(out / name) for path in inputs):
            kept.append(name)
        elif name not in checksums:
            unknown.append(name)
        elif _holds(out, name, checksums[name]):
            untouched.append(name)
        else:
            kept.append(name)
    return untouched, unknown, kept


def _lines(record: Path) -> list[str]:
    return record.read_text().splitlines() if record.exists() else []


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _inside(out: Path, name: str) -> bool:
    return (out / name).resolve().is_relative_to(out.resolve())


def _holds(out: Path, name: str, checksum: str | None) -> bool:
    return _inside(out, name) and (out / name).is_file() and _checksum(out / name) == checksum


def _is_taken(out: Path, name: str) -> bool:
    folders = [out / folder for folder in Path(name).parents]
    blocked = any(os.path.lexists(folder) and not folder.is_dir() for folder in folders)
    return blocked or not _inside(out, name) or os.path.lexists(out / name)


def _set_aside(out: Path, names: Sequence[str]) -> None:
    if not names:
        return
    folder = Path(mkdtemp(prefix="earlier-", dir=out))
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).replace(folder / name)
    complain(f"The earlier results may have been edited, so they have been moved to {folder}.")


def _remove(out: Path, name: str) -> None:
    (out / name).unlink(missing_ok=True)
    for folder in Path(name).parents[:-1]:
        with suppress(OSError):  # Not empty.
            (out / folder).rmdir()
