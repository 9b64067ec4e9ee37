"""Read delimited text: unpack and decode it, find its separator, and split it into cells."""

import csv
import gzip
import io
import json
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import polars as pl

from orca_core.errors import SourceError
from orca_core.sources.text import grid
from orca_core.sources.text.header import SEARCHED_ROWS, Names, Row, rows_to_skip, width
from orca_core.sources.text.table import build_table

_SEPARATORS = ",;\t|"
_CHUNK_ROWS = 50_000


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: Row
    header_line: int
    lines_above_body: int


def read_csv(
    content: bytes,
    name: str,
    *,
    tag_columns: Sequence[str],
    columns: Sequence[str] | None = None,
    types: Mapping[str, pl.DataType] | None = None,
    expected: Collection[str] = (),
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    null_values: Collection[str] | None = None,
    header_row: int | None = None,
) -> pl.DataFrame:
    """Read the tag columns and the data `columns` (all by default) of a CSV file.

    `types` replaces inference for the columns that it names. A header that differs from one of
    these names, or an `expected` one, only in spaces or case takes the program's spelling.
    Whatever is unreadable or ambiguous raises a `SourceError` that calls the file `name`.
    """
    names = Names(tag_columns, columns, types or {}, expected)
    data = _to_utf8(_unpack(content, name), name, encoding)
    layout = _find_layout(data, name, names, separator, header_row)
    # A missing column explains more than the ragged rows that a wrong header would cause.
    names.select(layout.header, f"{name}, line {layout.header_line}")
    if header_row is None:
        names.refuse_values(layout.header, f"{name}, line {layout.header_line}")
    body = _split_regular(data, layout)
    if body is None:
        body = _split_irregular(data, name, layout)

    def place(row: int) -> str:
        if row < 0:
            return f"{name}, line {layout.header_line}"
        breaks = _count(body.head(row), "\n")
        return f"{name}, line {layout.lines_above_body + row + breaks + 1}"

    notation = grid.Notation(decimal, date_format, null_values, layout.separator)
    return build_table(layout.header, body, place, names, types or {}, notation)


def _unpack(content: bytes, name: str) -> bytes:
    try:
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(grid.MAX_UNPACKED_BYTES + 1)
            grid.check_unpacked_size(len(content), name)
        elif content.startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            member = _only_member(archive, name)
            grid.check_unpacked_size(member.file_size, name)
            content = archive.open(member).read(member.file_size)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise SourceError(f"{name} cannot be unpacked: {error}.") from error
    return content


