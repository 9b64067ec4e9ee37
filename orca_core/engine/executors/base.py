"""What an executor is."""

import asyncio
import copy
from dataclasses import replace
from typing import Any

from orca_core.engine.executors.session import DEFAULT_CONCURRENCY, InProcessSession, Session
from orca_core.engine.job import Job
from orca_core.functions.function import DataFunctionBase, PythonDataFunction
from orca_core.model.datagrams import Data
from orca_core.model.schema import Schema


class DataFunctionExecutor:
    """Runs a data function. To route each call yourself, override `execute` or `async_execute`."""

    executor_type_id = "local"
    supports_concurrent_execution = False
    workers: int | None = None
    """How many calls it makes at once, if it has a number of its own."""

    def supported_function_type_ids(self) -> frozenset[str]:
        """The kinds of function that it can run; none listed means all."""
        return frozenset()

    def get_execution_data(self) -> dict[str, Any]:
        """What is recorded with the results."""
        workers = {"workers": self.workers} if self.workers else {}
        return {"executor": self.executor_type_id, **workers}

    def execute(self, function: DataFunctionBase, data: Data) -> Data:
        """Compute one result."""
        return function.direct_call(data)

    async def async_execute(self, function: DataFunctionBase, data: Data) -> Data:
        """Compute one result without blocking the event loop."""
        if type(self).execute is DataFunctionExecutor.execute:
            return await function.direct_async_call(data)
        return await asyncio.to_thread(self.execute, function, data)

    def open(self, function: PythonDataFunction, job: Job, limit: int | None) -> Session:
        """Start a session with at most `limit` calls in flight."""
        if self._overrides("execute") or self._overrides("async_execute"):
            return self._routed(function, job, limit)
        return self._session(job, limit)

    def _session(self, job: Job, limit: int | None) -> Session:
        """The executor's own way, which takes whole chunks."""
        return InProcessSession(job, self._within(limit))

    def _within(self, limit: int | None) -> int | None:
        return min(filter(None, (self.workers, limit)), default=None)

    def _overrides(self, method: str) -> bool:
        return not getattr(type(self), method).__module__.startswith(__package__)

    def _routed(self, function: PythonDataFunction, job: Job, limit: int | None) -> Session:
        """A session that takes each row through the subclass's method."""
        concurrent = self.supports_concurrent_execution
        awaits = self._overrides("async_execute") and (concurrent or not self._overrides("execute"))
        method = self.async_execute if awaits else self.execute
        bound = copy.copy(function)
        bound.function = job.function  # with the `params` that no `Data` could hold
        schema = Schema({argument.name: argument.type for argument in job.arguments})
        outputs = replace(job.outputs, fields=tuple(job.outputs.types))
        return InProcessSession(
            replace(job, positional=False, outputs=outputs, is_async=awaits),
            (self._within(limit) or DEFAULT_CONCURRENCY) if concurrent else 1,
            lambda **arguments: method(bound, Data(arguments, schema)),
        )
