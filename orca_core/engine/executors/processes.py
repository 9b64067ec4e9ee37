"""Calls in worker processes on this machine."""

import os
import signal
import threading
import time
from collections.abc import Generator, Iterator
from concurrent.futures import BrokenExecutor, Future
from functools import cache
from multiprocessing.util import Finalize
from typing import Any

from orca_core.engine.concurrency import ends_within
from orca_core.engine.executors.remote import (
    REPORT_EVERY,
    RemoteExecutor,
    RemoteSession,
    Report,
    Shipment,
    Signal,
    serve,
)
from orca_core.engine.executors.session import Session
from orca_core.engine.job import Done, Job, Work, WorkerLost
from orca_core.functions.config import worker_count

_idle: list[Any] = []
"""Warm workers. Each is a pool of its own, so that its death takes no other's work with it."""
_serving: list[Iterator[Report]] = []
"""In a worker, the chunk that it is on."""


class ProcessExecutor(RemoteExecutor):
    """Calls in `workers` processes, for functions that hold the GIL. Workers stay warm."""

    executor_type_id = "processes.v0"
    workers: int

    def __init__(self, workers: int | None = None) -> None:
        self.workers = worker_count(workers)

    def _session(self, job: Job, limit: int | None) -> Session:
        return _ProcessSession(job, self.workers, limit)


@cache
def _places(workers: int) -> threading.Semaphore:
    """Nodes that run at once share their workers, rather than each starting that many."""
    return threading.Semaphore(workers)


class _ProcessSession(RemoteSession):
    def __init__(self, job: Job, workers: int, limit: int | None) -> None:
        super().__init__(job, workers, limit)
        self._places = _places(workers)

    def reports(self, work: Work) -> Generator[Report, None, None]:
        while not self._places.acquire(timeout=REPORT_EVERY):
            yield Signal.NO_NEWS
        try:
            yield from self._follow(work)
        except BrokenExecutor as error:
            _, found, codes = str(error).partition("exit codes of the workers are ")
            how = f" with {codes.splitlines()[0]}" if found else ""
            raise WorkerLost(f"its process ended{how}") from None
        finally:
            self._places.release()

    def _follow(self, work: Work) -> Generator[Report, None, None]:
        (worker, step), left = self._begin(work), work.size
        try:
            while left:
                while not ends_within(REPORT_EVERY * 2, step):
                    yield Signal.NO_NEWS
                report = step.result()
                left -= len(report) if isinstance(report, Done) else 0
                yield report
                if left:
                    step = worker.submit(_next)
        finally:
            if left:
                worker.shutdown(kill_workers=True)
            else:
                _idle.append(worker)

    def _begin(self, work: Work) -> tuple[Any, Future[Report]]:
        from loky import ProcessPoolExecutor

        while True:
            try:
                worker = _idle.pop()
                return worker, worker.submit(_start, self.shipment, work)
            except BrokenExecutor:
                continue  # it died while idle, which is no row's fault
            except IndexError:
                _idle.append(ProcessPoolExecutor(1, initializer=_prepare, initargs=[os.getpid()]))
                # Not `atexit`: a child of `multiprocessing`, such as a Dagster step, waits for its
                # own children first. The priority is above that of closing the workers' queues.
                Finalize(None, _retire, exitpriority=100)


def _retire() -> None:
    while _idle:
        _idle.pop().shutdown()


def _prepare(parent: int) -> None:
    """Leave Ctrl-C to the run, and end when the run's process does, however that ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow() -> None:
        while os.getppid() == parent:
            time.sleep(REPORT_EVERY)
        os._exit(1)

    threading.Thread(target=follow, name="orca-parent", daemon=True).start()


def _start(shipment: Shipment, work: Work) -> Report:
    _serving[:] = [serve(shipment, work)]
    return _next()


def _next() -> Report:
    return next(_serving[0])
