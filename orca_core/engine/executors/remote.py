"""Both ends of a session whose calls run in other processes."""

import os
import secrets
import threading
import time
from abc import abstractmethod
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache

from orca_core.engine.calling import Caller, Chunk
from orca_core.engine.executors.base import DataFunctionExecutor, Deliver, Session
from orca_core.engine.job import Done, Job, TimedOut, Work, WorkerLost
from orca_core.functions.function import PYTHON_FUNCTION
from orca_core.functions.shipping import pack, unpack

REPORT_EVERY = 0.25
_CALLERS_KEPT = 8


@dataclass(frozen=True)
class Shipment:
    """A job on its way to a worker."""

    id: str
    payload: bytes
    folder: str
    """The run's working directory, for functions that open relative paths."""


Report = Done | bool
"""Finished rows; True when the calls start; False when the wait ended with no news."""

_callers: dict[str, Caller] = {}


@cache
def _call_thread() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "orca-call")


def serve(shipment: Shipment, work: Work) -> Iterator[Report]:
    """In a worker: make the calls on a second thread, so that this one can report meanwhile."""
    if os.path.isdir(shipment.folder):
        os.chdir(shipment.folder)
    if shipment.id not in _callers:
        function, job = unpack(shipment.payload)
        assert isinstance(job, Job)
        _callers[shipment.id] = Caller(replace(job, function=function))
        for old in list(_callers)[:-_CALLERS_KEPT]:
            del _callers[old]
    chunk = Chunk(_callers[shipment.id], work)
    if _callers[shipment.id].job.timeout:
        yield True
    running, finished = _call_thread().submit(chunk.run), False
    while not finished:
        finished = bool(wait([running], REPORT_EVERY).done)
        yield chunk.drain() or False
    running.result()


class RemoteSession(Session):
    """In the run: ships the job, and enforces the timeout by stopping the worker."""

    def __init__(self, job: Job, workers: int, limit: int | None) -> None:
        self.lanes = min(workers, limit or workers)
        self.overlap = max(1, (limit or 0) // self.lanes) if job.is_async else 1
        self._timeout = None if job.is_async else job.timeout
        rest = replace(job, function=print, concurrency=self.overlap)
        payload = pack(job.function, ignore=job.ignore, extra=rest)
        self.shipment = Shipment(secrets.token_hex(8), payload, os.getcwd())
        self._closing = threading.Event()
        self._running = 0
        self._idle = threading.Condition()

    @abstractmethod
    def reports(self, work: Work) -> Generator[Report, None, None]:
        """What `serve` yields in some worker, at least a few times a second.

        Closing it early stops that worker.
        """

    def run(self, work: Work, deliver: Deliver) -> None:
        with self._idle:
            self._running += 1
        try:
            self._follow(work, deliver)
        finally:
            with self._idle:
                self._running -= 1
                self._idle.notify_all()

    def _follow(self, work: Work, deliver: Deliver) -> None:
        started, finished = None, 0
        with closing(self.reports(work)) as reports:
            for report in reports:
                if isinstance(report, Done):
                    deliver(report)
                    finished += len(report.rows) + len(report.failures)
                elif report:
                    started = time.monotonic()
                if finished < work.size and self._closing.is_set():
                    raise WorkerLost("the run was stopped")
                late = started and self._timeout and time.monotonic() - started > self._timeout
                if finished < work.size and late:
                    raise TimedOut

    def close(self) -> None:
        self._closing.set()
        with self._idle:
            self._idle.wait_for(lambda: not self._running)


class RemoteExecutor(DataFunctionExecutor):
    """An executor whose workers need the function's code."""

    supports_concurrent_execution = True

    def supported_function_type_ids(self) -> frozenset[str]:
        return frozenset({PYTHON_FUNCTION})
