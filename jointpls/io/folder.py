"""Writing results into a folder that may hold an earlier run's, and the user's own files."""

import hashlib
import json
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from zipfile import BadZipFile, ZipFile

from jointpls.data.sources import checksum
from jointpls.io.contents import MANIFEST, REPORT
from jointpls.notices import InputError, examples

# Lists what the last run wrote: the only files that the next may remove or replace.
WRITTEN = ".jointpls-files"
# How each of those was written, in the format of sha256sum.
CHECKSUMS = ".jointpls-checksums"


def write_zip(chunks: Iterable[bytes], path: Path) -> None:
    """It replaces only an earlier result's zip, and only once it is whole."""
    if os.path.lexists(path) and not _holds_only_a_result(path):
        raise _in_the_way(path)
    _make_folder(path.parent)
    with TemporaryDirectory(prefix=".jointpls-", dir=path.parent) as staging:
        _write(chunks, draft := Path(staging, "draft"))
        draft.replace(path)


def write_folder(
    files: Mapping[str, Iterable[bytes]], out: Path, inputs: Sequence[Path] = ()
) -> list[str]:
    """Replace the earlier run's files by these. Returns notes on those that were not removed.

    An earlier result that has been edited, or is one of the `inputs`, is the user's from now on.
    """
    _make_folder(out)
    # Written beside them first, so that a full disk costs no earlier result and cuts none short.
    with TemporaryDirectory(prefix=".jointpls-", dir=out) as staging:
        names = list(files)
        drafts = {name: Path(staging, str(number)) for number, name in enumerate(names)}
        checksums = {name: _write(files[name], draft) for name, draft in drafts.items()}
        untouched, unknown, kept = _earlier_files(out, inputs)
        cleared = {*untouched, *unknown}
        taken = [name for name in names if name not in cleared and _is_taken(out, name)]
        if foreign := [name for name in taken if not _holds(out, name, checksums[name])]:
            raise InputError(
                "files_in_the_way",
                f"The results would overwrite files of yours in {out}: {examples(foreign)}. "
                "Move them, or choose another folder.",
            )
        doubtful = [name for name in unknown if not _holds(out, name, checksums.get(name))]
        notes = [_set_aside(out, doubtful)] if doubtful else []
        for name in cleared:
            _remove(out, name)
        # Recorded first, so that the next run can clear up after an interrupted one.
        written = [name for name in names if name not in taken]
        lines = {CHECKSUMS: [f"{checksums[name]}  {name}" for name in written], WRITTEN: written}
        for record, own in lines.items():
            Path(staging, record).write_text("".join(f"{line}\n" for line in own))
            Path(staging, record).replace(out / record)
        for name in written:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            drafts[name].replace(out / name)
    if kept:
        notes.append(f"Kept from an earlier run, as you edited or used them: {examples(kept)}.")
    return notes


def as_written(out: Path) -> dict[str, str | None]:
    """The files that the last run says it wrote, each with its checksum if that was recorded."""
    checksums = {line[66:]: line[:64] for line in _lines(out / CHECKSUMS)}
    return {name: checksums.get(name) for name in _lines(out / WRITTEN)}


def _write(chunks: Iterable[bytes], path: Path) -> str:
    """Returns the checksum."""
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
    return digest.hexdigest()


def _make_folder(path: Path) -> None:
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise _in_the_way(nearest)
    path.mkdir(parents=True, exist_ok=True)


def _in_the_way(path: Path) -> InputError:
    return InputError("files_in_the_way", f"{path} is a file of yours. Choose another name.")


def _holds_only_a_result(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            ours = json.loads(archive.read(MANIFEST))["files"]
            return set(archive.namelist()) <= {*ours, REPORT, MANIFEST}
    except (BadZipFile, zlib.error, OSError, LookupError, TypeError, ValueError):
        return False


def _earlier_files(out: Path, inputs: Sequence[Path]) -> tuple[list[str], list[str], list[str]]:
    """The last run's files: as it wrote them, with no checksum to tell by, and now the user's."""
    untouched, unknown, kept = [], [], []
    for name, written in as_written(out).items():
        if not (_inside(out, name) and (out / name).is_file()):
            continue
        if any(path.exists() and path.samefile(out / name) for path in inputs):
            kept.append(name)
        elif not written:
            unknown.append(name)
        elif _holds(out, name, written):
            untouched.append(name)
        else:
            kept.append(name)
    return untouched, unknown, kept


def _lines(record: Path) -> list[str]:
    return record.read_text(errors="replace").splitlines() if record.is_file() else []


def _inside(out: Path, name: str) -> bool:
    return (out / name).resolve().is_relative_to(out.resolve())


def _holds(out: Path, name: str, expected: str | None) -> bool:
    return _inside(out, name) and (out / name).is_file() and checksum(out / name) == expected


def _is_taken(out: Path, name: str) -> bool:
    folders = [out / folder for folder in Path(name).parents]
    blocked = any(os.path.lexists(folder) and not folder.is_dir() for folder in folders)
    return blocked or not _inside(out, name) or os.path.lexists(out / name)


def _set_aside(out: Path, names: Sequence[str]) -> str:
    folder = Path(mkdtemp(prefix="earlier-", dir=out))
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).replace(folder / name)
    return f"The earlier results may have been edited, so they have been moved to {folder}."


def _remove(out: Path, name: str) -> None:
    (out / name).unlink(missing_ok=True)
    for folder in Path(name).parents[:-1]:
        with suppress(OSError):  # Not empty.
            (out / folder).rmdir()
