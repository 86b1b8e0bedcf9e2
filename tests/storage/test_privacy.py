"""Who can read the home folder, and what is left in it after a deletion."""

import ast
import os
import random
import re
import sqlite3
import struct
import subprocess
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from sqlalchemy import JSON, Integer, MetaData, cast, delete, insert, update

from jointpls_app.services import tokens
from jointpls_app.settings import Settings
from jointpls_app.store.backend import Backend
from jointpls_app.store.database.schema import migrate
from jointpls_app.store.database.tables import datasets, jobs
from tests import small_study
from tests.app.queueing import submit, upload
from tests.storage.acting import execute, files_holding, migrate_to, stop

ROOT = Path(__file__).parents[2]


def open_to_others(home):
    return [path for path in [home, *home.rglob("*")] if path.lstat().st_mode & 0o077]


@pytest.fixture
def careless_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.fixture
def embedded(tmp_path):
    with closing(Backend(Settings(home=tmp_path, database_url=None, storage_url=None))) as backend:
        migrate(backend.database)
        yield backend


@pytest.mark.usefixtures("careless_umask", "storage")
def test_the_home_is_private_and_deleting_leaves_no_byte_in_it(deployment):
    deployment.home.mkdir(mode=0o777)
    service = deployment.serve(token=None)
    content = small_study.X.replace(b"cg1,", b"SECRETPROBE,").replace(b"\ns0,", b"\ns0,7654")
    content = re.sub(rb"7654[^,]*", b"7654.321", content)
    spec = small_study.upload(service) | {"x": service.upload(content, "matrix", filename="SMITH")}
    job = service.run(**spec)
    assert "SECRETPROBE" in service.file(job, "x_loadings.csv")
    broken = service.dataset(service.upload(b"id,a\nb,SECRETCELL\nc,1\nd,2\n", "matrix"))
    traces = (b"SECRETPROBE", b"SECRETCELL", b"7654.321", struct.pack("d", 7654.321))
    assert all(files_holding(deployment.home, each) for each in traces)
    assert open_to_others(deployment.home) == []

    for path in (f"jobs/{job['id']}", f"datasets/{spec['x']}", f"datasets/{broken['id']}"):
        assert service.client.delete(path).status_code == 204
    assert files_holding(deployment.home, b"SMITH", *traces) == []
    assert "SECRET" not in deployment.log()


@pytest.mark.slow
def test_a_home_that_was_unpacked_carelessly_is_made_private(deployment):
    service = deployment.serve(token=None)
    service.run(**small_study.upload(service))
    stop(service)
    for path in [deployment.home, *deployment.home.rglob("*")]:
        path.chmod(0o777 if path.is_dir() else 0o666)
    assert deployment.command("migrate").returncode == 0
    assert open_to_others(deployment.home) == []


def test_a_shared_folder_keeps_its_mode_and_our_part_of_it_is_private(tmp_path):
    everyones, storage = tmp_path / "tmp", tmp_path / "lab"
    ours, theirs = storage / "jobs" / "a", storage / "theirs"
    for folder in (everyones, storage, ours.parent, ours, theirs):
        folder.mkdir()
        folder.chmod(0o1777 if folder == everyones else 0o775)
    Backend(Settings(home=everyones, storage_url=str(storage), database_url=None)).close()
    assert set(open_to_others(tmp_path)) - {tmp_path} == {everyones, storage, theirs}


def churn(backend, rows, tables=(datasets, jobs), deleting=True):
    """Add, grow and delete rows, so that SQLite moves them about. Returns the deleted marks.

    A row's mark is in every column that can hold something of a user's.
    """
    user = tokens.authenticate(backend, tokens.create(backend, "ada"))
    # With this seed, secure_delete alone leaves several copies.
    draw, live, deleted = random.Random(3), [], set()

    def marked(table, number, most):
        texts = [each.name for each in table.c if isinstance(each.type, JSON)]
        values = {name: f"MARK{number:05}" * draw.randint(1, most) for name in texts}
        return values | ({"sha256": f"MARK{number:05}"} if "sha256" in table.c else {})

    with backend.database.write() as connection:
        for number in range(rows):
            live.append((table := draw.choice(tables), number))
            row = {"id": str(number), "user_id": user, "state": "ready", "created_at": 0}
            row |= {"size_bytes": 0} if "size_bytes" in table.c else {}
            connection.execute(insert(table), row | marked(table, number, 1))
            table, grown = draw.choice(live[-5:])
            connection.execute(update(table).filter_by(id=str(grown)), marked(table, grown, 10))
            if deleting and draw.random() < 0.4:
                table, gone = live.pop(draw.randrange(len(live)))
                connection.execute(delete(table).filter_by(id=str(gone)))
                deleted.add(f"MARK{gone:05}")
    return deleted


