"""How a node's calls are made. None of it is part of a result's key."""

import math
import os
import re
from dataclasses import dataclass
from enum import Enum
from typing import Literal

from orca_core.errors import InputValidationError

_SECONDS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hour": 3600, "d": 86400, "day": 86400}


class ExecutorType(Enum):
    """Which runner evaluates a pipeline."""

    SYNCHRONOUS = "synchronous"
    ASYNC_CHANNELS = "async_channels"


@dataclass(frozen=True)
class PipelineConfig:
    """The runner, the chunks that a channel buffers, and the default for calls in flight."""

    executor: ExecutorType = ExecutorType.SYNCHRONOUS
    channel_buffer_size: int = 64
    default_max_concurrency: int | None = None

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "executor", ExecutorType(self.executor))
        except ValueError:
            raise InputValidationError(
                f"executor is {self.executor!r}. Give 'synchronous' or 'async_channels'. "
                "An executor such as RayExecutor goes on a pod."
            ) from None
        require_count("channel_buffer_size", self.channel_buffer_size, 1, optional=False)
        require_count("default_max_concurrency", self.default_max_concurrency, 1)


@dataclass(frozen=True)
class NodeConfig:
    """Limits on one function's calls, and what a failed row does to the run."""

    max_concurrency: int | None = None
    retries: int = 0
    backoff: float = 0.5
    """Seconds before the first retry; each later one waits twice as long, up to a minute."""
    timeout: float | None = None
    rate_limit: str | None = None
    max_calls: int | None = None
    on_error: Literal["raise", "skip"] = "raise"

    def __post_init__(self) -> None:
        require_count("max_concurrency", self.max_concurrency, 1)
        require_count("retries", self.retries, 0, optional=False)
        require_count("max_calls", self.max_calls, 0)
        if self.timeout is not None and not (_is_seconds(self.timeout) and self.timeout):
            raise InputValidationError(f"timeout is {self.timeout!r}. Give seconds above zero.")
        if not _is_seconds(self.backoff):
            raise InputValidationError(f"backoff is {self.backoff!r}. Give seconds, 0 or more.")
        if self.on_error not in ("raise", "skip"):
            raise InputValidationError(f"on_error is {self.on_error!r}. Give 'raise' or 'skip'.")
        self.interval()

    def interval(self) -> float:
        """The seconds that `rate_limit` puts between two calls."""
        if self.rate_limit is None:
            return 0.0
        match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*/\s*(\w+)\s*", str(self.rate_limit))
        if not match or match[2] not in _SECONDS or not float(match[1]):
            raise InputValidationError(
                f"rate_limit is {self.rate_limit!r}. Give calls per s, min, hour or day: '500/min'."
            )
        return _SECONDS[match[2]] / float(match[1])


def resolve_concurrency(node_config: NodeConfig, pipeline_config: PipelineConfig) -> int | None:
    """The limit on a node's calls in flight. None leaves it to the executor."""
    return node_config.max_concurrency or pipeline_config.default_max_concurrency


def worker_count(workers: int | None) -> int:
    """`workers`, or else the number of cores that this process may use."""
    require_count("workers", workers, 1)
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return workers or usable or 1


def require_count(name: str, value: int | None, least: int, *, optional: bool = True) -> None:
    """Refuse a setting that is not a whole number of at least `least`, or an optional None."""
    if not (value >= least if isinstance(value, int) else optional and value is None):
        raise InputValidationError(f"{name} is {value!r}. Give a whole number, {least} or more.")


def _is_seconds(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < math.inf
