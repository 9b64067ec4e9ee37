"""The cells below a header while they are still text, and how the user says they are written."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import polars as pl

from orca_core.errors import SourceError

MAX_UNPACKED_BYTES = 2**30


def check_unpacked_size(size: int, name: str) -> None:
    """Refuse an archive that would fill the memory."""
    if size > MAX_UNPACKED_BYTES:
        raise SourceError(
            f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes. "
            "Save it as plain CSV or Parquet."
        )


@dataclass(frozen=True)
class Notation:
    """How values are written. `None` leaves it to the cells to show."""

    decimal: str | None
    date_format: str | None
    null_values: Collection[str] | None
    separator: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise SourceError(f"decimal= must be '.' or ',', not {self.decimal!r}.")
        if isinstance(self.null_values, str):
            raise SourceError(f"null_values= takes a list, such as [{self.null_values!r}].")


@dataclass(frozen=True)
class Grid:
    """The wanted columns as text. Blank rows are still there, so that `place` can name a row."""

    cells: pl.DataFrame
    notation: Notation
    place: Callable[[int], str]
    stored_numbers: pl.DataFrame | None = None  # where a workbook holds a number and not text


@dataclass(frozen=True)
class Column:
    """One column of a grid, with its missing values as nulls."""

    text: pl.Series
    grid: Grid
    is_tag: bool

    def refuse(self, where: pl.Series, problem: str) -> None:
        """Raise for the first cell that `where` marks, if it marks any."""
        if where.any():
            row = where.arg_true()[0]
            value = self.text[row]
            shown = repr(value[:60]) + "..." * (len(value) > 60)
            raise SourceError(
                f"{self.grid.place(row)}, column {self.text.name!r}: {shown} {problem}."
            )

    def unread(self, values: pl.Series) -> pl.Series:
        """Mark the cells that hold something, of which `values` made nothing."""
        return values.is_null() & self.text.is_not_null()

    def is_mostly(self, fitting: pl.Series) -> bool:
        """Whether the marked cells are enough to decide the column's type."""
        return 2 * int(fitting.sum()) >= self.text.count() > 0

    def declare(self, kind: str) -> str:
        """The option that gives this column a type, for messages."""
        return f"schema={{{self.text.name!r}: {kind}}}"
