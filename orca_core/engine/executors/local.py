"""The executors that stay in this process."""

import os
from typing import Any

from orca_core.engine.executors.base import DataFunctionExecutor, InProcessSession, Session
from orca_core.engine.job import Job
from orca_core.functions.config import require_count
from orca_core.functions.function import PythonDataFunction


class LocalExecutor(DataFunctionExecutor):
    """The default: one call at a time on the calling thread, unless `max_concurrency` is set."""


class ThreadExecutor(DataFunctionExecutor):
    """Calls on `workers` threads, for functions that wait or that release the GIL."""

    executor_type_id = "threads.v0"
    supports_concurrent_execution = True

    def __init__(self, workers: int | None = None) -> None:
        require_count("workers", workers, 1)
        self.workers = workers or os.cpu_count() or 1

    def get_execution_data(self) -> dict[str, Any]:
        return {**super().get_execution_data(), "workers": self.workers}

    def open(self, function: PythonDataFunction, job: Job, limit: int | None) -> Session:
        return InProcessSession(job, min(self.workers, limit or self.workers))
