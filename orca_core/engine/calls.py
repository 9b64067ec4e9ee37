"""One node's calls in one run: queued, made, and committed as they finish."""

import threading
import time
from collections.abc import Callable
from contextvars import copy_context
from datetime import UTC, datetime
from functools import cached_property

import polars as pl

from orca_core.engine.cache import Cache
from orca_core.engine.dispatcher import Dispatcher, Task
from orca_core.engine.executors import DataFunctionExecutor, LocalExecutor, ProcessExecutor
from orca_core.engine.job import Done, Job
from orca_core.engine.progress import Meter
from orca_core.engine.run import Run
from orca_core.functions.config import resolve_concurrency
from orca_core.functions.environment import package_versions
from orca_core.graph.resolved import ResolvedFunction
from orca_core.store.bucket import Document
from orca_core.store.documents import document_id
from orca_core.store.folders import OutputFolders

_COMMIT_EVERY = 0.3
_COMMIT_BYTES = 32 << 20


def made_with(resolved: ResolvedFunction) -> Document:
    """The code digest and the package versions that calls would have now."""
    code = resolved.code.code
    return {
        "code": code and code.digest,
        "packages": package_versions(code.packages if code else ()),
    }


class Calls:
    """A thread commits finished rows a few times a second, even while a long call runs."""

    def __init__(
        self,
        run: Run,
        resolved: ResolvedFunction,
        cache: Cache,
        on_commit: Callable[[], None] | None,
    ) -> None:
        self._run, self._resolved, self._cache, self._on_commit = run, resolved, cache, on_commit
        node, binding, options = resolved.node, resolved.binding, run.options
        executor = node.function.executor
        if executor is None:
            spread = options.workers and options.workers > 1 and not node.function.is_async
            executor = ProcessExecutor(options.workers) if spread else LocalExecutor()
        assert isinstance(executor, DataFunctionExecutor)
        self._executor = executor
        job = Job(
            binding.callable(),
            binding.arguments,
            binding.is_positional(),
            node.function.outputs,
            node.function.ignore,
            node.function.is_async,
            concurrency=1,
            timeout=node.config.timeout,
            folders=OutputFolders(cache.results.bucket.place),
        )
        self._session = executor.open(
            node.function, job, resolve_concurrency(node.config, options.config)
        )
        proven = not cache.known().is_empty()
        self.dispatcher = Dispatcher(
            self._session, binding.arguments, node.config, self._accept, proven
        )
        self.queued = self.computed = self.cached = 0
        self._finished: list[tuple[pl.Series, Done]] = []
        self._weight = 0
        self._accepting, self._committing = threading.Lock(), threading.Lock()
        self._meter, self._closing = Meter(options.progress), threading.Event()
        self._ticker = threading.Thread(
            target=copy_context().run, args=(self._tick,), name="orca-committer", daemon=True
        )
        self._ticker.start()

    def submit(self, task: Task, cached: int) -> None:
        """Queue rows. Unless the run streams, they may be called only within `finish`."""
        self.queued, self.cached = self.queued + len(task), self.cached + cached
        self.dispatcher.submit(task, inline=self._on_commit is None)

    def is_over(self) -> bool:
        """Whether every queued row is committed, has failed, or was given up."""
        return self.dispatcher.is_idle() and not self._finished

    def finish(self) -> None:
        """Make all calls, and commit all that finished, whatever interrupts them."""
        try:
            self.dispatcher.wait()
        finally:
            self.close()
        self.dispatcher.is_idle()

    def close(self) -> None:
        """Stop calling, and commit what has finished."""
        self._closing.set()
        self.dispatcher.close()
        self._commit()
        self._ticker.join()
        self._show()
        self._meter.close()

    def _accept(self, keys: pl.Series, done: Done) -> None:
        with self._accepting:
            self._finished.append((keys, done))
            self.computed += len(keys)
            self._weight += sum(int(output.estimated_size()) for output in done.outputs)
        if self._weight > _COMMIT_BYTES:
            self._commit()

    def _tick(self) -> None:
        began = time.monotonic()
        try:
            # A stream's consumers wait for commits, so the first ones come sooner.
            while not self._closing.wait(
                min(_COMMIT_EVERY, 0.005 + (time.monotonic() - began) / 8)
                if self._on_commit
                else _COMMIT_EVERY
            ):
                self._session.peek()
                self._commit()
                self._show()
                if self._on_commit:
                    self._on_commit()
        except BaseException as error:
            self.dispatcher.close(error)
            if self._on_commit:
                self._on_commit()

    def _commit(self) -> None:
        with self._committing:
            with self._accepting:
                finished, weight = self._finished[:], self._weight
            if not finished:
                return
            results, parts = self._cache.results, []
            for keys, done in finished:
                record = {**self._record, "files": done.kept}
                self._cache.note_execution(execution := document_id(record), record)
                values = (keys, *done.outputs, done.files)
                part = pl.DataFrame(
                    [s.alias(n) for n, s in zip(results.schema, values, strict=False)]
                )
                constants = zip(
                    list(results.schema.items())[-2:], (done.seconds, execution), strict=True
                )
                parts.append(
                    part.with_columns(pl.lit(v, dtype).alias(n) for (n, dtype), v in constants)
                )
            self._cache.add(results.commit(pl.concat(parts), self._cache.holds))
            with self._accepting:  # only now: an interrupted commit is made again
                del self._finished[: len(finished)]
                self._weight -= weight

    def _show(self) -> None:
        failed = len(self.dispatcher.failures)
        label = self._resolved.node.label or self._resolved.node.default_label()
        self._meter.update(label, self.computed + failed, self.queued, self.cached, failed)

    @cached_property
    def _record(self) -> Document:
        bases = self._cache.check.bases
        return {
            "run_id": self._run.options.run_id,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            **made_with(self._resolved),
            "execution": self._executor.get_execution_data(),
            "git": self._run.git(bases[1]) if self._run.store else {},
            "bases": bases,
        }
