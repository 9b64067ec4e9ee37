"""Which rows are called next, and when: pacing, retries, bisection, and giving up."""

import heapq
import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count

from orca_core.engine.job import Failure
from orca_core.engine.task import Task
from orca_core.functions.config import NodeConfig

GIVE_UP_AFTER = 50
_LONGEST_BACKOFF = 60.0
_GOLDEN_RATIO = 0.618


class Backlog:
    """One node's uncalled rows. It has no thread, lock or clock of its own.

    Until a call succeeds, the function is on trial: `patience` failed rows end it.
    """

    def __init__(self, config: NodeConfig, patience: float, width: int) -> None:
        self._config, self._interval = config, config.interval()
        self._patience, self._width = patience, width
        self._ready: deque[Task] = deque()
        self._delayed: list[tuple[float, int, Task]] = []
        self._numbers = count()
        self._first_calls, self._not_before = 0, 0.0
        self._any_failed = False
        self.failures: dict[int, Failure] = {}
        """By key."""

    def __bool__(self) -> bool:
        """Whether there are rows to call, now or later."""
        return bool(self._ready or self._delayed) and not self.gave_up

    @property
    def gave_up(self) -> bool:
        """Whether rows are left uncalled because too many have failed."""
        return len(self.failures) >= self._patience and bool(self._ready or self._delayed)

    def add(self, task: Task) -> None:
        """Queue rows behind the others."""
        self._ready.append(task)

    def delay(self, now: float, busy: bool) -> float | None:
        """The seconds until `take` may be called, or None if only news can change that."""
        while self._delayed and self._delayed[0][0] <= now:
            self._ready.appendleft(heapq.heappop(self._delayed)[2])
        if not self:
            return None
        tried_enough = self._first_calls >= max(self._patience, self._width)
        awaits_verdict = tried_enough and (busy or self._delayed)
        if self._ready and not (self._ready[0].fresh and awaits_verdict):
            return max(self._not_before - now, 0.0)
        return self._delayed[0][0] - now if self._delayed else None

    def take(self, now: float, calls_of: Callable[[Task], int]) -> Task:
        """The next chunk, of as many calls as `calls_of` says unless the rate is limited."""
        task, start = self._ready.popleft(), 0
        size = (1 if self._interval else calls_of(task)) * (task.batch or 1)
        if task.fresh and self._any_failed and self._first_calls > self._patience / 2:
            # Bad rows often lie together, so look elsewhere before giving up on the function.
            start = int(max(len(task) - size, 0) * (self._first_calls * _GOLDEN_RATIO % 1))
        if size < len(task):
            task, rest = task.split(size, start)
            self._ready.appendleft(rest)
        self._first_calls += task.calls if task.fresh else 0
        self._not_before = now + self._interval
        return replace(task, fresh=False)

    def succeeded(self) -> None:
        """End the trial."""
        self._patience = math.inf

    def failed(self, now: float, task: Task, failures: Mapping[int, Failure]) -> None:
        """Try rows again, or in smaller batches so that a bad one fails alone, or record them."""
        self._any_failed = True
        again = [row for row, failure in failures.items() if not failure.final]
        batch = min(task.batch or 1, len(task))
        if task.retries < self._config.retries:
            pause = min(self._config.backoff * 2 ** min(task.retries, 64), _LONGEST_BACKOFF)
            self._requeue(now + pause, replace(task.take(again), retries=task.retries + 1))
        elif batch > 1:
            self._requeue(now, replace(task.take(again), batch=math.ceil(batch / 2)))
        else:
            again = []
        self.failures.update({task.keys[row]: failures[row] for row in failures.keys() - again})

    def lost(self, now: float, rest: Task, of: Task, why: str) -> None:
        """Narrow down which of the `rest` of a chunk killed its worker, if any did."""
        if of.calls > 1:
            self._requeue(now, replace(rest, most=len(of) // 4))
        elif not of.suspect:
            self._requeue(now, replace(rest, suspect=True))
        else:
            fatal = Failure(f"The call killed its worker twice: {why}")
            self.failed(now, rest, dict.fromkeys(range(len(rest)), fatal))

    def _requeue(self, when: float, task: Task) -> None:
        if len(task):
            heapq.heappush(self._delayed, (when, next(self._numbers), task))
