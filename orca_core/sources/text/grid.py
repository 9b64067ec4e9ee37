"""The cells below a header while they are still text, and how the user says they are written."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from orca_core.errors import SourceError
from orca_core.sources.text.marks import Evidence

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
        if self.date_format is not None and "%" not in self.date_format:
            raise SourceError(
                f"date_format= takes strftime codes, as in '%d/%m/%Y', not {self.date_format!r}."
            )
        if isinstance(self.null_values, str):
            raise SourceError(f"null_values= takes a list, such as [{self.null_values!r}].")


@dataclass(frozen=True)
class Grid:
    """The rows below a header. Blank ones are still there, so that `place` can name a row.

    The columns of `cells` are not named by the header: Polars takes some names for patterns.
    """

    cells: pl.DataFrame
    positions: Mapping[str, int]  # of the wanted columns
    notation: Notation
    place: Callable[[int], str]
    stored_numbers: pl.DataFrame | None = None  # where a workbook holds a number and not text

    @cached_property
    def evidence(self) -> Evidence:
        """What the wanted columns together show about the decimal mark."""
        return Evidence.of(pl.concat(column.text for column in self.columns()).str.strip_chars())

    def columns(self, tags: Collection[str] = ()) -> list["Column"]:
        """The wanted columns."""
        return [
            Column(name, self.cells.to_series(position), self, name in tags)
            for name, position in self.positions.items()
        ]


@dataclass(frozen=True)
class Column:
    """One column of a grid."""

    name: str
    text: pl.Series
    grid: Grid
    is_tag: bool

    def error(self, where: pl.Series, problem: str) -> SourceError:
        """The error for the first cell that `where` marks."""
        row = where.arg_true()[0]
        value = self.text[row]
        shown = repr(value[:60]) + "..." * (len(value) > 60)
        return SourceError(f"{self.grid.place(row)}, column {self.name!r}: {shown} {problem}.")

    def refuse(self, where: pl.Series, problem: str) -> None:
        """Raise if `where` marks any cell."""
        if where.any():
            raise self.error(where, problem)

    def unread(self, values: pl.Series) -> pl.Series:
        """Mark the cells that hold something, of which `values` made nothing."""
        return values.is_null() & self.text.is_not_null()

    def is_mostly(self, fitting: pl.Series) -> bool:
        """Whether the marked cells are enough to decide the column's type."""
        return 2 * int(fitting.sum()) >= self.text.count() > 0

    def declare(self, kind: str) -> str:
        """The option that gives this column a type, for messages."""
        return f"schema={{{self.name!r}: {kind}}}"
