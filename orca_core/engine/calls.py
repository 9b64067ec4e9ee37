"""One node's calls in one run: queued, made, and committed as they finish."""

import math
import threading
import time
from collections.abc import Callable
from contextvars import copy_context
from datetime import UTC, datetime

import polars as pl

from orca_core.engine.backlog import GIVE_UP_AFTER, Backlog
from orca_core.engine.cache import Cache
from orca_core.engine.committer import Committer
from orca_core.engine.dispatcher import Dispatcher
from orca_core.engine.executors import DataFunctionExecutor, LocalExecutor, ProcessExecutor
from orca_core.engine.job import Failure, Job
from orca_core.engine.progress import Meter
from orca_core.engine.run import Run
from orca_core.engine.task import Task
from orca_core.errors import InputValidationError
from orca_core.functions.config import resolve_concurrency
from orca_core.functions.environment import package_versions
from orca_core.functions.function import PythonDataFunction
from orca_core.graph.resolved import ResolvedFunction
from orca_core.model.indexing import locate
from orca_core.store.bucket import Document
from orca_core.store.results import KEY

_TICK, _FIRST_TICK = 0.3, 0.01


def made_with(resolved: ResolvedFunction) -> Document:
    """The code digest and the package versions that calls would have now."""
    code = resolved.code.code
    return {
        "code": code and code.digest,
        "packages": package_versions(code.packages if code else ()),
    }


class Calls:
    """A thread commits finished rows a few times a second, even while a long call runs.

    A node that streams passes `on_news`, which is told when rows have been committed or failed.
    """

    def __init__(
        self,
        run: Run,
        resolved: ResolvedFunction,
        cache: Cache,
        on_news: Callable[[], None] | None,
    ) -> None:
        self._run, self._resolved, self._cache, self._on_news = run, resolved, cache, on_news
        node, options = resolved.node, run.options
        self._executor = _executor_of(node.function, options.workers)
        job = Job.of(resolved.binding, cache.results.bucket.place, node.config.timeout)
        limit = resolve_concurrency(node.config, options.config)
        self._session = session = self._executor.open(node.function, job, limit)
        self._backlog = Backlog(node.config, self._patience(), session.width)
        self._committer = Committer(cache, self._describe, session.serial)
        self._wake, self._closed, self._ended = threading.Event(), False, False
        self.dispatcher = Dispatcher(
            session,
            job.arguments,
            self._backlog,
            self._committer.accept,
            self._wake.set if on_news else lambda: None,
        )
        self._queued: list[pl.Series] = []
        self._cached = 0
        self._meter = Meter(node.label or node.default_label(), options.progress)
        self._ticker = threading.Thread(
            target=copy_context().run, args=[self._tick], name="orca-committer", daemon=True
        )
        self._ticker.start()

    @property
    def computed(self) -> int:
        """How many rows have got a result."""
        return self._committer.accepted

    @property
    def failures(self) -> dict[int, Failure]:
        """The rows that have failed for good, by key."""
        return self._backlog.failures

    @property
    def gave_up(self) -> bool:
        """Whether rows were left uncalled because the first ones all failed."""
        return self._backlog.gave_up

    def submit(self, task: Task, cached: int) -> None:
        """Queue rows. Unless the node streams, they may be called only within `finish`."""
        self._queued.append(task.keys)
        self._cached += cached
        self.dispatcher.submit(task, inline=self._on_news is None)

    def is_over(self) -> bool:
        """Whether every queued row is committed, has failed, or was given up."""
        return self.dispatcher.is_idle() and self._committer.is_empty()

    def owes(self, keys: pl.Series) -> bool:
        """Whether any of these keys is queued here, and has yet to be committed or to fail."""
        if self.is_over():
            return False
        keys = keys.filter(locate(keys, pl.concat(self._queued[:])).is_not_null())
        keys = keys.filter(locate(keys, self._cache.known()[KEY]).is_null())
        return any(key not in self.failures for key in keys)

    def finish(self) -> None:
        """Make all calls, and commit all that finished, whatever interrupts them."""
        try:
            self.dispatcher.wait()
            self.close()  # here too, so that it is done again if Ctrl-C strikes within it
        finally:
            self.close()

    def close(self) -> None:
        """Stop calling, and commit what has finished."""
        if self._ended:
            return
        try:
            self.dispatcher.close()
        finally:
            self._closed = True
            self._wake.set()
            self._committer.close()
            self._ticker.join()
            self._ended = True
            self._resolved.note_calls_ended()
            self._show(last=True)

    def _tick(self) -> None:
        try:
            self._committer.prepare()
            # A stream's consumers wait for commits, so its first ones come sooner.
            pause = _FIRST_TICK if self._on_news else _TICK
            while not self._closed:
                self._wake.wait(pause)
                self._wake.clear()
                if not self._closed:
                    began = time.monotonic()
                    self._session.peek()
                    self._committer.commit()
                    self._show()
                    self._tell()
                    spent = time.monotonic() - began
                    pause = min(pause * 1.5, max(_TICK - spent, _TICK / 3))
        except BaseException as error:
            self.dispatcher.stop(error)
            self._tell()

    def _tell(self) -> None:
        if self._on_news:
            self._on_news()

    def _show(self, last: bool = False) -> None:
        failed, total = len(self.failures), sum(map(len, self._queued[:]))
        self._meter.update(self.computed + failed, total, self._cached, failed, last)

    def _patience(self) -> float:
        """How many rows may fail before any has succeeded."""
        node, run = self._resolved.node, self._run
        if self._cache.known().is_empty():
            return GIVE_UP_AFTER
        # The function has worked before, so rows that are known to be bad say nothing against it.
        address = run.address(node)
        if node.config.on_error == "skip" or not (run.store and address):
            return math.inf
        head = run.store.catalog.head(address, "failures")
        known_bad = run.replay.snapshot(head.snapshot).rows if head and head.snapshot else 0
        return GIVE_UP_AFTER + known_bad

    def _describe(self) -> Document:
        bases = self._cache.check.bases
        return {
            "run_id": self._run.options.run_id,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            **made_with(self._resolved),
            "execution": self._executor.get_execution_data(),
            "git": self._run.git(bases[1]) if self._run.store else {},
            "bases": bases,
        }


def _executor_of(function: PythonDataFunction, workers: int | None) -> DataFunctionExecutor:
    """`workers` leaves `async def` functions be: they wait, and gain nothing from processes."""
    if function.executor is None:
        spread = workers and workers > 1 and not function.is_async
        return ProcessExecutor(workers) if spread else LocalExecutor()
    if not isinstance(function.executor, DataFunctionExecutor):
        raise InputValidationError(
            f"The executor of {function.name!r} must be a subclass of orca.DataFunctionExecutor."
        )
    return function.executor
