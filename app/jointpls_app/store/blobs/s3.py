"""Blobs in an S3 bucket: an object for each file, laid out as in a folder."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from jointpls_app.store.blobs.cache import Cache
from jointpls_app.store.blobs.storage import (
    LABEL_FILE,
    OUR_KEY,
    Blobs,
    FilesMissing,
    StorageUnavailable,
    subject_of,
)

KEY_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
FILES_AT_ONCE = 8
PARTS_AT_ONCE = 4
PART_BYTES = 8 * 2**20
MOST_PARTS = 10_000  # S3's own limit
PROBE_FILE = ".jointpls-probe"
WATCH_SECONDS = 15


class S3Blobs(Blobs):
    """A blob is written in this machine's cache, uploaded when sealed, and read from a cache."""

    def __init__(self, url: str, cache_folder: Path, cache_bytes: int) -> None:
        # The client reads these itself, and would take an empty one for a value.
        for name, value in list(os.environ.items()):
            if name.startswith("AWS_") and not value:
                del os.environ[name]
        # Without keys, the client would ask the network for some.
        if not all(os.environ.get(name) for name in KEY_VARIABLES):
            raise StorageUnavailable(f"S3 storage needs {' and '.join(KEY_VARIABLES)}.")
        super().__init__(cache_folder)
        self.cache = Cache(cache_folder, cache_bytes)
        with _outages():
            self._bucket = _client(url, silence_seconds=60, retries=3)
            # To the client, all the time that it spends sending a part is silence.
            self._sender = _client(url, silence_seconds=3600, retries=3)
            # For small requests, which a start, a stop or a readiness check waits for.
            self._impatient = _client(url, silence_seconds=3, retries=1)

    def create(self, key: str) -> Path:
        held, folder = self.cache.hold(key), super().create(key)
        self._drafts[key].append(held)
        return folder

    @contextmanager
    def open(self, key: str) -> Iterator[Path]:
        with self.cache.open(key, partial(self._download, key)) as folder:
            if not folder.exists():
                raise FilesMissing
            yield folder

    def delete(self, *prefixes: str) -> None:
        super().delete(*prefixes)
        # One listing for all the parts of a job.
        scopes = prefixes if len(prefixes) == 1 else {subject_of(each) for each in prefixes}
        doomed = set(prefixes)
        with _outages():
            paths = [path for scope in scopes for path in self._objects(scope)]
            if paths := [p for p in paths if {subject_of(p), p.rpartition("/")[0]} & doomed]:
                self._bucket.delete(paths)

    def check(self) -> None:
        """Raise unless the bucket and the cache can be written."""
        super().check()
        with _outages():
            self._impatient.put(PROBE_FILE, b"")

    def sizes(self) -> dict[str, int]:
        with _outages():
            objects = self._objects("datasets") | self._objects("jobs")
        sizes: Counter[str] = Counter()
        for path, size in objects.items():
            if OUR_KEY.fullmatch(key := path.rpartition("/")[0]) and key != subject_of(key):
                sizes[key] += size
        return sizes

    def keys_of(self, subject: str) -> set[str]:
        with _outages():
            return {path.rpartition("/")[0] for path in self._objects(subject)}

    def read_label(self) -> bytes | None:
        with _outages():
            try:
                return bytes(self._impatient.get(LABEL_FILE).bytes())
            except FileNotFoundError:
                self._impatient.list_with_delimiter()  # Raises if the bucket is missing.
                return None

    def write_label(self, content: bytes) -> None:
        with _outages():
            self._impatient.put(LABEL_FILE, content)

    def _persist(self, key: str) -> int:
        def upload(name: str) -> None:
            file = self._root / key / name
            part = max(PART_BYTES, file.stat().st_size // MOST_PARTS + 1)
            self._sender.put(f"{key}/{name}", file, chunk_size=part, max_concurrency=PARTS_AT_ONCE)

        size = super()._persist(key)
        self.cache.make_room(size)
        names = [file.name for file in (self._root / key).iterdir()]
        thread = ThreadPoolExecutor(1)
        uploading = thread.submit(_for_each, upload, names)
        thread.shutdown(wait=False)
        # A small write tells a slow link from a server that hangs. What arrives later is a stray.
        while wait([uploading], WATCH_SECONDS).not_done:
            with _outages():
                self._bucket.put(PROBE_FILE, b"")
        uploading.result()
        return size

    def _download(self, key: str, folder: Path) -> None:
        def download(path: str) -> None:
            try:
                found = self._bucket.get(path)
            except FileNotFoundError:
                self._objects(key)  # Raises if the bucket is missing.
                raise FilesMissing from None
            with (folder / path.rpartition("/")[2]).open("wb") as file:
                file.writelines(found.stream(min_chunk_size=2**20))

        with _outages():
            objects = self._objects(key)
        self.cache.make_room(sum(objects.values()))
        _for_each(download, objects)

    def _objects(self, prefix: str) -> dict[str, int]:
        return {each["path"]: each["size"] for page in self._bucket.list(prefix) for each in page}


def _client(url: str, *, silence_seconds: int, retries: int) -> S3Store:
    return S3Store.from_url(
        url,
        client_options={
            # Plain HTTP is used only if AWS_ENDPOINT_URL asks for it.
            "allow_http": True,
            # A large file may take any time, so long as it keeps coming.
            "timeout": timedelta(days=1),
            "read_timeout": timedelta(seconds=silence_seconds),
            "connect_timeout": timedelta(seconds=min(silence_seconds, 10)),
        },
        retry_config={"max_retries": retries, "retry_timeout": timedelta(seconds=90)},
    )


def _for_each(transfer: Callable[[str], None], names: Iterable[str]) -> None:
    with _outages(), ThreadPoolExecutor(FILES_AT_ONCE) as threads:
        list(threads.map(transfer, names))


@contextmanager
def _outages() -> Iterator[None]:
    """Keep only the status and the code of a failure: a server's answer can quote our key."""
    try:
        yield
    except (BaseError, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise  # From this machine's disk.
        found = re.findall(r"status code: (\d{3})\b|<Code>(\w{1,40})</Code>", str(error))
        answer = " ".join(dict.fromkeys(status or code for status, code in found))
        what = f"answered {answer}" if answer else "cannot be reached"
        raise StorageUnavailable(f"The S3 storage {what}.") from None
