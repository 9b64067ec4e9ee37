"""Kernels that combine several inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import polars as pl

from orca_core.errors import InputValidationError
from orca_core.model.frame import Column, Frame, Record, check_names
from orca_core.model.indexing import (
    INDEX,
    ascends,
    distinct_count,
    order_by,
    positions,
    repeated,
    table_of,
)
from orca_core.model.nested import nest
from orca_core.model.records import summarised
from orca_core.model.types import list_of
from orca_core.operators.alignment import in_canonical_order, key_of, stacked, unified
from orca_core.operators.kernel import Kernel, Strategy


@dataclass(frozen=True)
class Join(Kernel):
    cross: bool = False
    many_to_many: bool = False

    commutes = merges = True

    def __post_init__(self) -> None:
        if not (isinstance(self.cross, bool) and isinstance(self.many_to_many, bool)):
            raise InputValidationError(
                f"{self.kind}() takes its settings, and is then called on streams: "
                f"orca.{self.kind}()(a, b)."
            )

    def strategy(self, arity: int) -> Strategy:
        return Strategy.SYMMETRIC_HASH if arity == 2 else Strategy.BARRIER

    def is_local(self, tag: str | None, restricted: Sequence[bool]) -> bool:
        return True

    def apply(self, *inputs: Frame) -> Frame:
        return self.apply_counting(*inputs)[0]

    def apply_counting(self, *inputs: Frame) -> tuple[Frame, int]:
        frames = _with_unified_tags(in_canonical_order(inputs))
        pairs = self._pairs(frames)
        matched = sum(map(distinct_count, pairs, map(len, frames)))
        return self._combine(frames, pairs), sum(map(len, frames)) - matched

    def _combine(self, frames: Sequence[Frame], pairs: Sequence[pl.Series]) -> Frame:
        all_tags = {name for frame in frames for name in frame.tags}
        tags: dict[str, Column] = {}
        data: dict[str, list[Column]] = {}
        records: list[Record] = []
        for frame, rows in zip(frames, pairs, strict=True):
            frame = summarised(frame) if frame.tags.keys() < all_tags else frame
            new = {name: column for name, column in frame.tags.items() if name not in tags}
            frame = replace(frame, tags=new).take(rows)
            tags |= frame.tags
            records += frame.records
            for name, column in frame.data.items():
                data.setdefault(name, []).append(column)
        check_names([*tags, *data])
        merged = {n: cs[0] if len(cs) == 1 else self._collide(n, cs) for n, cs in data.items()}
        return Frame(tags, merged, tuple(records)).sorted()

    def _collide(self, name: str, columns: list[Column]) -> Column:
        raise InputValidationError(
            f"More than one input of Join has the data column {name!r}. Rename or drop it in "
            "one of them, or use MergeJoin to keep both values."
        )

    def _pairs(self, frames: Sequence[Frame]) -> list[pl.Series]:
        """For each input, the position of its row in each output row."""
        keys = {name: f"key{at}" for at, name in enumerate({n for f in frames for n in f.tags})}
        tables = [
            pl.DataFrame(
                [positions(len(frame)).alias(str(at))]
                + [key_of(column).alias(keys[name]) for name, column in frame.tags.items()]
            )
            for at, frame in enumerate(frames)
        ]
        pairs, waiting = tables[0], tables[1:]
        while waiting:
            shared = [[c for c in table.columns if c in pairs.columns] for table in waiting]
            best = max(range(len(waiting)), key=lambda at: len(shared[at]))
            if shared[best]:
                pairs = pairs.join(waiting.pop(best), shared[best], maintain_order="left_right")
            elif self.cross:
                pairs = pairs.join(waiting.pop(best), how="cross", maintain_order="left_right")
            else:
                tags = " and ".join(str(list(frame.tags)) for frame in frames)
                raise InputValidationError(
                    f"The inputs of {self.kind} share no tag: they have {tags}. Rename a tag with "
                    "MapTags, or pass cross=True to pair every row with every other."
                )
        rows = [pairs[str(at)] for at in range(len(frames))]
        if not self.many_to_many:
            self._refuse_accidental_pairs(frames, rows)
        return rows

    def _refuse_accidental_pairs(self, frames: Sequence[Frame], rows: Sequence[pl.Series]) -> None:
        # It takes two inputs with twins, so the largest is often not looked at.
        *smaller, largest = sorted(zip(frames, rows, strict=True), key=lambda pair: len(pair[0]))
        sides = _twins(smaller)
        sides += _twins([largest]) if sides else []
        if len(sides) > 1 and len(bad := (sum(sides[1:], sides[0]) > 1).arg_true()):
            tags = {
                name: column.type.to_python(column.values.gather(at.gather(bad[:1])))[0]
                for frame, at in zip(frames, rows, strict=True)
                for name, column in frame.tags.items()
            }
            raise InputValidationError(
                f"Several rows have the tags {tags} on both sides of {self.kind}, so they would "
                "pair by accident. Add a tag that tells them apart, or pass many_to_many=True."
            )


class MergeJoin(Join):
    def strategy(self, arity: int) -> Strategy:
        return Strategy.BARRIER

    def _collide(self, name: str, columns: list[Column]) -> Column:
        left, right = (column.loaded() for column in columns)
        if left.type != right.type:
            raise InputValidationError(
                f"MergeJoin cannot merge {name!r}: it holds {left.type} in one input and "
                f"{right.type} in the other. Give both one type, or rename one."
            )
        height, both = len(left.values), stacked([left, right])
        keys = both.values if both.type.wide else both.type.to_polars(both.values)
        keys = order_by([keys]).arg_sort() if keys.dtype.is_nested() else keys
        a, b = keys[:height], keys[height:]
        swap = (b < a).fill_null(a.is_null() & b.is_not_null()).cast(INDEX) * height
        first, second = positions(height) + swap, positions(height) + height - swap
        order = table_of([first, second]).select(pl.concat_arr(pl.all()).explode()).to_series()
        twos = repeated(2, height, INDEX)

        def paired(series: pl.Series) -> pl.Series:
            return nest(series.gather(order), twos)

        cells = None if both.cells is None else paired(both.cells)
        return replace(both, type=list_of(both.type), values=paired(both.values), cells=cells)


@dataclass(frozen=True)
class SemiJoin(Kernel):
    keeps_order = True
    keeps_matches: ClassVar[bool] = True

    def strategy(self, arity: int) -> Strategy:
        return Strategy.BUILD_PROBE

    def is_local(self, tag: str | None, restricted: Sequence[bool]) -> bool:
        return restricted[0] and (tag is not None or self.keeps_matches or not restricted[1])

    def reads(self, *inputs: Frame) -> list[tuple[int, str]]:
        left, right = inputs
        return [(side, name) for name in left.columns if name in right.columns for side in (0, 1)]

    def apply(self, *inputs: Frame) -> Frame:
        left, right = inputs
        shared = [name for name in left.columns if name in right.columns]
        if not shared:
            raise InputValidationError(
                f"The inputs of {self.kind} share no column: they have {list(left.columns)} and "
                f"{list(right.columns)}. Rename one with MapTags or MapData."
            )
        pairs = [unified(name, [left.columns[name], right.columns[name]]) for name in shared]
        probe, build = (table_of([key_of(pair[side]) for pair in pairs]) for side in (0, 1))
        if len(shared) == 1:
            found = probe.to_series().is_in(build.to_series().implode()).fill_null(False)
            return left.filter(found if self.keeps_matches else ~found)
        how: Literal["semi", "anti"] = "semi" if self.keeps_matches else "anti"
        kept = probe.with_row_index("row").join(build, build.columns, how, maintain_order="left")
        return left.take(kept["row"])


class AntiJoin(SemiJoin):
    keeps_matches = False


@dataclass(frozen=True)
class Union(Kernel):
    commutes = merges = True

    def is_local(self, tag: str | None, restricted: Sequence[bool]) -> bool:
        return tag is None or all(restricted)

    def apply(self, *inputs: Frame) -> Frame:
        frames = in_canonical_order(inputs)
        first = frames[0]
        for frame in frames[1:]:
            if (frame.tags.keys(), frame.data.keys()) != (first.tags.keys(), first.data.keys()):
                raise InputValidationError(
                    "The inputs of Union need the same columns, but one has tags "
                    f"{list(first.tags)} and data {list(first.data)}, and another "
                    f"{list(frame.tags)} and {list(frame.data)}. Select or rename columns first."
                )
        records = tuple(
            replace(
                record,
                values=pl.concat(
                    record.values if at == own else record.values.clear(len(other))
                    for at, other in enumerate(frames)
                ),
            )
            for own, frame in enumerate(frames)
            for record in frame.records
        )
        whole = first.map_columns(lambda n, _: stacked(unified(n, [f.columns[n] for f in frames])))
        # Inputs are in order and their records sort in input order, so a stable sort on tags does.
        whole = replace(whole, records=records)
        return whole.take(order_by(whole.tag_keys())) if whole.tags else whole


def _with_unified_tags(frames: Sequence[Frame]) -> list[Frame]:
    tags = [dict(frame.tags) for frame in frames]
    for name in {name for own in tags for name in own}:
        holders = [own for own in tags if name in own]
        for own, column in zip(holders, unified(name, [h[name] for h in holders]), strict=True):
            own[name] = column
    return [replace(frame, tags=own) for frame, own in zip(frames, tags, strict=True)]


def _twins(sides: Sequence[tuple[Frame, pl.Series]]) -> list[pl.Series]:
    """For each input whose tags repeat: 1 where an output row has one of those rows, else 0."""
    found = []
    for frame, rows in sides:
        if len(frame) > 1 and not ascends(frame.tag_keys()):
            keys = [column.values for column in frame.tags.values()]
            twins = (
                table_of(keys).is_duplicated() if keys else repeated(True, len(frame), pl.Boolean)
            )
            found.append(twins.gather(rows).cast(INDEX))
    return found
