"""Both ends of a session whose calls run in other processes."""

import math
import os
import secrets
import time
from abc import abstractmethod
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache, lru_cache

from orca_core.engine.calling import Caller, Chunk
from orca_core.engine.concurrency import ends_within
from orca_core.engine.executors.base import DataFunctionExecutor
from orca_core.engine.executors.session import DEFAULT_CONCURRENCY, Deliver, Session
from orca_core.engine.job import Done, Job, TimedOut, Work, WorkerLost
from orca_core.engine.pairs import frame_of
from orca_core.errors import InputValidationError, RowsFailedError
from orca_core.functions.adapter import as_python
from orca_core.functions.binding import bind
from orca_core.functions.function import PYTHON_FUNCTION, DataFunctionBase
from orca_core.functions.shipping import pack, unpack
from orca_core.model.datagrams import Data, Tag
from orca_core.model.locations import Place
from orca_core.store.bucket import MEMORY

REPORT_EVERY = 0.25


@dataclass(frozen=True)
class Shipment:
    """A job on its way to a worker."""

    id: str
    """Fresh for each session, so that a worker looks anew at the code and at the files it kept."""
    payload: bytes
    folder: str
    """The run's working directory, for functions that open relative paths."""


class Signal(Enum):
    """A report that holds no rows."""

    STARTED = auto()
    NO_NEWS = auto()


Report = Done | Signal


def serve(shipment: Shipment, work: Work) -> Iterator[Report]:
    """In a worker: make the calls on a second thread, so that this one can report meanwhile."""
    if os.path.isdir(shipment.folder):
        os.chdir(shipment.folder)
    caller = _caller_for(shipment)
    if caller.job.timeout:
        yield Signal.STARTED
    chunk = Chunk(caller, work)
    running, finished = _call_thread().submit(chunk.run), False
    while not finished:
        finished = ends_within(REPORT_EVERY, running)
        news: list[Done] = []
        chunk.drain(news.append)
        yield news[0] if news else Signal.NO_NEWS


@lru_cache(8)
def _caller_for(shipment: Shipment) -> Caller:
    function, job = unpack(shipment.payload)
    return Caller(replace(job, function=function))


@cache
def _call_thread() -> ThreadPoolExecutor:
    """Always the same thread, since a resource such as a connection may be tied to it."""
    return ThreadPoolExecutor(1, "orca-call")


class RemoteSession(Session):
    """In the run: ships the job, and enforces the timeout by stopping the worker."""

    chunk_seconds = 2.0
    worker_variables: tuple[str, ...] = ()
    """Environment variables that each worker is given, and that the run's must not replace."""

    def __init__(self, job: Job, workers: int, limit: int | None) -> None:
        self.width = self.lanes = min(workers, limit or workers)
        if job.is_async:
            self.overlap = limit // self.lanes if limit else DEFAULT_CONCURRENCY
            self.width *= self.overlap
        else:
            self.timeout = job.timeout
        rest = replace(job, function=print, concurrency=self.overlap)
        payload = pack(job.function, ignore=job.ignore, extra=rest, theirs=self.worker_variables)
        self.shipment = Shipment(secrets.token_hex(8), payload, os.getcwd())
        self._stopped = False

    @abstractmethod
    def reports(self, work: Work) -> Generator[Report, None, None]:
        """What `serve` yields in some worker, with `NO_NEWS` whenever that is slow to come.

        Closing it early stops that worker.
        """

    def run(self, work: Work, deliver: Deliver) -> None:
        deadline, left = math.inf, work.size
        with closing(self.reports(work)) as reports:
            for report in reports:
                if isinstance(report, Done):
                    deliver(report)
                    left -= len(report)
                elif report is Signal.STARTED and self.timeout:
                    deadline = time.monotonic() + self.timeout
                if left and self._stopped:
                    return
                if left and time.monotonic() > deadline:
                    raise TimedOut(f"no result after {self.timeout} s, so its worker was stopped")

    def stop(self) -> None:
        self._stopped = True


class RemoteExecutor(DataFunctionExecutor):
    """An executor whose workers need the function's code."""

    supports_concurrent_execution = True

    def supported_function_type_ids(self) -> frozenset[str]:
        return frozenset({PYTHON_FUNCTION})

    def execute(self, function: DataFunctionBase, data: Data) -> Data:
        """Compute one result in a worker. An error there is raised as `RowsFailedError`."""
        function, frame = as_python(function), frame_of(Tag({}), data)
        binding = bind(function, frame, {})
        arguments, results = binding.of(frame, ""), list[Done]()
        if arguments.rejected:
            raise InputValidationError(f"Argument {arguments.rejected[0]}")
        work = Work([column.values for column in arguments.columns], 1, function.batch_size)
        try:
            self._session(Job.of(binding, Place(MEMORY)), 1).run(work, results.append)
        except WorkerLost as lost:
            raise RowsFailedError(f"The worker of {function.name!r} was lost: {lost}") from None
        if failure := results[0].failures.get(0):
            raise RowsFailedError(
                f"{function.name!r} failed:\n{failure.traceback or failure.error}"
            )
        outputs = zip(function.outputs.types.items(), results[0].outputs, strict=True)
        values = {name: type_.to_python(series)[0] for (name, type_), series in outputs}
        return Data(values, function.output_schema)
