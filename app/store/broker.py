"""Celery, which only delivers task ids. What is to be done, and by whom, is in the database."""

import logging

from celery import Celery
from kombu.exceptions import OperationalError

from app.settings import Settings

TASK_NAME = "jointpls.run_task"

log = logging.getLogger(__name__)


class Broker:
    def __init__(self, settings: Settings) -> None:
        url = settings.broker_url or "spool://localhost"
        self.celery = Celery("jointpls", set_as_current=False, fixups=[])
        self.celery.conf.update(
            # Unlike broker_url, these two are not overridden by a stray CELERY_BROKER_URL.
            broker_read_url=url,
            broker_write_url=url,
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            task_default_queue="jointpls",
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
            self.celery.conf.broker_transport = "app.store.spool:Transport"
            self.celery.conf.broker_transport_options = {"folder": str(settings.home / "spool")}

    def send(self, task_id: str) -> bool:
        """Offer a committed task to the workers. If that fails, the reaper does it later."""
        try:
            self.celery.send_task(TASK_NAME, args=[task_id], ignore_result=True)
        except (OperationalError, OSError) as error:
            log.warning("Task %s will be sent when the broker answers: %s", task_id, error)
            return False
        return True

    def check(self) -> None:
        """Raise unless the broker answers."""
        with self.celery.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
