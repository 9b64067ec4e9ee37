"""Find the header among a table's first rows, and match it to the names that the program uses."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from orca_core.errors import SourceError, choices

SEARCHED_ROWS = 50

Row = Sequence[str]


def width(row: Row) -> int:
    """The number of cells up to the last one that holds something."""
    count = len(row)
    while count and not row[count - 1].strip():
        count -= 1
    return count


def rows_to_skip(header_row: int | None) -> int:
    """The number of rows above the one that the user named."""
    if header_row is not None and header_row < 1:
        raise SourceError(
            f"header_row= counts from 1, as editors do, so it cannot be {header_row}."
        )
    return (header_row or 1) - 1


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


@dataclass(frozen=True)
class Names:
    """The column names that the program uses."""

    tags: Sequence[str]
    columns: Sequence[str] | None
    typed: Collection[str]
    expected: Collection[str]

    @cached_property
    def required(self) -> list[str]:
        """The names that the header must hold."""
        return [*self.tags, *(self.columns or ()), *self.typed]

    @cached_property
    def _required_keys(self) -> set[str]:
        return set(map(_key, self.required))

    def count_in(self, row: Row) -> int:
        """How many of the required names a row holds."""
        return len(self._required_keys.intersection(map(_key, row)))

    def are_in(self, row: Row) -> bool:
        """Whether a row holds every required name."""
        return self.count_in(row) == len(self._required_keys)

    def find_header(self, rows: Sequence[Row]) -> int | None:
        """The index of the row most like a header, or `None` if all are blank."""
        filled = [index for index, row in enumerate(rows) if width(row)]
        if not filled:
            return None
        # A title or a note may hold a name too, but it is narrower than the header.
        named = [(count, width(rows[i]), -i) for i in filled if (count := self.count_in(rows[i]))]
        if named:
            return -max(named)[2]
        wide = [index for index in filled if width(rows[index]) > 1]
        if 2 * len(wide) >= len(filled) and not any(c.strip().isdigit() for c in rows[wide[0]]):
            return wide[0]
        return filled[0]

    def refuse_values(self, header: Row, place: str) -> None:
        """Raise if a header that was only guessed is more likely the first row of values."""
        if not self.required and all(re.fullmatch("[-+0-9.,eE ]*[0-9] *", c) for c in header if c):
            raise SourceError(
                f"{place} holds only numbers. Add a header above it or, if it is one, say so with "
                "header_row=."
            )

    def select(self, header: Row, place: str) -> dict[str, int]:
        """The name and position of each wanted column, in the file's order."""
        found = self._respell([cell.strip() for cell in header[: width(header)]])
        for name in self.required:
            if name not in found:
                raise SourceError(
                    f"{place}: the header has no column {name!r}. "
                    f"{choices(name, filter(None, found))} "
                    "If this is not the header, pass header_row=."
                )
        wanted = None if self.columns is None else {*self.tags, *self.columns}
        positions: dict[str, int] = {}
        for position, name in enumerate(found):
            if name and (wanted is None or name in wanted):
                if name in positions:
                    raise SourceError(
                        f"{place}: columns {positions[name] + 1} and {position + 1} are both named "
                        f"{name!r}. Rename one, or leave both out with columns=."
                    )
                positions[name] = position
        return positions

    def _respell(self, header: Row) -> list[str]:
        # A name that is there as written claims no other header: `t` and `T` may both exist.
        known = {*self.required, *self.expected}
        spelling = {_key(name): name for name in sorted(known.difference(header))}
        return [cell if cell in known else spelling.get(_key(cell), cell) for cell in header]

    def unnamed(self, header: Row, taken: Iterable[str]) -> dict[str, int]:
        """Names for the columns with an empty header cell, such as the index that pandas writes."""
        if self.columns is not None:
            return {}
        gaps = {f"column_{i + 1}": i for i in range(width(header)) if not header[i].strip()}
        clashes = set(taken)
        return {name + "_" * (name in clashes): position for name, position in gaps.items()}
