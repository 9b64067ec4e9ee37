"""What cells show about their decimal and thousands marks."""

from dataclasses import dataclass

import polars as pl

_OTHER = {".": ",", ",": "."}


def grouping(mark: str) -> str:
    """A pattern for what may separate thousands where `mark` is the decimal mark."""
    return f"[{_OTHER[mark]} '\u2019\u00a0\u202f]"


def is_number(text: pl.Series, mark: str) -> pl.Series:
    """Mark the cells that are numbers with this decimal mark."""
    groups = f"[1-9][0-9]{{0,2}}({grouping(mark)}[0-9]{{3}})+"
    digits = f"({groups}|[0-9]+)([{mark}][0-9]*)?|[{mark}][0-9]+"
    return text.str.contains(f"^[+-]?(({digits})([eE][+-]?[0-9]+)?|(?i-u:nan|inf|infinity))$")


@dataclass(frozen=True)
class Evidence:
    """The decimal marks that some cell needs, and whether one such as `1.234,5` shows grouping."""

    marks: frozenset[str]
    grouped: bool

    @classmethod
    def of(cls, text: pl.Series) -> "Evidence":
        """Gather it from the cells that are numbers under one mark only."""
        point = is_number(text, ".")
        telling = point != is_number(text, ",")
        marks = frozenset("." if fits else "," for fits in point.filter(telling).unique())
        return cls(marks, text.filter(telling).str.contains("[.,][0-9]{3}[.,]").any())
