"""The executors that stay in this process."""

from orca_core.engine.executors.base import DataFunctionExecutor
from orca_core.functions.config import worker_count


class LocalExecutor(DataFunctionExecutor):
    """The default: one call at a time on the calling thread, unless `max_concurrency` is set."""


class ThreadExecutor(DataFunctionExecutor):
    """Calls on `workers` threads, for functions that wait or that release the GIL."""

    executor_type_id = "threads.v0"
    supports_concurrent_execution = True

    def __init__(self, workers: int | None = None) -> None:
        self.workers = worker_count(workers)
