"""Small tables for terminals and notebooks. Users' text stays text in both."""

import html
from collections.abc import Sequence

Rows = Sequence[Sequence[object]]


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


def text_table(title: str, header: Sequence[str], rows: Rows, notes: Sequence[str] = ()) -> str:
    """Aligned columns, numbers to the right."""
    cells = [[printable(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [any(isinstance(row[at], int | float) for row in rows) for at in range(len(header))]
    lines = [
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in cells
    ]
    lines.insert(1, "  ".join("-" * width for width in widths))
    return "\n".join([*([printable(title)] if title else []), *lines, *map(printable, notes)])


def html_table(title: str, header: Sequence[str], rows: Rows, notes: Sequence[str] = ()) -> str:
    """The same table for a notebook."""

    def wrap(tag: str, values: Sequence[object]) -> str:
        return "".join(f"<{tag}>{html.escape(printable(value))}</{tag}>" for value in values)

    body = "".join(f"<tr>{wrap('td', row)}</tr>" for row in rows)
    table = f"<table><thead><tr>{wrap('th', header)}</tr></thead><tbody>{body}</tbody></table>"
    return f"<div>{wrap('b', [title])}{table}{wrap('p', notes)}</div>"


def counted(number: int, noun: str) -> str:
    """ "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
