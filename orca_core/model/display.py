"""Small tables for terminals and notebooks. Users' text stays text in both."""

import html
from collections.abc import Sequence
from unicodedata import combining, east_asian_width

Rows = Sequence[Sequence[object]]
Table = tuple[str, Sequence[str], Rows, Sequence[str]]
"""A title, a header, rows and notes."""


class Figure(str):
    """A number that is spelled already, and still lines up as one."""


class Tabular:
    """What prints as a table."""

    def _table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return text_table(*self._table())

    def _repr_html_(self) -> str:
        return html_table(*self._table())


def printable(value: object, width: int | None = None) -> str:
    """A value on one line, with control characters spelled out, cut to `width`."""
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    text = f"{value:.2f}" if isinstance(value, float) else str(value)
    text = text if width is None or len(text) <= width else text[: width - 1] + "…"
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def width_of(text: str) -> int:
    """How many columns of a terminal `text` takes."""
    return sum(0 if combining(c) else 1 + (east_asian_width(c) in "WF") for c in text)


def text_table(title: str, header: Sequence[str], rows: Rows, notes: Sequence[str] = ()) -> str:
    """Aligned columns, numbers to the right."""
    cells = [[printable(value) for value in row] for row in (header, *rows)]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
    numeric = [
        any(isinstance(row[at], int | float | Figure) for row in rows) for at in range(len(header))
    ]
    cells.insert(1, ["-" * width for width in widths])

    def padded(cell: str, width: int, right: bool) -> str:
        gap = " " * (width - width_of(cell))
        return gap + cell if right else cell + gap

    lines = ["  ".join(map(padded, row, widths, numeric)).rstrip() for row in cells]
    return "\n".join([*([printable(title)] if title else []), *lines, *map(printable, notes)])


def html_table(title: str, header: Sequence[str], rows: Rows, notes: Sequence[str] = ()) -> str:
    """The same table for a notebook."""

    def wrap(tag: str, values: Sequence[object]) -> str:
        return "".join(f"<{tag}>{html.escape(printable(value))}</{tag}>" for value in values)

    body = "".join(f"<tr>{wrap('td', row)}</tr>" for row in rows)
    table = f"<table><thead><tr>{wrap('th', header)}</tr></thead><tbody>{body}</tbody></table>"
    # Without this class, a notebook typesets whatever stands between two dollar signs.
    return f'<div class="tex2jax_ignore">{wrap("b", [title])}{table}{wrap("p", notes)}</div>'


def counted(number: int, noun: str) -> str:
    """A number with its noun: "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
