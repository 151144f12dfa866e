"""Celery, which wakes worker processes. A message says only that some step is ready.

Which step runs is decided in Redis when a process is free, so a lost or repeated message does no
harm and a small job need not wait behind a large one's messages.
"""

from celery import Celery

from ivstack_worker.logs import log
from ivstack_worker.settings import Settings
from ivstack_worker.store import Store
from ivstack_worker.store.address import for_celery
from ivstack_worker.store.connection import key
from ivstack_worker.store.steps import QUEUE

TASK = "ivstack.step"


def make_celery(settings: Settings) -> Celery:
    url, transport, tls = for_celery(settings)
    celery = Celery("ivstack", broker=url, set_as_current=False)
    celery.conf.update(
        task_default_queue=QUEUE,
        broker_use_ssl=tls,
        accept_content=["json"],
        # Leases, not late acknowledgements, recover lost work: those repeat long tasks, and loop
        # for ever on one that kills its process.
        task_acks_late=False,
        task_ignore_result=True,
        task_publish_retry=False,
        # The watchdog ends a fit sooner; this is for one that never lets another thread run.
        task_time_limit=settings.max_fit_seconds + 5,
        worker_prefetch_multiplier=1,
        worker_disable_prefetch=True,
        worker_enable_remote_control=False,
        worker_lost_wait=0.01,
        worker_redirect_stdouts=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            **transport,
            "global_keyprefix": key(""),
            "socket_timeout": 2,
            "socket_connect_timeout": 2,
            "max_retries": 0,
            "ack_emulation": False,  # Or a killed worker's messages linger in Redis for an hour.
        },
    )
    return celery


def wake_workers(store: Store, celery: Celery) -> None:
    try:
        for _ in range(store.steps.messages_wanted()):
            celery.send_task(TASK, ignore_result=True)
    except Exception as error:  # The job is stored, and the next sweep makes up for this.
        log.warning("waking workers failed", exception=type(error).__name__)
