"""What an executor is, and the session that makes calls in this process."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import replace
from typing import Any

from orca_core.engine.calling import Caller, Chunk
from orca_core.engine.job import Done, Job, TimedOut, Work
from orca_core.functions.function import DataFunctionBase, PythonDataFunction
from orca_core.model.datagrams import Data

Deliver = Callable[[Done], None]
DEFAULT_ASYNC_CONCURRENCY = 16


class Session(ABC):
    """One node's calls on one executor."""

    lanes = 1
    """How many `run` calls may be under way at once."""
    overlap = 1
    """How many calls of an `async def` function one process has in flight."""
    inline = False
    """Whether the calls are best made on the thread that waits for them."""

    @abstractmethod
    def run(self, work: Work, deliver: Deliver) -> None:
        """Make the calls, handing over rows as they finish. May raise `WorkerLost` or `TimedOut`."""

    def peek(self) -> None:  # noqa: B027
        """Have what has finished by now delivered, if `run` cannot do that on its own."""

    @abstractmethod
    def close(self) -> None:
        """Deliver what has finished, and stop the rest."""


class DataFunctionExecutor:
    """Runs a data function. Subclass it and override `execute` to route each call yourself."""

    executor_type_id = "local"
    supports_concurrent_execution = False

    def supported_function_type_ids(self) -> frozenset[str]:
        """The kinds of function that it can run; none listed means all."""
        return frozenset()

    def get_execution_data(self) -> dict[str, Any]:
        """What is recorded with the results."""
        return {"executor": self.executor_type_id}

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
        if type(self).execute is DataFunctionExecutor.execute:
            return InProcessSession(job, limit)
        default = DEFAULT_ASYNC_CONCURRENCY if self.supports_concurrent_execution else 1
        names = list(job.outputs.types)

        def routed(**arguments: Any) -> Any:
            return self.execute(function, Data(arguments))

        outputs = replace(job.outputs, fields=tuple(names))
        job = replace(job, positional=False, outputs=outputs, is_async=False)
        return InProcessSession(job, limit or default, routed)


class InProcessSession(Session):
    """Calls on this process's threads, or on its event loop for an `async def` function."""

    def __init__(self, job: Job, limit: int | None, call: Callable[..., Any] | None = None) -> None:
        if job.is_async:
            job = replace(job, concurrency=limit or DEFAULT_ASYNC_CONCURRENCY)
        self._caller = Caller(job, call)
        self._timeout = None if job.is_async else job.timeout
        self._open: dict[Chunk, Deliver] = {}
        self.lanes = min(job.concurrency, 256) if job.is_async else limit or 1
        self.inline = self.lanes == 1
        self.overlap = job.concurrency if job.is_async else 1

    def run(self, work: Work, deliver: Deliver) -> None:
        chunk = Chunk(self._caller, work)
        self._open[chunk] = deliver
        try:
            if self._timeout is None:
                chunk.run()
            elif not run_in_thread(chunk)(self._timeout):
                deliver = self._open[chunk] = lambda _: None  # a thread can only be given up
                raise TimedOut
        finally:
            self._drain(chunk, deliver)
            del self._open[chunk]

    def peek(self) -> None:
        for chunk, deliver in self._open.copy().items():
            self._drain(chunk, deliver)

    def close(self) -> None:
        for chunk in self._open.copy():
            chunk.stop()
        self.peek()

    def _drain(self, chunk: Chunk, deliver: Deliver) -> None:
        with chunk.draining:
            if done := chunk.drain():
                deliver(done)


def run_in_thread(chunk: Chunk) -> Callable[[float], bool]:
    """Start a chunk's calls, and give a function that waits so long for them to end."""
    errors: list[BaseException] = []

    def run() -> None:
        try:
            chunk.run()
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=copy_context().run, args=(run,), name="orca-call", daemon=True)
    thread.start()

    def wait(seconds: float) -> bool:
        thread.join(seconds)
        if errors:
            raise errors[0]
        return not thread.is_alive()

    return wait
