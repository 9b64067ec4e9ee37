"""Showing how far a node's calls have got."""

import logging
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from orca_core.model.display import printable

_BAR_AFTER, _FIRST_LINE, _LINE_EVERY = 0.5, 5.0, 15.0


@dataclass(frozen=True)
class Progress:
    """A node's calls so far."""

    label: str
    done: int
    total: int
    cached: int
    failed: int
    seconds: float

    def __str__(self) -> str:
        rate = self.done / max(self.seconds, 1e-9)
        waiting = self.total - self.done
        left = f", about {waiting / rate:,.0f} s left" if rate and waiting else ""
        failed = f", {self.failed:,} failed" if self.failed else ""
        return (
            f"{printable(self.label)}: {self.done:,} of {self.total:,} calls, {rate:,.2f}/s{left}; "
            f"{self.cached:,} rows cached{failed}"
        )


Listener = Callable[[Progress], None]


class Meter:
    """A bar in a terminal or notebook; elsewhere, or to a listener, an occasional line."""

    def __init__(self, label: str, show: bool | Listener) -> None:
        self._label, self._show = label, show
        self._bar: Any = None
        self._next_line = _FIRST_LINE
        self._interactive = show is True and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._began = time.monotonic()

    def update(self, done: int, total: int, cached: int, failed: int, last: bool = False) -> None:
        """Take the latest counts. A listener always hears the `last`."""
        seconds = time.monotonic() - self._began
        progress = Progress(self._label, done, total, cached, failed, seconds)
        if self._interactive:
            if seconds > _BAR_AFTER:
                self._draw(progress, last)
        elif seconds > self._next_line or (
            last and (callable(self._show) or seconds > _FIRST_LINE)
        ):
            self._next_line = seconds + _LINE_EVERY
            self._say(progress)

    def _say(self, progress: Progress) -> None:
        if callable(self._show):
            self._show(progress)
        elif self._show and (logger := logging.getLogger("orca")).hasHandlers():
            logger.info("%s", progress)
        elif self._show:
            print(progress, file=sys.stderr)

    def _draw(self, progress: Progress, last: bool) -> None:
        if self._bar is None:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc=printable(self._label), initial=progress.done, unit="call")
        self._bar.total = progress.total
        self._bar.set_postfix(cached=progress.cached, failed=progress.failed, refresh=False)
        self._bar.update(progress.done - self._bar.n)
        self._bar.refresh()
        if last:
            self._bar.close()
