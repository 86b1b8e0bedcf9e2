"""Removing the stored files that nothing names, and what has outlived the retention period."""

import logging
import threading
import time
from functools import partial

from sqlalchemy import select

from jointpls_app.store.backend import Backend
from jointpls_app.store.blobs import pairing, retention, strays
from jointpls_app.store.blobs.cache import Cache
from jointpls_app.store.database.tables import strays as known_strays

STAMP_SECONDS = 60
SWEEP_SECONDS = 600
CACHE_SECONDS = 30
# An upload is stored a moment before the database names it. This is a very long moment.
GRACE_SECONDS = 3600

log = logging.getLogger(__name__)


def run(backend: Backend, stop: threading.Event) -> None:
    """Sweep until stopped. Any number of processes may do so at once."""
    next_sweep = 0.0
    while not stop.is_set():
        try:
            backend.database.erase_deleted()
            pairing.stamp(backend)
            backend.database.hold_room_back()
            if time.monotonic() >= next_sweep:
                next_sweep = time.monotonic() + SWEEP_SECONDS
                retention.apply(backend)
                sweep(backend)
        except Exception as error:
            log.warning("Could not sweep the storage: %s", error)
        stop.wait(STAMP_SECONDS)


def sweep(backend: Backend, grace_seconds: float = GRACE_SECONDS) -> None:
    """Remove the blobs that have been seen unnamed and unchanged for `grace_seconds`.

    The wait runs from a sighting and not from a file's date, which comes from another machine's
    clock and, in S3, from the start of an upload that may have taken hours.
    """
    database = backend.database
    found = strays.survey(backend)
    # After the survey: had the database been swapped before or during it, this finds out.
    pairing.stamp(backend)
    database.with_room(partial(strays.record, database, found), urgent=True)
    waited = known_strays.c.seen_at <= database.now - grace_seconds
    ripe = database.read(select(known_strays.c.blob_key).filter_by(kept=False).where(waited))
    if keys := [row["blob_key"] for row in ripe if row["blob_key"] in found]:
        backend.blobs.delete(*keys)
        log.info("Swept up %d stray blobs", len(keys))


def tend_cache(backend: Backend, stop: threading.Event) -> None:
    """Keep this machine's cache within its size, and free of what other machines have deleted."""
    suspects: set[str] = set()
    while not stop.is_set():
        try:
            suspects = sweep_cache(backend, suspects)
        except Exception as error:
            log.warning("Could not sweep the cache: %s", error)
        stop.wait(CACHE_SECONDS)


def sweep_cache(backend: Backend, suspects: set[str]) -> set[str]:
    """Drop the `suspects` that are still unnamed, and return those for the next round."""
    cache = Cache(backend.settings.cache_folder, backend.settings.cache_bytes)
    unnamed = strays.unnamed(backend.database, cache.sizes())
    cache.drop(unnamed & suspects)
    cache.trim()
    return unnamed - suspects
