"""Recognising a full disk, and the room that is held back to get out of one."""

import errno
import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from sqlalchemy.exc import OperationalError

from jointpls.notices import Notice
from jointpls_app.store import folders

STORAGE_FULL = Notice(
    code="storage_full",
    message="The service's disk is full. Delete datasets or jobs, then try again.",
)
PROBE_BYTES = 2**16
# Twice what SQLite's log holds before it is moved into the file. Less on a tiny disk.
RESERVE_BYTES, RESERVE_SHARE = 8 * 2**20, 1 / 16
# A little at first, as whatever filled the disk may take it. The last try follows one that has
# had nothing left to give but the files of what it deletes.
SHARES_LENT = (0, 1 / 64, 1 / 8, 1, 1)
# Ending a long queue must not use up what deleting and starting will need.
SHARE_FOR_THE_URGENT = 1 / 2
# With less than this left after lending, another program is taking the room.
SHARE_DRAINED = 3 / 4

Result = TypeVar("Result")


class DatabaseFull(OperationalError):
    """SQLite has no room to write in."""


def is_full(error: BaseException) -> bool:
    lacks_room = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return lacks_room or isinstance(error, DatabaseFull)


def try_writing(folder: Path) -> None:
    """Raise what writing a file here would. Free space alone says nothing of a quota."""
    with tempfile.TemporaryFile(dir=folder) as probe:
        probe.write(bytes(PROBE_BYTES))


class Reserve:
    """A file beside SQLite's that only takes up room. Even a deletion is written to the log."""

    def __init__(self, file: Path, empty_log: Callable[[bool], None]) -> None:
        """`empty_log` is told whether to erase the log, which gives up its room."""
        self._file = file
        self._empty_log = empty_log
        self._this_thread = threading.local()
        # If so, the log is erased less often: each erasure gives its room away too.
        self.is_being_drained = False

    @property
    def size(self) -> int:
        return self._file.stat().st_size if self._file.exists() else 0

    def top_up(self) -> None:
        """As far as there is room."""
        with suppress(OSError), folders.taking_turns(self._file):
            self._refill()

    def backing(self, action: Callable[[], Result], *, urgent: bool) -> Result:
        """Call `action`, and again with room from the reserve if the disk is full."""
        if getattr(self._this_thread, "is_borrowing", False):
            return action()
        try:
            return action()
        except Exception as error:
            if not is_full(error):
                raise
        with folders.taking_turns(self._file):
            self._this_thread.is_borrowing = True
            try:
                return self._lend(action, 0 if urgent else SHARE_FOR_THE_URGENT * self._whole())
            finally:
                self._this_thread.is_borrowing = False
                if not self.is_being_drained:
                    self._empty_log(True)
                with suppress(OSError):
                    self._refill()
                self.is_being_drained = self.size < SHARE_DRAINED * self._whole()

    def _lend(self, action: Callable[[], Result], floor: float) -> Result:
        size = self.size
        for share in SHARES_LENT:
            os.truncate(self._file, int(min(size, max(floor, size - share * self._whole()))))
            self._empty_log(False)
            try:
                return action()
            except Exception as error:
                if not is_full(error):
                    raise
                refusal = error
        raise refusal

    def _whole(self) -> int:
        return min(RESERVE_BYTES, int(RESERVE_SHARE * shutil.disk_usage(self._file).total))

    def _refill(self) -> None:
        with self._file.open("ab") as file:
            if (lacking := self._whole() - self.size) > 0:
                # Random, so that no file system compresses it away.
                block = os.urandom(min(lacking, 2**20))
                file.writelines(block[: lacking - done] for done in range(0, lacking, len(block)))
        self.is_being_drained = False
