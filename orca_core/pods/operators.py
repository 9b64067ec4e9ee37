"""The built-in operators: each is a kernel that can be called on streams."""

from orca_core.operators import columns, groups, joins
from orca_core.operators import filter as filters
from orca_core.pods.base import BinaryOperator, NonZeroInputOperator, UnaryOperator


class Join(joins.Join, NonZeroInputOperator):
    """Pairs the rows of any number of streams on the tags that they share. It commutes.

    Inputs that share no tag need `cross=True`. A key whose rows have equal tags on both sides
    needs `many_to_many=True`. Null tags match nothing.
    """


class MergeJoin(joins.MergeJoin, BinaryOperator):
    """Joins two streams, and merges data columns of one name into sorted lists. It commutes."""


class SemiJoin(joins.SemiJoin, BinaryOperator):
    """Keeps the rows of the first stream that the second has in all columns of the same name."""


class AntiJoin(joins.AntiJoin, BinaryOperator):
    """Keeps the rows of the first stream that `SemiJoin` would drop."""


class Union(joins.Union, NonZeroInputOperator):
    """All rows of streams that have the same columns. It commutes, and keeps repeats."""


class Batch(groups.Batch, UnaryOperator):
    """Turns each `batch_size` consecutive rows, or all if that is 0, into one row of lists."""


class GroupBy(groups.GroupBy, UnaryOperator):
    """One row for each value of the tags `by`. All other columns become aligned lists of data."""


class Explode(groups.Explode, UnaryOperator):
    """One row for each item of aligned list `columns`, with its position as the tag `index_tag`.

    That tag is `<first column>_index` by default. Empty and null lists give no row.
    """


class SelectTagColumns(columns.SelectTagColumns, UnaryOperator):
    """Keeps these tags. Unless `strict` is False, one that is missing is an error."""


class SelectDataColumns(columns.SelectDataColumns, UnaryOperator):
    """Keeps these data columns. Unless `strict` is False, one that is missing is an error."""


class DropTagColumns(columns.DropTagColumns, UnaryOperator):
    """Drops these tags. Unless `strict` is False, one that is missing is an error."""


class DropDataColumns(columns.DropDataColumns, UnaryOperator):
    """Drops these data columns. Unless `strict` is False, one that is missing is an error."""


class MapTags(columns.MapTags, UnaryOperator):
    """Renames tags by `name_map`. With `drop_unmapped`, the others go."""


class MapData(columns.MapData, UnaryOperator):
    """Renames data columns by `name_map`. With `drop_unmapped`, the others go."""


class DataAsTags(columns.DataAsTags, UnaryOperator):
    """Turns data columns into tags."""


class TagsAsData(columns.TagsAsData, UnaryOperator):
    """Moves tags to the data. Given a mapping, it copies them under the new names instead."""


class PolarsFilter(filters.PolarsFilter, UnaryOperator):
    """Keeps the rows that satisfy all Polars `predicates` and have the values of `constraints`."""
