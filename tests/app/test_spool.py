import os
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from queue import Empty

from kombu import Connection

from jointpls_app.store.queue import doorbell


def connect(folder):
    return Connection(
        transport="jointpls_app.store.queue.spool:Transport", transport_options={"folder": folder}
    )


def take_all(folder):
    taken = []
    with connect(folder) as connection, connection.SimpleQueue("q", no_ack=True) as queue:
        try:
            while True:
                taken.append(queue.get_nowait().payload)
        except Empty:
            return taken


def test_competing_consumers_get_each_message_once_and_in_order(tmp_path):
    with connect(tmp_path) as connection, connection.SimpleQueue("q") as queue:
        for number in range(200):
            queue.put(number)
    # What a power cut can leave.
    (tmp_path / "q" / "0-empty.msg").touch()
    with ThreadPoolExecutor(4) as threads:
        shares = list(threads.map(take_all, [tmp_path] * 4))
    assert sorted(number for share in shares for number in share) == list(range(200))
    assert all(share == sorted(share) for share in shares)
    assert list((tmp_path / "q").iterdir()) == []


def test_a_ring_wakes_a_listener(tmp_path):
    with closing(doorbell.Doorbell(tmp_path / "bell")) as bell, ThreadPoolExecutor(1) as thread:
        for _ in range(2):  # One ring must not serve twice.
            waiting = thread.submit(bell.wait, 60)
            assert not wait([waiting], timeout=10 * doorbell.POLL_SECONDS).done
            doorbell.ring(tmp_path / "bell")
            assert waiting.result(timeout=30) is None


def test_a_doorbell_polls_where_there_are_no_pipes(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "mkfifo", refuse)
    with closing(doorbell.Doorbell(tmp_path / "bell")) as bell, ThreadPoolExecutor(1) as thread:
        assert thread.submit(bell.wait, 60).result(timeout=30) is None
