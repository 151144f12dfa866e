"""The periodic repair that lets every job end, whatever dies. Any number may run at once."""

from contextlib import suppress
from functools import partial
from threading import Event

from celery import Celery

from ivstack_schemas.problem import ProblemError
from ivstack_worker.dispatch import wake_workers
from ivstack_worker.logs import log
from ivstack_worker.store import Store


def keep_sweeping(store: Store, celery: Celery, stop: Event) -> None:
    while not stop.wait(min(store.settings.lease_seconds / 4, 0.5)):
        for chore in (partial(_sweep, store, celery), store.disk.pause_if_full, store.disk.purge):
            try:
                chore()
            except Exception as error:
                log.warning("sweep failed", exception=type(error).__name__)


def _sweep(store: Store, celery: Celery) -> None:
    for lease in store.steps.expire_leases():
        log.warning("lease expired", job=lease.job, step=lease.step)
    wake_workers(store, celery)
    if days := store.settings.retention_days:
        for id in store.jobs.ended_before(days * 86_400):
            with suppress(ProblemError):  # What a job still needs waits for a later sweep.
                store.jobs.delete(id)
        for id in store.datasets.older_than(days * 86_400):
            with suppress(ProblemError):
                store.datasets.delete(id)
