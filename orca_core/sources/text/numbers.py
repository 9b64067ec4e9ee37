"""Numbers in either decimal notation, and the ids that only look like numbers."""

import polars as pl

from orca_core.sources.text.grid import Column
from orca_core.sources.text.marks import Evidence, grouping, is_number

_EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_ID = r"^([+-]?0[0-9]|\+[0-9]{8,}$)"  # leading zeros, or a phone number
_EXACT_IN_FLOAT = 2**53


def plain_numbers(text: pl.Series, *, floats: bool) -> pl.Series | None:
    """The quick way for a column that a program wrote; `None` if any cell needs a closer look."""
    first = text.head(100).drop_nulls()
    if first.is_empty() or first.cast(pl.Float64, strict=False).has_nulls():
        return None
    values = None
    if not first.cast(pl.Int64, strict=False).has_nulls():
        values = text.cast(pl.Int64, strict=False)
    elif floats and Evidence.of(first).marks:
        values = text.cast(pl.Float64, strict=False)
        if (values.abs() >= _EXACT_IN_FLOAT).any():
            return None
    if values is None or values.count() < text.count():
        return None
    # An id starts with a sign or a zero, and comparing is ten times as quick as matching.
    return None if text.filter(text < "1").str.contains(_ID).any() else values


def infer_numbers(column: Column) -> pl.Series | None:
    """Integers, floats, or text for ids; `None` unless the column is mostly numbers."""
    text = _minus(column.text)
    numeric = is_number(text, ".") | is_number(text, ",")
    if not column.is_mostly(numeric):
        return None
    as_text, as_float = column.declare("str"), column.declare("float")
    if (ids := text.str.contains(_ID)).any():
        if not column.is_tag and text.filter(numeric).str.contains("[.,]").any():
            column.refuse(ids, f"may be a code or a number. Pass {as_text} or {as_float}")
        return column.text
    codes = text.str.contains("^[0-9]+[eE][0-9]+$" if column.is_tag else "^[0-9]+E[0-9]+$")
    if codes.any() and not text.str.contains("[.,+-]").any():
        if column.is_tag or not numeric.all():
            return column.text
        column.refuse(codes, f"may be a code or a number. Pass {as_text} or {as_float}")

    digits = spell_plainly(column)
    notation = column.grid.notation
    if notation.separator == "," and not notation.decimal:
        pairs = text.str.contains("^[0-9]+,[0-9]+$") & digits.str.contains(".", literal=True)
        if pairs.any() and "." in column.grid.evidence.marks:
            column.refuse(
                pairs, f"may be a list, as other numbers have points. Pass {as_text} or {as_float}"
            )
    column.refuse(
        column.unread(digits),
        "is not a number like the rest of the column. Correct it, list it in null_values=, "
        f"or pass {as_text}",
    )
    whole = digits.str.contains("^[+-]?[0-9]+$")
    if whole.all():
        integers = digits.cast(pl.Int64, strict=False)
        return column.text if column.unread(integers).any() else integers
    values = digits.cast(pl.Float64)
    column.refuse(
        whole & (values.abs() > _EXACT_IN_FLOAT),
        f"would be rounded in a column of floats. Pass {as_text} or {as_float}",
    )
    if column.is_tag:
        column.refuse(
            text.str.contains(r"^[0-9][.,][0-9]+[eE]\+[1-9][0-9]$"),
            f"looks like an id that a spreadsheet has rounded. Restore it, or pass {as_float}",
        )
        column.refuse(
            text.is_first_distinct() & ~values.is_first_distinct(),
            f"equals another tag as a number but not as text. Pass {as_text} or {as_float}",
        )
    return values


def spell_plainly(column: Column) -> pl.Series:
    """Each number with a decimal point and no grouping, and null for any other cell."""
    text = typed = _minus(column.text)
    stored = column.grid.stored_numbers
    if stored is not None:
        typed = text.set(stored[text.name], None)
    mark = column.grid.notation.decimal or _decimal_mark(column, typed)
    digits = (
        typed.set(~is_number(typed, mark), None)
        .str.replace_all(grouping(mark), "")
        .str.replace(mark, ".", literal=True)
    )
    return digits if stored is None else text.zip_with(stored[text.name], digits)


def _minus(text: pl.Series) -> pl.Series:
    return text.str.replace("\N{MINUS SIGN}", "-", literal=True)


def _decimal_mark(column: Column, text: pl.Series) -> str:
    """Decide by the column's own cells, or else by the other columns, what `1,234` means."""
    doubtful = text.str.contains(_EITHER_WAY)
    if not doubtful.any():
        return max(".,", key=lambda mark: is_number(text, mark).sum())
    separator = column.grid.notation.separator
    own = Evidence.of(text)
    evidence = own if own.marks else column.grid.evidence
    used = set(text.filter(doubtful).str.extract("([.,])").unique())
    if not evidence.marks and used == {"."} and separator != ";":
        return "."
    if len(evidence.marks) == 1:
        (mark,) = evidence.marks
        # One mistyped `1,5` must not multiply every `1.234` by a thousand, so that reading needs
        # a cell such as `1.234,5`, or the usual notation of a comma-separated file.
        if used == {mark} or evidence.grouped or used == {separator} == {","}:
            return mark
    raise column.error(
        doubtful, "may hold a decimal mark or a thousands mark. Pass decimal='.' or decimal=','"
    )
