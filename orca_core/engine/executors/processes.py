"""Calls in worker processes on this machine."""

import os
import signal
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import BrokenExecutor, wait
from typing import Any

from orca_core.engine.executors.base import Session
from orca_core.engine.executors.remote import (
    REPORT_EVERY,
    RemoteExecutor,
    RemoteSession,
    Report,
    Shipment,
    serve,
)
from orca_core.engine.job import Done, Job, Work, WorkerLost
from orca_core.functions.config import require_count
from orca_core.functions.function import PythonDataFunction

_idle: list[Any] = []
"""Warm workers. Each is a pool of its own, so that its death takes no other's work with it."""
_serving: list[Iterator[Report]] = []


class ProcessExecutor(RemoteExecutor):
    """Calls in `workers` processes, for functions that hold the GIL. Workers stay warm."""

    executor_type_id = "processes.v0"

    def __init__(self, workers: int | None = None) -> None:
        require_count("workers", workers, 1)
        self.workers = workers or os.cpu_count() or 1

    def get_execution_data(self) -> dict[str, Any]:
        return {**super().get_execution_data(), "workers": self.workers}

    def open(self, function: PythonDataFunction, job: Job, limit: int | None) -> Session:
        return _ProcessSession(job, self.workers, limit)


class _ProcessSession(RemoteSession):
    def reports(self, work: Work) -> Generator[Report, None, None]:
        from loky import ProcessPoolExecutor

        try:
            worker = _idle.pop()
        except IndexError:
            worker = ProcessPoolExecutor(1, initializer=_prepare, initargs=(os.getpid(),))
        remaining = work.size
        try:
            step = worker.submit(_start, self.shipment, work)
            while True:
                while not wait([step], REPORT_EVERY * 2).done:
                    yield False
                report = step.result()
                if isinstance(report, Done):
                    remaining -= len(report.rows) + len(report.failures)
                if remaining:
                    step = worker.submit(_next)
                yield report
                if not remaining:
                    return
        except BrokenExecutor as error:
            raise WorkerLost(_exit_codes(error)) from None
        finally:
            if remaining:
                worker.shutdown(kill_workers=True)
            else:
                _idle.append(worker)


def _exit_codes(error: BaseException) -> str:
    _, found, codes = str(error).partition("exit codes of the workers are ")
    return f"its process ended with {codes.splitlines()[0]}" if found else "its process ended"


def _prepare(parent: int) -> None:
    """Leave Ctrl-C to the run, and end when the run's process does, however that ends."""
    import psutil

    def follow() -> None:
        psutil.Process(parent).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, name="orca-parent", daemon=True).start()


def _start(shipment: Shipment, work: Work) -> Report:
    _serving[:] = [serve(shipment, work)]
    return _next()


def _next() -> Report:
    return next(_serving[0])
