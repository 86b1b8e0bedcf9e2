"""A Celery transport that needs no server: each message is a file in a folder.

Kombu's own file transport shows a message before it is written, and polls.
"""

import os
import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import virtual
from kombu.utils import json

from jointpls_app.store.queue import doorbell

LOOK_AGAIN_SECONDS = 1.0


class Channel(virtual.Channel):  # type: ignore[misc]
    def _folder(self, queue: str) -> Path:
        folder: Path = self.connection.folder / queue
        folder.mkdir(exist_ok=True)
        return folder

    def _put(self, queue: str, message: dict[str, Any], **_options: Any) -> None:
        draft = self._folder(queue) / f"{time.time_ns()}-{uuid.uuid4().hex}.tmp"
        try:
            draft.write_text(json.dumps(message))
            draft.replace(draft.with_suffix(".msg"))
        finally:
            draft.unlink(missing_ok=True)
        doorbell.ring(self.connection.folder / "bell")

    def _size(self, queue: str) -> int:
        return sum(entry.name.endswith(".msg") for entry in os.scandir(self._folder(queue)))

    def _purge(self, queue: str) -> int:
        messages = list(self._folder(queue).glob("*.msg"))
        for message in messages:
            message.unlink(missing_ok=True)
        return len(messages)

    def _get(self, queue: str) -> dict[str, Any]:
        folder = self._folder(queue)
        for name in sorted(entry.name for entry in os.scandir(folder)):
            if not name.endswith(".msg"):
                continue
            try:
                text = (folder / name).read_bytes()
                # Of several workers that read it, the one that removes it has it.
                (folder / name).unlink()
                return json.loads(text)
            except (FileNotFoundError, ValueError):
                continue
        raise Empty


class Transport(virtual.Transport):  # type: ignore[misc]
    Channel = Channel
    driver_type = driver_name = "spool"

    def __init__(self, client: Any, **options: Any) -> None:
        super().__init__(client, **options)
        self.folder = Path(client.transport_options["folder"])
        self._bell: doorbell.Doorbell | None = None

    def establish_connection(self) -> Any:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        return super().establish_connection()

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:
        """Deliver one message, or sleep until there may be one. Celery calls again either way."""
        self._bell = self._bell or doorbell.Doorbell(self.folder / "bell")
        try:
            self.cycle.get(self._deliver)
        except Empty:
            self._bell.wait(LOOK_AGAIN_SECONDS)
            raise TimeoutError from None

    def close_connection(self, connection: Any) -> None:
        super().close_connection(connection)
        if self._bell:
            self._bell.close()
            self._bell = None
