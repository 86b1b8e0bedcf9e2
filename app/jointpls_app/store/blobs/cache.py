"""One machine's copies of the blobs in S3. Its processes share them, and so map the same pages.

A copy is complete or absent: it comes and goes by a rename. Readers hold a shared lock on the
folder of its dataset or job, which keeps eviction away and ends with the process that took it.
"""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from jointpls_app.store import folders
from jointpls_app.store.blobs.storage import sizes_in, subject_of

# Measuring the cache costs a walk, so a process does that only after adding this share of it.
UNMEASURED_SHARE = 0.01


class Cache:
    def __init__(self, root: Path, limit: int) -> None:
        self._root, self._limit = root, limit
        self._unmeasured = 0
        # One lock serves all the parts of a job, of which there can be thousands.
        self._holds: WeakValueDictionary[str, folders.Lock] = WeakValueDictionary()

    def hold(self, key: str) -> folders.Lock:
        """The lock that keeps the blob's copy. Others share it, so drop it and never release it."""
        subject = subject_of(key)
        held = self._holds.get(subject) or folders.lock(self._root / subject, shared=True)
        self._holds[subject] = held
        return held

    @contextmanager
    def open(self, key: str, download: Callable[[Path], None]) -> Iterator[Path]:
        """The blob's copy. Of the processes that miss it together, one downloads and all wait."""
        folder, held = self._root / key, self.hold(key)
        try:
            if not folder.exists():
                _fetch(folder, download)
            with suppress(FileNotFoundError):
                os.utime(folder)
            yield folder
        finally:
            del held  # A traceback would keep it.

    def make_room(self, size: int) -> None:
        """Call before adding this many bytes."""
        self._unmeasured += size
        if self._unmeasured > self._limit * UNMEASURED_SHARE:
            self.trim(room=size)

    def trim(self, room: int = 0) -> None:
        """Evict the least recently used copies, until the rest fit or are all in use."""
        self._unmeasured = 0
        sizes = self.sizes()
        excess = sum(sizes.values()) + room - self._limit
        for key in sorted(sizes, key=self._last_used) if excess > 0 else []:
            if excess > 0 and self._evict(key):
                excess -= sizes[key]

    def sizes(self) -> dict[str, int]:
        return dict(sizes_in(self._root))

    def drop(self, keys: Iterable[str]) -> None:
        """Remove the copies of deleted blobs, whoever is reading them."""
        for key in keys:
            if key == subject_of(key):
                self._evict(key)
            elif finished := folders.lock_if_free(self._root / key):
                _remove(self._root / key)
                finished.release()

    def _evict(self, key: str) -> bool:
        subject = self._root / subject_of(key)
        if not (unused := folders.lock_if_free(subject)):
            return False
        if key != subject_of(key):
            _remove(self._root / key)
        with suppress(OSError):
            subject.rmdir()
        unused.release()
        return True

    def _last_used(self, key: str) -> float:
        try:
            return (self._root / key).stat().st_mtime
        except FileNotFoundError:
            return 0


def _fetch(folder: Path, download: Callable[[Path], None]) -> None:
    draft = folder.with_name(f"{folder.name}.part")
    turn, complete = folders.lock(draft), False
    try:
        if folder.exists():
            return
        for left_by_a_crash in draft.iterdir():
            left_by_a_crash.unlink()
        download(draft)
        if files := list(draft.iterdir()):
            folders.sync(*files, draft)
            draft.rename(folder)
            complete = True
    finally:
        if not complete:
            _remove(draft)
        turn.release()


def _remove(folder: Path) -> None:
    doomed = folder.with_name(f"{secrets.token_hex(8)}.gone")
    with suppress(FileNotFoundError):
        folder.rename(doomed)
    folders.remove(doomed)
