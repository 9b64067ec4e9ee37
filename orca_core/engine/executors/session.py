"""A session is one node's calls on one executor. The one here stays in this process."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from orca_core.engine.calling import Caller, Chunk
from orca_core.engine.concurrency import ends_within, in_daemon
from orca_core.engine.job import Done, Job, TimedOut, Work

Deliver = Callable[[Done], None]
DEFAULT_CONCURRENCY = 16
_MOST_ASYNC_LANES, _CHUNKS_TO_FILL = 1024, 8


class Session(ABC):
    """Makes the calls for chunks of rows."""

    width = 1
    """How many calls may be under way at once."""
    lanes = 1
    """How many chunks may be."""
    overlap = 1
    """How many calls of one chunk are meant to be."""
    chunk_seconds = 0.2
    """How long a chunk should take, given what it costs to start one."""
    timeout: float | None = None
    """The seconds that a chunk may take, which must then be a single call."""
    serial = False
    """Whether calls are made one by one in this process, at best on the thread that waits."""
    batches = True
    """Whether a call can take many rows."""

    @abstractmethod
    def run(self, work: Work, deliver: Deliver) -> None:
        """Make the calls, and deliver rows as they finish. May raise `WorkerLost` or `TimedOut`."""

    def peek(self) -> None:  # noqa: B027
        """Have what has finished by now delivered, if `run` cannot do that on its own."""

    @abstractmethod
    def stop(self) -> None:
        """Have every `run` return as soon as it can."""


class InProcessSession(Session):
    """Calls on this process's threads, or on its event loop for an `async def` function.

    `route` stands in for the function, and takes one row's arguments by name.
    """

    def __init__(
        self, job: Job, limit: int | None, route: Callable[..., Any] | None = None
    ) -> None:
        if job.is_async:
            # One slow call holds up its chunk, so there are more chunks than would fill the slots.
            self.width = limit or DEFAULT_CONCURRENCY
            self.lanes = min(self.width, _MOST_ASYNC_LANES)
            self.overlap = math.ceil(self.width / _CHUNKS_TO_FILL)
        else:
            self.width = self.lanes = limit or 1
            self.timeout, self.serial = job.timeout, self.lanes == 1 and not route
        self.batches = route is None
        self._caller = Caller(replace(job, concurrency=self.width), route)
        self._open: dict[Chunk, Deliver] = {}
        self._stopped = False

    def run(self, work: Work, deliver: Deliver) -> None:
        chunk = Chunk(self._caller, work)
        self._open[chunk] = deliver  # and it stays there if Ctrl-C strikes, for the last `peek`
        if self._stopped:
            chunk.stop()
        if self.timeout is None:
            chunk.run()
        elif not ends_within(self.timeout, in_daemon(chunk.run)):
            del self._open[chunk]
            chunk.drain(deliver)
            raise TimedOut(
                f"no result after {self.timeout} s. The call's thread cannot be stopped and was "
                "given up; a ProcessExecutor would have ended it."
            )
        chunk.drain(deliver)
        del self._open[chunk]

    def peek(self) -> None:
        for chunk, deliver in self._open.copy().items():
            chunk.drain(deliver)

    def stop(self) -> None:
        self._stopped = True
        for chunk in self._open.copy():
            chunk.stop()
