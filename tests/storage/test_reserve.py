"""How the reserve is lent, on a disk that is only said to be full."""

import errno
import sqlite3
from types import SimpleNamespace

import pytest

from jointpls_app.store.database import sqlite
from jointpls_app.store.full_disk import DatabaseFull, Reserve

NO_ROOM = OSError(errno.ENOSPC, "No space left on device")


def test_work_that_keeps_finding_no_room_leaves_half_the_reserve_for_deleting(tmp_path):
    def write():
        lent_down_to.append(reserve.size)
        raise NO_ROOM

    (reserve := Reserve(tmp_path / "reserve", lambda erase: None)).top_up()
    whole = reserve.size
    for urgent, least in ((False, whole / 2), (True, 0)):
        lent_down_to = []
        with pytest.raises(OSError, match="No space"):
            reserve.backing(write, urgent=urgent)
        assert (min(lent_down_to), reserve.size) == (least, whole)


def test_a_program_that_takes_all_free_room_cannot_drain_the_reserve(tmp_path, monkeypatch):
    log = SimpleNamespace(has_room=False, is_used=False)

    def empty_log(erase):
        log.is_used, log.has_room = False, log.has_room and not erase

    def delete():
        log.has_room |= reserve.size < before
        if log.is_used or not log.has_room:
            raise NO_ROOM
        log.is_used = True

    def find_no_room(_size):
        raise NO_ROOM

    (reserve := Reserve(tmp_path / "reserve", empty_log)).top_up()
    whole = reserve.size
    with monkeypatch.context() as patch:
        patch.setattr("os.urandom", find_no_room)
        for _ in range(200):
            before = reserve.size
            reserve.backing(delete, urgent=True)
    assert reserve.is_being_drained
    assert whole / 2 < reserve.size < whole
    reserve.top_up()
    assert (reserve.size, reserve.is_being_drained) == (whole, False)


@pytest.mark.parametrize(("cause", "is_full"), [(errno.EDQUOT, True), (errno.EIO, False)])
def test_a_quota_is_told_from_sqlites_other_write_errors(tmp_path, monkeypatch, cause, is_full):
    def refuse(_folder):
        raise OSError(cause, "refused")

    error = sqlite3.OperationalError("disk I/O error")
    error.sqlite_errorname = "SQLITE_IOERR_WRITE"

    def execute(*_):
        raise error

    engine = sqlite.open_engine(tmp_path / "test.db")
    with engine.connect() as connection:
        monkeypatch.setattr(sqlite, "try_writing", refuse)
        monkeypatch.setattr(engine.dialect, "do_execute", execute)
        with pytest.raises(Exception, match="disk I/O error") as raised:
            connection.exec_driver_sql("SELECT 1")
    engine.dispose()
    assert isinstance(raised.value, DatabaseFull) == is_full
