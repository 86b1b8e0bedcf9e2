"""Celery, which only wakes workers. What is to be done, and by whom, is in the database."""

import logging
from collections.abc import Callable
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery
from kombu.exceptions import OperationalError

from jointpls_app.settings import Settings

TASK_NAME = "jointpls.wake"
QUEUE = "jointpls"
PROBE_QUEUE = "jointpls-probe"
# Given no options, Kombu accepts any certificate.
TLS_DEFAULTS = {"ssl_cert_reqs": "required"}
# A woken worker takes tasks until none is left, so more unread messages than this add nothing.
MOST_UNREAD = 32

log = logging.getLogger(__name__)


class Broker:
    def __init__(self, settings: Settings, with_room: Callable[[Callable[[], None]], None]) -> None:
        """`with_room` gets a message into the spool of a full disk, so that jobs can end."""
        self._with_room = with_room
        url = _verifying(settings.broker_url or "spool://localhost")
        self.celery = Celery("jointpls", set_as_current=False, fixups=[])
        self.celery.conf.update(
            # Unlike broker_url, these two are not overridden by a stray CELERY_BROKER_URL.
            broker_read_url=url,
            broker_write_url=url,
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            # A Redis that refuses writes is an outage too, and no reason for a worker to exit.
            broker_channel_error_retry=True,
            task_default_queue=QUEUE,
            task_ignore_result=True,
            # The reaper is the only retry path: Celery's own would not count attempts.
            task_acks_late=False,
            task_publish_retry=False,
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
        )
        if settings.broker_url:
            options = {"socket_timeout": 2, "socket_connect_timeout": 1, "max_retries": 0}
            self.celery.conf.broker_transport_options = options
        else:
            self.celery.conf.broker_transport = "jointpls_app.store.queue.spool:Transport"
            self.celery.conf.broker_transport_options = {"folder": str(settings.home / "spool")}

    def send(self, task_id: str, workers: int = 1) -> bool:
        """Wake workers because a task is queued. If that fails, the reaper does it later.

        The message names no task: each worker takes the one whose turn it is.
        """

        def publish() -> None:
            unread = producer.channel.queue_declare(QUEUE).message_count
            for _ in range(workers if unread < MOST_UNREAD else 0):
                self.celery.send_task(TASK_NAME, producer=producer, ignore_result=True)

        with self.celery.producer_or_acquire() as producer:
            faults = producer.connection.connection_errors + producer.connection.channel_errors
            try:
                self._with_room(publish)
            except (OperationalError, OSError, *faults) as error:
                log.warning("The broker does not answer: %s", error, extra={"task": task_id})
                # After a failover, only a new connection leads to the Redis that takes writes.
                producer.connection.collect()
                return False
        return True

    def check(self) -> None:
        """Raise unless the broker takes a message."""
        with self.celery.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
            connection.Producer().publish("", routing_key=PROBE_QUEUE)
            connection.default_channel.queue_purge(PROBE_QUEUE)


def _verifying(url: str) -> str:
    if (parts := urlsplit(url)).scheme != "rediss":
        return url
    return parts._replace(query=urlencode(TLS_DEFAULTS | dict(parse_qsl(parts.query)))).geturl()
