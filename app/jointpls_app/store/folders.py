"""Locking, syncing, removing and hiding folders."""

import fcntl
import os
import shutil
import stat
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOCK_TRIES = 1000


class Lock:
    """A lock on a folder, which lasts while this object is referenced and its process lives."""

    def __init__(self, folder: Path, operation: int) -> None:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        self.release = weakref.finalize(self, os.close, descriptor)
        try:
            fcntl.flock(descriptor, operation)
            if not os.path.samestat(os.fstat(descriptor), folder.stat()):
                raise FileNotFoundError(f"{folder} was replaced while we waited for it.")
        except OSError:
            self.release()
            raise


def lock(folder: Path, *, shared: bool = False) -> Lock:
    """Make the folder if need be, and wait for its lock."""
    for _ in range(LOCK_TRIES - 1):
        # Whoever had the lock before may remove the folder, or its parent, at any step.
        with suppress(FileNotFoundError, FileExistsError):
            return _make_and_lock(folder, shared)
    return _make_and_lock(folder, shared)


def _make_and_lock(folder: Path, shared: bool) -> Lock:
    for each in (folder.parent.parent, folder.parent, folder):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    return Lock(folder, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)


def lock_if_free(folder: Path, *, shared: bool = False) -> Lock | None:
    try:
        return Lock(folder, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except (BlockingIOError, FileNotFoundError):
        return None


@contextmanager
def taking_turns(lock_file: Path) -> Iterator[None]:
    """Wait until no other thread or process is in such a block with this file."""
    with lock_file.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove(folder: Path) -> None:
    """Remove it if it is there, even while another process writes in it or removes it too."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)


def make_private(path: Path, *, with_contents: bool = True) -> None:
    """If others have access to this file or folder of ours, take it away.

    A folder that is meant for everyone, as /tmp is, stays as it is.
    """
    with suppress(FileNotFoundError):
        found = path.stat()
        ours = found.st_uid == os.geteuid() and not found.st_mode & stat.S_ISVTX
        if not (ours and found.st_mode & 0o077):
            return
        if with_contents and path.is_dir():
            for entry in path.iterdir():
                if not entry.is_symlink():
                    make_private(entry)
        path.chmod(found.st_mode & 0o700)
