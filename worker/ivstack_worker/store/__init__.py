"""Redis holds the truth about data sets and jobs. Only this package knows its keys."""

from ivstack_worker.settings import Settings
from ivstack_worker.store.connection import Connection
from ivstack_worker.store.datasets import Datasets
from ivstack_worker.store.jobs import Jobs
from ivstack_worker.store.steps import Steps


class Store:
    def __init__(self, settings: Settings, timeout: float = 2) -> None:
        self.settings = settings
        self.connection = Connection(settings, timeout)
        self.datasets = Datasets(self.connection)
        self.jobs = Jobs(self.connection)
        self.steps = Steps(self.connection)
