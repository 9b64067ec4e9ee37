"""Showing how far a node's calls have got."""

import logging
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from orca_core.model.display import printable

_BAR_AFTER, _LINE_EVERY = 0.5, 15.0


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
        left = f", about {(self.total - self.done) / rate:,.0f} s left" if rate else ""
        failed = f", {self.failed:,} failed" if self.failed else ""
        return (
            f"{printable(self.label)}: {self.done:,} of {self.total:,} calls, {rate:,.2f}/s{left}; "
            f"{self.cached:,} rows cached{failed}"
        )


Listener = Callable[[Progress], None]


class Meter:
    """A bar in a terminal or notebook; elsewhere, or to a listener, an occasional line."""

    def __init__(self, show: bool | Listener) -> None:
        self._show = show
        self._bar: Any = None
        self._next_line = _LINE_EVERY if show is True else _LINE_EVERY / 3
        self._interactive = show is True and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._began = time.monotonic()

    def update(self, label: str, done: int, total: int, cached: int, failed: int) -> None:
        """Take the latest counts."""
        progress = Progress(label, done, total, cached, failed, time.monotonic() - self._began)
        if self._interactive and progress.seconds > _BAR_AFTER:
            self._draw(progress)
        elif self._show and progress.seconds > self._next_line:
            self._next_line = progress.seconds + _LINE_EVERY
            if callable(self._show):
                self._show(progress)
            elif (logger := logging.getLogger("orca")).hasHandlers():
                logger.info("%s", progress)
            else:
                print(progress, file=sys.stderr)

    def close(self) -> None:
        """Leave the bar as it stands."""
        if self._bar is not None:
            self._bar.close()

    def _draw(self, progress: Progress) -> None:
        if self._bar is None:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc=printable(progress.label), initial=progress.done, unit="call")
        self._bar.total = progress.total
        self._bar.set_postfix(cached=progress.cached, failed=progress.failed, refresh=False)
        self._bar.update(progress.done - self._bar.n)
        self._bar.refresh()
