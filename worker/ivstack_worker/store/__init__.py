"""Redis holds the truth about data sets and jobs. Only this package knows its keys."""

from redis import RedisError

from ivstack_worker.faults import explain
from ivstack_worker.settings import Settings
from ivstack_worker.store.connection import Connection
from ivstack_worker.store.datasets import Datasets
from ivstack_worker.store.disk import Disk
from ivstack_worker.store.jobs import Jobs
from ivstack_worker.store.room import Room
from ivstack_worker.store.steps import Steps


class Store:
    def __init__(self, settings: Settings, timeout: float = 2) -> None:
        self.settings = settings
        self.connection = Connection(settings, timeout)
        self.room = Room(self.connection)
        self.disk = Disk(self.connection)
        self.datasets = Datasets(self.connection, self.room)
        self.jobs = Jobs(self.connection, self.room)
        self.steps = Steps(self.connection)

    def require_usable(self) -> None:
        """At the start. A Redis that is merely away may come back."""
        try:
            self.connection.require_durable()
        except RedisError as error:
            if (problem := explain(error, None)).status == 500:
                raise problem from None
        finally:
            self.connection.redis.connection_pool.disconnect()
