"""Kernels that turn rows into lists, and lists into rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from orca_core.errors import InputValidationError
from orca_core.model.frame import Column, Frame, Record, check_names
from orca_core.model.indexing import ascends, order_by, run_starts, sort_keys, with_rows
from orca_core.model.nested import flatten, nest
from orca_core.model.records import summarised
from orca_core.model.types import list_of, type_of
from orca_core.operators.alignment import owners
from orca_core.operators.kernel import Kernel, Names, Strategy, as_names, require


def _as_lists(frame: Frame, starts: pl.Series) -> Frame:
    """One row for each run of rows that begins at one of `starts`."""
    lengths = starts.shift(-1, fill_value=len(frame)) - starts
    lists = frame.with_series([nest(series, lengths) for series in frame.series()])
    return lists.map_columns(lambda _, column: replace(column, type=list_of(column.type)))


@dataclass(frozen=True)
class Batch(Kernel):
    batch_size: int = 0
    drop_partial_batch: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.batch_size, int) or self.batch_size < 0:
            raise InputValidationError(
                f"batch_size is {self.batch_size!r}. Give a number of rows, or 0 for all of them."
            )

    def strategy(self, arity: int) -> Strategy:
        return Strategy.ACCUMULATE if self.batch_size else Strategy.BARRIER

    def apply(self, *inputs: Frame) -> Frame:
        (frame,) = inputs
        size = self.batch_size or len(frame) or 1
        if self.drop_partial_batch:
            frame = frame.slice(0, len(frame) // size * size)
        return _as_lists(frame, pl.int_range(0, len(frame), size, eager=True))


@dataclass(frozen=True)
class GroupBy(Kernel):
    by: Names = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "by", as_names(self.by))

    def is_local(self, tag: str | None, restricted: Sequence[bool]) -> bool:
        return tag is not None and tag in self.by

    def apply(self, *inputs: Frame) -> Frame:
        (frame,) = inputs
        for name in self.by:
            if name in frame.data:
                raise InputValidationError(
                    f"{name!r} is a data column, and groups are made by tags. "
                    f"Make it one first with data_as_tags({name!r})."
                )
        require(self.by, frame.tags, "tag")
        by = sorted(self.by)
        batched = any(frame.tags[name].type.item for name in by)  # such tags sort only roughly
        if batched or by != sorted(frame.tags)[: len(by)]:
            values = [frame.tags[name].values for name in by]
            frame = frame.take(order_by(values if batched else sort_keys(values)))
        starts = run_starts([frame.tags[name].values for name in by], len(frame)).arg_true()
        keys = Frame({name: frame.tags[name] for name in self.by}, {}, frame.records).take(starts)
        rest = {name: column for name, column in frame.columns.items() if name not in by}
        return replace(_as_lists(Frame({}, rest, frame.records), starts), tags=keys.tags).sorted()


@dataclass(frozen=True)
class Explode(Kernel):
    columns: Names
    index_tag: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", as_names(self.columns))
        if not self.columns:
            raise InputValidationError("Explode needs the name of a list column.")

    def strategy(self, arity: int) -> Strategy:
        return Strategy.PER_ROW

    def is_local(self, tag: str | None, restricted: Sequence[bool]) -> bool:
        return True

    def reads(self, *inputs: Frame) -> list[tuple[int, str]]:
        return [(0, name) for name in self.columns]

    def apply(self, *inputs: Frame) -> Frame:
        (frame,) = inputs
        require(self.columns, frame.data, "data")
        lists = {name: frame.data[name].loaded() for name in self.columns}
        index_tag = f"{next(iter(lists))}_index" if self.index_tag is None else self.index_tag
        check_names([*frame.columns, index_tag])
        lengths = _common_lengths(lists)
        rest = summarised(
            replace(frame, data={n: c for n, c in frame.data.items() if n not in lists})
        )
        *repeats, index = with_rows(
            [*rest.series(), pl.int_ranges(lengths, eager=True)],
            lambda table: table.explode(table.columns[-1], empty_as_null=False),
        )
        rest = rest.with_series(repeats)
        data = {n: _items(lists[n], lengths) if n in lists else rest.data[n] for n in frame.data}
        tags = {**rest.tags, index_tag: Column(type_of(int), index)}
        output = Frame(tags, data, (*rest.records, Record(index)))
        in_order = index_tag == max(tags) and ascends(frame.tag_keys())
        return output if in_order else output.sorted()


def _common_lengths(lists: dict[str, Column]) -> pl.Series:
    found = []
    for name, column in lists.items():
        if column.type.item is None:
            raise InputValidationError(f"Explode needs a list, but {name!r} holds {column.type}.")
        lengths = column.values.list.len()
        found.append(lengths.fill_null(0) if lengths.has_nulls() else lengths)
        if len(found) > 1 and not found[-1].equals(found[0]):
            raise InputValidationError(
                f"The lists in {list(lists)} differ in length at row "
                f"{(found[-1] != found[0]).arg_max()}. Explode them one at a time."
            )
    return found[0]


def _items(column: Column, lengths: pl.Series) -> Column:
    assert column.type.item
    cells = column.cells
    if cells is not None:
        cells = flatten(cells) if cells.dtype == pl.List else cells.gather(owners(lengths))
    return replace(column, type=column.type.item, values=flatten(column.values), cells=cells)
