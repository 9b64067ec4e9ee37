"""What the engine asks of a source."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from orca_core.model.frame import Frame
from orca_core.model.selection import Partition
from orca_core.model.types import Type


@dataclass(frozen=True)
class Pinned:
    """One version of a source."""

    version: Callable[[], str | None]
    """Gives None if the source cannot state one, so that it is read every time."""
    read: Callable[[Partition | None], Frame]
    """The rows of exactly this version. Given a partition, it may leave out other rows."""
    peek: Callable[[], Frame] | None = None
    """The layout, if that is cheaper than the rows."""


class Reader(Protocol):
    """A source's declaration. Only `pin` may touch the outside world."""

    @property
    def kind(self) -> str:
        """The name of the source's class."""

    @property
    def source_id(self) -> str:
        """The name in provenance tokens."""

    @property
    def tag_columns(self) -> Sequence[str]:
        """The declared tags."""

    @property
    def frame(self) -> Frame | None:
        """The rows, if they are in memory."""

    @property
    def types(self) -> Sequence[Type]:
        """The column types that are known without reading."""

    def settings(self) -> object:
        """Everything besides the version that decides the rows, in a form that can be hashed."""

    def expecting(self, names: Collection[str]) -> "Reader":
        """A reader that takes these spellings for headers that differ only in case or spaces."""

    def pin(self) -> Pinned:
        """Look up the current version."""