def _only_member(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    files = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", n)]
    if "[Content_Types].xml" in files:
        raise SourceError(f"{name} is a workbook, not CSV. Read it with ExcelSource.")
    if len(files) != 1:
        raise SourceError(f"{name} must hold one file, but holds {len(files)}: {files[:10]}.")
    return archive.getinfo(files[0])


def _to_utf8(content: bytes, name: str, encoding: str | None) -> bytes:
    """The text in UTF-8, with no byte-order mark and one kind of line end."""
    try:
        # That tells the Unicode encodings apart. Legacy ones cannot be, so they must be named.
        text = content.decode(encoding or json.detect_encoding(content))
        data = text.removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise SourceError(
            f"{name} cannot be decoded: {error}. Pass the encoding that it was saved in, such as "
            "encoding='cp1252'."
        ) from error
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _records(
    data: bytes, name: str, separator: str, skip: int, *, strict: bool
) -> Iterator[tuple[int, int, list[str]]]:
    """The first line, last line and cells of each record after `skip` lines."""
    lines = map(bytes.decode, islice(io.BytesIO(data), skip, None))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    last = skip
    try:
        for cells in reader:
            first, last = last + 1, skip + reader.line_num
            yield first, last, cells
    except csv.Error as error:
        if strict:
            raise SourceError(
                f"{name}, line {last + 1}: a quote is misplaced or never closed ({error}). "
                'Inside a quoted cell, write a quote as "".'
            ) from error
        # Otherwise this is a search for the header, and reading the body reports the fault.


def _find_layout(
    data: bytes, name: str, names: Names, separator: str | None, header_row: int | None
) -> _Layout:
    """Try each separator, and keep the one that gives the best header."""
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise SourceError(f"separator= must be one ASCII character, not {separator!r}.")
    skip = rows_to_skip(header_row)
    if stated := re.match(rb'"?sep=([\t -~])"?[,;\t]*\n', data):
        separator, skip = separator or stated[1].decode(), max(skip, 1)
    layouts: dict[tuple[int, int, int], _Layout] = {}
    for candidate in separator or _SEPARATORS:
        records = list(islice(_records(data, name, candidate, skip, strict=False), SEARCHED_ROWS))
        rows = [cells for _, _, cells in records]
        index = names.find_header(rows[:1] if header_row else rows)
        if index is not None:
            first, last, header = records[index]
            alike = sum(len(row) == len(header) > 1 for row in rows[index:])
            score = (names.count_in(header), alike, width(header))
            layouts.setdefault(score, _Layout(candidate, header, first, last))
    if not layouts:
        where = f"on line {header_row}" if header_row else f"in its first {SEARCHED_ROWS} lines"
        raise SourceError(f"{name} is empty, or has no header {where}.")
    layout = layouts[max(layouts)]
    if "\0" in "".join(layout.header):
        raise SourceError(
            f"{name} has NUL bytes in its header. If it is UTF-16 text, pass encoding='utf-16-le'."
        )
    return layout


def _schema(count: int) -> pl.Schema:
    return pl.Schema({str(position): pl.String for position in range(count)})


def _count(cells: pl.DataFrame, character: str) -> int:
    return sum(int(text.str.count_matches(character, literal=True).sum()) for text in cells)


def _is_well_quoted(body: bytes, separator: str) -> bool:
    """Whether every quote opens a cell, closes it, or is doubled inside it."""
    edge = rf"[\x{ord(separator):02x}\n]"
    pattern = rf'^(([^"]*{edge})?("[^"]*")+({edge}|$))*[^"]*$'
    return bool(pl.Series([body]).cast(pl.String).str.contains(pattern).item())


def _split_regular(data: bytes, layout: _Layout) -> pl.DataFrame | None:
    """Split with Polars; `None` if the rows are ragged or oddly quoted, which it may misread."""
    start = sum(map(len, islice(io.BytesIO(data), layout.lines_above_body)))
    quoted = data.find(b'"', start) >= 0
    if layout.separator == " " or (quoted and not _is_well_quoted(data[start:], layout.separator)):
        return None
    try:
        body = pl.read_csv(
            data,
            has_header=False,
            skip_lines=layout.lines_above_body,
            separator=layout.separator,
            schema=_schema(len(layout.header)),
        )
    except pl.exceptions.PolarsError:
        return None
    named = width(layout.header)
    if any(text.count() for text in body[:, named:]):
        return None
    # Polars pads a short row with nulls, so only the separators tell it from empty cells.
    last = body.to_series(named - 1)
    if last.has_nulls() and any(text.count() for text in body.filter(last.is_null())):
        between = data.count(layout.separator.encode(), start)
        between -= _count(body, layout.separator) if quoted else 0
        if between != body.height * (body.width - 1):
            return None
    return body


def _split_irregular(data: bytes, name: str, layout: _Layout) -> pl.DataFrame:
    """Split row by row, which copes with inch marks and can name the line of a fault."""
    named = width(layout.header)

    def fitted() -> Iterator[list[str]]:
        records = _records(data, name, layout.separator, layout.lines_above_body, strict=True)
        for line, _, cells in records:
            used = width(cells)
            if used > named or (used and len(cells) < named):
                raise SourceError(
                    f"{name}, line {line}: {layout.separator.join(cells)[:80]!r} has {len(cells)} "
                    f"cell(s), but the header on line {layout.header_line} has {named}. Correct "
                    f"the row, quoting any cell that holds {layout.separator!r}, or pass "
                    "separator= or header_row=."
                )
            yield cells[:named] if len(cells) >= named else [""] * named

    rows, chunks = fitted(), [pl.DataFrame(schema=_schema(named))]
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        chunks.append(pl.DataFrame(chunk, schema=_schema(named), orient="row"))
    return pl.concat(chunks)