def marks_in(home):
    # By another process: closing the file here would drop this one's locks on it.
    content = subprocess.check_output(["cat", *home.glob("*.db"), *home.glob("*.db-wal")])
    return set(re.findall(r"MARK\d{5}", content.decode("latin-1")))


def test_rows_that_sqlite_has_moved_about_leave_no_copy(embedded):
    deleted = churn(embedded, 2000)
    assert len(marks_in(embedded.settings.home)) == 2000 - len(deleted)


def test_nothing_of_a_users_comes_before_the_padding():
    for table in (datasets, jobs):
        before = table.c.keys()[: table.c.keys().index("spec")]
        assert set(before) <= {"id", "user_id", "state", "idempotency_key"}


def test_an_idempotency_key_is_not_stored_as_text(embedded):
    user = tokens.authenticate(embedded, tokens.create(embedded, "ada"))
    submit(embedded, user, upload(embedded, user), key="MARK00001")
    assert marks_in(embedded.settings.home) == set()


def test_rows_from_before_the_padding_leave_no_copy_either(tmp_path):
    with closing(Backend(Settings(home=tmp_path, database_url=None, storage_url=None))) as backend:
        migrate_to(backend, "0004")
        (unpadded := MetaData()).reflect(backend.database.engine)
        churn(backend, 2000, [unpadded.tables["datasets"], unpadded.tables["jobs"]], deleting=False)
        migrate(backend.database)
        for table in (datasets, jobs):
            execute(backend, delete(table).where(cast(table.c.id, Integer) % 2 == 1))
        assert marks_in(tmp_path) == {f"MARK{number:05}" for number in range(0, 2000, 2)}


def test_what_a_backup_is_reading_is_erased_after_it(embedded):
    churn(embedded, 20, deleting=False)
    with closing(sqlite3.connect(embedded.database.sqlite_file)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM datasets").fetchone()
        for table in (datasets, jobs):
            execute(embedded, delete(table))
        assert marks_in(embedded.settings.home)
    embedded.database.erase_deleted()
    assert not marks_in(embedded.settings.home)


def test_a_deletion_writes_a_few_pages_however_large_the_file(embedded):
    churn(embedded, 3000, deleting=False)
    embedded.database.erase_deleted()
    before = psutil.Process().io_counters().write_chars
    for table in (datasets, jobs):
        execute(embedded, delete(table).filter_by(id="7"))
    embedded.database.erase_deleted()
    written = psutil.Process().io_counters().write_chars - before
    assert written < 500_000 < embedded.database.sqlite_file.stat().st_size / 10
    assert "MARK00007" not in marks_in(embedded.settings.home)


def test_nothing_is_pickled(embedded):
    celery = embedded.broker.celery.conf
    assert (celery.task_serializer, list(celery.accept_content)) == ("json", ["json"])
    picklers = {"pickle", "cloudpickle", "dill", "joblib", "marshal", "shelve"}
    for path in (
        each
        for top in ("app", "engine", "jointpls", "worker")
        for each in (ROOT / top).rglob("*.py")
    ):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or each.name for each in node.names]
                assert not picklers & {name.partition(".")[0] for name in names}, path
            elif isinstance(node, ast.Call):
                # NumPy pickles object arrays unless told not to, and loads them only if told to.
                saves = ast.unparse(node.func) in ("np.save", "np.savez", "np.savez_compressed")
                allowed = {each.arg: ast.unparse(each.value) for each in node.keywords}
                assert allowed.get("allow_pickle", str(saves)) == "False", (path, node.lineno)
