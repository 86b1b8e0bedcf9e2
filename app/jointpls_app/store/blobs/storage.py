"""Stored files. A blob is a flat folder of them, written once and named by a key of ids."""

import errno
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jointpls.io.versions import Unreadable
from jointpls_app.store import folders
from jointpls_app.store.full_disk import try_writing

UPLOAD_FILE = "upload"
LABEL_FILE = "jointpls-store.json"
SECTIONS = ("datasets", "jobs")
# Whatever else shares the storage is not ours to list, and so never swept.
OUR_KEY = re.compile(r"(datasets|jobs)/[0-9a-f]{24}(/[^/]+)?")
# How a disk or a share refuses when it has turned read-only, or lost its device or its server.
OUTAGE_ERRNOS = {
    *(errno.EROFS, errno.EACCES, errno.EPERM),
    *(errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.ETIMEDOUT, errno.EHOSTDOWN),
}


class FilesMissing(Unreadable):
    def __init__(self) -> None:
        super().__init__(
            "files_missing",
            "Stored files that this needs are gone. They have just been deleted, or the service "
            "was restored from a backup that lacks them. Upload the data or run the job again.",
        )


class StorageUnavailable(Exception):
    """The storage does not answer now. The same call may work later."""


@contextmanager
def disk_outages() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in OUTAGE_ERRNOS:
            raise
        raise StorageUnavailable(f"The storage refuses: {os.strerror(error.errno)}.") from None


def dataset_prefix(dataset_id: str) -> str:
    return f"datasets/{dataset_id}"


def job_prefix(job_id: str) -> str:
    return f"jobs/{job_id}"


def upload_key(dataset_id: str) -> str:
    return f"{dataset_prefix(dataset_id)}/raw"


def subject_of(key: str) -> str:
    """The prefix of the dataset or job that a blob belongs to."""
    return "/".join(key.split("/")[:2])


class Blobs:
    """Blobs in a local or shared folder: `create`, write, `seal`; then `open` from anywhere."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._drafts: dict[str, list[folders.Lock]] = {}
        self._had_label = (root / LABEL_FILE).exists()
        # The root may be a mount point that holds other things, so its mode is left alone.
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in (*SECTIONS, LABEL_FILE):
            folders.make_private(root / name)

    def create(self, key: str) -> Path:
        """An empty folder to write the blob's files into."""
        self._require_mounted()
        for draft in list(self._drafts):
            if not (self._root / draft).exists():  # Another process has cleared it away.
                self._drafts.pop(draft, None)
        folder = self._root / key
        # A database that was restored from a backup hands out some keys a second time.
        folders.remove(folder)
        self._drafts[key] = [folders.lock(folder)]
        return folder

    def seal(self, key: str) -> int:
        """Make the blob survive a power cut, and return its size in bytes.

        The database may name it only after this.
        """
        try:
            self._require_mounted()
            return self._persist(key)
        finally:
            self._drafts.pop(key, None)

    @contextmanager
    def open(self, key: str) -> Iterator[Path]:
        """The blob's folder, until the block ends. A file that is open or mapped outlasts it."""
        if not (self._root / key).exists():
            self._require_mounted()
            raise FilesMissing
        yield self._root / key

    def abandon(self, key: str) -> None:
        """Remove a blob that was created and will never be sealed. This needs no server."""
        if self._drafts.pop(key, None):
            with suppress(OSError):  # Then the sweeper does it.
                folders.remove(self._root / key)

    def delete(self, *prefixes: str) -> None:
        """Remove every blob at or under each prefix, even while a stale worker writes there."""
        for draft in list(self._drafts):
            if draft in prefixes or subject_of(draft) in prefixes:
                self._drafts.pop(draft, None)
        with disk_outages():
            for prefix in prefixes:
                folders.remove(self._root / prefix)

    def check(self) -> None:
        """Raise unless a file can be written."""
        self._require_mounted()
        try_writing(self._root)
        for section in SECTIONS:
            with suppress(FileNotFoundError):
                try_writing(self._root / section)

    def sizes(self) -> dict[str, int]:
        """The bytes under each key, but for blobs that a living process is still writing."""
        return dict(sizes_in(self._root))

    def keys_of(self, subject: str) -> set[str]:
        """The keys of one dataset's or job's blobs."""
        return {f"{subject}/{folder.name}" for folder in _inside(self._root / subject)}

    def read_label(self) -> bytes | None:
        """The one file that is no blob. It says which database these blobs belong to."""
        try:
            return (self._root / LABEL_FILE).read_bytes()
        except FileNotFoundError:
            return None

    def write_label(self, content: bytes) -> None:
        draft = self._root / f".{LABEL_FILE}.{secrets.token_hex(8)}"
        try:
            draft.touch(mode=0o600)
            draft.write_bytes(content)
            folders.sync(draft)
            draft.replace(self._root / LABEL_FILE)
        finally:
            draft.unlink(missing_ok=True)
        folders.sync(self._root)

    def _require_mounted(self) -> None:
        """What is written to a bare mount point is lost to sight when the share comes back."""
        if (self._root / LABEL_FILE).exists():
            self._had_label = True
        elif self._had_label:
            raise StorageUnavailable(f"The storage has lost its {LABEL_FILE}. Is it mounted?")

    def _persist(self, key: str) -> int:
        folder = self._root / key
        folders.sync(*folder.iterdir(), folder, *(self._root / up for up in Path(key).parents))
        return folders.size(folder)


def sizes_in(root: Path) -> Iterator[tuple[str, int]]:
    """The blobs under `root` that nobody is writing. An empty subject's folder counts as one."""
    for subject in (path for section in SECTIONS for path in _inside(root / section)):
        for folder in _inside(subject) or [subject]:
            key = folder.relative_to(root).as_posix()
            with suppress(FileNotFoundError, NotADirectoryError):
                if OUR_KEY.fullmatch(key) and folders.lock_if_free(folder, shared=True):
                    yield key, folders.size(folder)


def _inside(folder: Path) -> list[Path]:
    """Another process may remove the folder at any moment."""
    try:
        return list(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
