"""What fastexcel does not tell about an .xlsx sheet: its extent, merges and unsaved results."""

import re
from collections.abc import Iterator
from functools import reduce
from xml.etree import ElementTree
from zipfile import ZipFile

from orca_core.errors import SourceError

MAX_CELLS = 50_000_000

_CELL = rb'<c r="([A-Z]+)([0-9]+)"'


def sheet_xml(archive: ZipFile | None, title: str) -> bytes:
    """The XML of a sheet; empty for the other formats of workbook."""
    if archive is None or "xl/workbook.xml" not in archive.namelist():
        return b""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = next(s for s in book.iterfind("{*}sheets/{*}sheet") if s.get("name") == title)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(entry.attrib["Target"] for entry in links if entry.get("Id") == link)
    return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


def check_extent(xml: bytes, place: str) -> None:
    """Refuse a sheet with a far-off cell: the reader allocates the whole rectangle up to it."""
    cells = re.findall(_CELL + rb"[^>/]*>", xml)
    columns = max(map(_position, {letters for letters, _ in cells}), default=-1) + 1
    rows = max((int(row) for _, row in cells), default=0)
    if rows * columns > MAX_CELLS:
        raise SourceError(
            f"{place} spans {rows:,} rows and {columns:,} columns, more than the limit of "
            f"{MAX_CELLS:,} cells. Delete stray cells, or save the table as CSV."
        )


def uncalculated(xml: bytes) -> Iterator[tuple[int, int]]:
    """The row and column of each formula that was saved without its result."""
    if b"</f>" in xml:
        formula = rb'(?![^>]*t="str")[^>/]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
        for letters, row in re.findall(_CELL + formula, xml):
            yield int(row) - 1, _position(letters)


def merged_rows(xml: bytes) -> Iterator[tuple[range, int]]:
    """The rows and the first column of each merged cell."""
    for letters, top, bottom in re.findall(rb'<mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"', xml):
        yield range(int(top) - 1, int(bottom)), _position(letters)


def _position(letters: bytes) -> int:
    return reduce(lambda number, letter: number * 26 + letter - ord("A") + 1, letters, 0) - 1
