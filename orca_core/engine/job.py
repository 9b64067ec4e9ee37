"""What passes between a run and whichever thread, process or machine makes its calls."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from orca_core.functions.binding import Argument, Binding
from orca_core.functions.outputs import Outputs
from orca_core.functions.secrets import redact
from orca_core.model.locations import Place, places
from orca_core.store.folders import OutputFolders

_MAX_TEXT = 20_000


@dataclass(frozen=True)
class Job:
    """How to call one node's function."""

    function: Callable[..., Any]
    arguments: tuple[Argument, ...]
    positional: bool
    outputs: Outputs
    ignore: tuple[str, ...]
    is_async: bool
    timeout: float | None
    folders: OutputFolders
    concurrency: int = 1
    """For an `async def` function, the calls that one process may have in flight."""
    places: tuple[Place, ...] = field(default_factory=places)
    """They tell a worker how to reach files at URLs."""

    @classmethod
    def of(cls, binding: Binding, place: Place, timeout: float | None = None) -> "Job":
        """The job of a bound function whose output folders go to the store at `place`."""
        function = binding.function
        return cls(
            binding.callable(),
            binding.arguments,
            binding.is_positional(),
            function.outputs,
            function.ignore,
            function.is_async,
            timeout,
            OutputFolders(place),
        )


@dataclass(frozen=True)
class Work:
    """A chunk of rows to call. It is pickled as Arrow buffers."""

    columns: list[pl.Series]
    """One per argument, in storage form. A constant has one value."""
    size: int
    batch: int | None


@dataclass(frozen=True)
class Failure:
    """Why a row has no result, as text: not every exception survives pickling."""

    error: str
    traceback: str = ""
    final: bool = False
    """Whether another attempt would be no use."""

    @classmethod
    def of(cls, error: BaseException, final: bool = False) -> "Failure":
        """Describe an exception, without secrets and without the engine's own frames."""
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("orca_core."):
            frames = frames.tb_next
        summary = "".join(traceback.format_exception_only(error)).strip()
        lines = "".join(traceback.format_exception(type(error), error, frames))
        return cls(_storable(summary)[:_MAX_TEXT], _storable(lines)[-_MAX_TEXT:], final)


@dataclass(frozen=True)
class Done:
    """The rows of one `Work` that finished since it last reported."""

    rows: pl.Series
    """The positions of those that succeeded."""
    outputs: list[pl.Series]
    files: pl.Series
    """For each of `rows`, the files that its result rests on."""
    seconds: float
    """The mean time per row."""
    failures: dict[int, Failure] = field(default_factory=dict)
    kept: dict[str, str | None] = field(default_factory=dict)
    """The digests of files that were read once and kept, which count for every row."""

    def __len__(self) -> int:
        return len(self.rows) + len(self.failures)


class WorkerLost(Exception):
    """A worker ended before its work did."""


class TimedOut(Exception):
    """A call outlasted its timeout, and its worker was stopped or given up."""


def _storable(text: str) -> str:
    return redact(text).encode(errors="backslashreplace").decode()
