"""Every error that the library raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class OrcaError(Exception):
    """Base of all errors that describe a user's mistake or a fault outside the library."""


class InputValidationError(OrcaError, ValueError):
    """Streams, columns or settings that do not fit together."""


class UnsupportedTypeError(OrcaError, TypeError):
    """A type or value that cannot be stored or hashed exactly."""


class FingerprintError(OrcaError):
    """Code whose identity cannot be taken, or that differs in a worker."""


class SourceError(OrcaError):
    """A source that is missing, unreadable, ambiguous or changing while it is read."""


class NotFoundError(OrcaError, LookupError):
    """A label, run, dataset or record that does not exist."""


class StoreError(OrcaError):
    """A store that cannot be opened, read or written."""


class DamagedStoreError(StoreError):
    """A file of the store that is missing or does not match its checksum."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(path, problem)
        self.path = path
        self.problem = problem

    def __str__(self) -> str:
        return (
            f"The store's file {self.path} is {self.problem}. "
            "Run `orca check --repair`, then run the pipeline again."
        )


class CallLimitError(OrcaError):
    """A node that would need more calls than its `max_calls` allows."""


class RowsFailedError(OrcaError):
    """Some rows failed. The others are stored, and `report` tells what happened to each node."""

    def __init__(self, message: str, report: Any = None) -> None:
        super().__init__(message)
        self.report = report


def choices(name: str, known: Iterable[str]) -> str:
    """End a "no such name" message: the names that do exist, and the nearest one."""
    names = list(known)
    listed = ", ".join(map(repr, names[:30])) + (", ..." if len(names) > 30 else "")
    nearest = get_close_matches(str(name), names, n=1)
    return f"Available: {listed or 'none'}." + (f" Did you mean {nearest[0]!r}?" if nearest else "")
