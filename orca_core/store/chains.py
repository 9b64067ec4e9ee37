"""A snapshot's rows as a chain of segments, each of which adds and removes rows.

A segment is one data file: the rows that it adds, each with its position in the result, then one
mark for each row that it removes. Rows are numbered in the order in which the chain added them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from orca_core.model.file_columns import paths_included
from orca_core.model.indexing import INDEX, differs, locate, positions, repeated, rows_at, table_of
from orca_core.store.bucket import Bucket
from orca_core.store.delta import read_file, read_files
from orca_core.store.results import with_keys_read

ID, AT = "__orca_id", "__orca_at"
_MAX_SEGMENTS = 12
_TINY = 128
"""A segment of fewer rows costs more to open than to write again, so the next one absorbs it."""
_SMALL = 32 * _TINY
"""Once tiny segments have added up, they absorb those of fewer rows than this as well."""
_LARGE = 25_000
"""Above this many rows, reading costs more per row than per step."""


class Segment(NamedTuple):
    """One link of a chain."""

    file: str
    added: int
    removed: int


@dataclass(frozen=True)
class Difference:
    """Positions in an old table that are gone, and positions in a new one that are new."""

    removed: pl.Series
    added: pl.Series


class Chain:
    """The segments of one snapshot, read."""

    def __init__(
        self, bucket: Bucket, folder: str, segments: Sequence[Segment], columns: Sequence[str]
    ) -> None:
        self.segments = list(segments)
        keys = [f"{folder}/{segment.file}" for segment in segments]
        # One scan costs less than two, unless it has to decode a large first segment's numbers.
        apart = int(len(keys) == 1 or segments[0].added > _LARGE)
        added = [read_file(bucket, keys[0], columns)] if apart else []
        self._marks: list[tuple[pl.Series, pl.Series]] = []
        if keys[apart:]:
            rows, start = read_files(bucket, keys[apart:], [*columns, ID, AT]), 0
            ids, at = rows.drop_in_place(ID).cast(INDEX), rows.drop_in_place(AT).cast(INDEX)
            for _, count, removed in segments[apart:]:
                added.append(rows.slice(start, count))
                self._marks.append((ids.slice(start, count + removed), at.slice(start, count)))
                start += count + removed
        self._marks = self._marks[1 - apart :]
        self._added = with_keys_read(pl.concat(added, rechunk=False))

    @cached_property
    def table(self) -> pl.DataFrame:
        """The snapshot's rows."""
        return self._table_after(len(self.segments))

    def extend(
        self, new: pl.DataFrame, difference: Difference | None
    ) -> tuple[list[Segment], pl.DataFrame, int]:
        """The segments to keep, and the next one with its count of added rows, to give `new`."""
        depth = self._depth_to_keep(
            len(difference.added) + len(difference.removed) if difference else 0
        )
        if depth < len(self.segments):
            difference = compare(self._table_after(depth), new)
        kept = self.segments[:depth]
        held = sum(segment.added for segment in kept)
        if difference is None or held + len(difference.added) > 1.5 * len(new) + 1:
            return [], whole_segment(new), len(new)
        count = len(difference.added)
        added = rows_at(new, difference.added).with_columns(
            (positions(count).cast(pl.Int64) + held).alias(ID),
            difference.added.cast(pl.Int64).alias(AT),
        )
        ids = self._ids_after(depth).gather(difference.removed).cast(pl.Int64)
        marks = ids.to_frame(ID)
        return kept, pl.concat([added, marks], how="diagonal", rechunk=True), count

    def _depth_to_keep(self, changed: int) -> int:
        sizes = [segment.added + segment.removed for segment in self.segments]
        depth = len(sizes) if len(sizes) < _MAX_SEGMENTS else 1
        added_up = max(sizes[-1], changed) < _TINY <= sizes[-1] + changed
        while depth > 1 and sizes[depth - 1] < (_SMALL if added_up else _TINY):
            depth -= 1
        return depth

    def _table_after(self, depth: int) -> pl.DataFrame:
        if depth == 1:
            return self._added.head(self.segments[0].added)
        return gathered(self._added, self._ids_after(depth))

    def _ids_after(self, depth: int) -> pl.Series:
        ids = positions(self.segments[0].added)
        for numbers, at in self._marks[: depth - 1]:
            added, removed = numbers.head(len(at)), numbers.slice(len(at))
            if not ids.gather(at, null_on_oob=True).equals(removed):  # not just edits in place
                ids = ids.filter(~ids.is_in(removed.implode()))
                is_old = repeated(True, len(ids) + len(at), pl.Boolean).scatter(at, False)
                spread = repeated(0, len(is_old), INDEX)
                ids = spread.scatter(is_old.arg_true(), ids)
            ids.scatter(at, added)
        return ids


def gathered(table: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
    """`table[ids]`. Where few rows move, as after an edit, most columns need no copy."""
    at = (ids != positions(len(ids))).arg_true() if _LARGE < len(ids) <= len(table) else None
    if at is None or len(at) > len(ids) // 16:
        return table.rechunk()[ids]

    def patch(whole: pl.Series, old: pl.Series, new: pl.Series) -> pl.Series:
        if not differs(*(paths_included(side).to_frame() for side in (old, new))).any():
            return whole.head(len(ids))
        if whole.dtype.is_integer() or whole.dtype.is_float() or whole.dtype == pl.String:
            return whole.head(len(ids)).scatter(at, new)
        return whole.rechunk().gather(ids)

    return pl.DataFrame(list(map(patch, table, rows_at(table, at), rows_at(table, ids.gather(at)))))


def whole_segment(table: pl.DataFrame) -> pl.DataFrame:
    """The first segment of a chain."""
    numbers = pl.int_range(len(table), eager=True)
    return table.with_columns(numbers.alias(ID), numbers.alias(AT))


def compare(old: pl.DataFrame, new: pl.DataFrame) -> Difference | None:
    """What turns `old` into `new`; None if rows that both hold changed their order."""
    before = table_of([paths_included(old.get_column(name)) for name in new.columns])
    after = table_of([paths_included(column) for column in new])
    if len(old) == len(new):
        changed = differs(before, after).arg_true()
        if len(changed) <= len(new) // 16:  # more may be one insertion that shifted the rest
            return Difference(changed, changed)
    # Polars' quick hash only proposes pairs of rows, which are then compared exactly.
    paired = locate(after.hash_rows(), before.hash_rows())
    same = paired.is_not_null()
    if same.any():
        same &= ~differs(rows_at(before, paired.fill_null(0)), after)
    survivors = paired.filter(same)
    if not (survivors[1:] > survivors[:-1]).all():
        return None
    gone = repeated(True, len(old), pl.Boolean).scatter(survivors, False)
    return Difference(gone.arg_true(), (~same).arg_true())
