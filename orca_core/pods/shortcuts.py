"""The short forms of the common operators."""

import inspect
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

import polars as pl

from orca_core.audit.arguments import check
from orca_core.errors import InputValidationError, choices
from orca_core.operators.kernel import Names, as_names

if TYPE_CHECKING:
    from orca_core.stream import Stream


class Shortcuts:
    """Methods of `Stream`. Each takes `label=`, `cache_mode=` and its operator's settings."""

    def join(self, *others: "Stream", **options: Any) -> "Stream":
        """`Join`: pair rows on the tags that they share."""
        return self._apply("Join", others, options)

    def merge_join(self, other: "Stream", **options: Any) -> "Stream":
        """`MergeJoin`: join, with data columns of one name merged into sorted lists."""
        return self._apply("MergeJoin", [other], options)

    def semi_join(self, other: "Stream", **options: Any) -> "Stream":
        """`SemiJoin`: keep the rows that have a match in `other`."""
        return self._apply("SemiJoin", [other], options)

    def anti_join(self, other: "Stream", **options: Any) -> "Stream":
        """`AntiJoin`: keep the rows that have no match in `other`."""
        return self._apply("AntiJoin", [other], options)

    def union(self, *others: "Stream", **options: Any) -> "Stream":
        """`Union`: the rows of streams with the same columns."""
        return self._apply("Union", others, options)

    def filter(
        self, *predicates: pl.Expr, where: Mapping[str, object] | None = None, **options: Any
    ) -> "Stream":
        """`PolarsFilter`: keep the rows that satisfy the predicates and match `where`."""
        return self._apply("PolarsFilter", (), options, predicates, where)

    def group_by(self, *tags: Names, **options: Any) -> "Stream":
        """`GroupBy`: one row for each value of `tags`, with the other columns as aligned lists."""
        return self._apply("GroupBy", (), options, _flat(tags))

    def batch(self, batch_size: int = 0, **options: Any) -> "Stream":
        """`Batch`: lists of `batch_size` consecutive rows, or of all."""
        return self._apply("Batch", (), options, batch_size)

    def explode(self, *columns: Names, **options: Any) -> "Stream":
        """`Explode`: one row for each item of aligned list columns."""
        return self._apply("Explode", (), options, _flat(columns))

    def select_tag_columns(self, *columns: Names, **options: Any) -> "Stream":
        """`SelectTagColumns`: keep these tags."""
        return self._apply("SelectTagColumns", (), options, _flat(columns))

    def select_data_columns(self, *columns: Names, **options: Any) -> "Stream":
        """`SelectDataColumns`: keep these data columns."""
        return self._apply("SelectDataColumns", (), options, _flat(columns))

    def drop_tag_columns(self, *columns: Names, **options: Any) -> "Stream":
        """`DropTagColumns`: drop these tags."""
        return self._apply("DropTagColumns", (), options, _flat(columns))

    def drop_data_columns(self, *columns: Names, **options: Any) -> "Stream":
        """`DropDataColumns`: drop these data columns."""
        return self._apply("DropDataColumns", (), options, _flat(columns))

    def map_tags(self, name_map: Mapping[str, str], **options: Any) -> "Stream":
        """`MapTags`: rename tags."""
        check(name_map=name_map)
        return self._apply("MapTags", (), options, name_map)

    def map_data(self, name_map: Mapping[str, str], **options: Any) -> "Stream":
        """`MapData`: rename data columns."""
        check(name_map=name_map)
        return self._apply("MapData", (), options, name_map)

    def data_as_tags(self, *columns: Names, **options: Any) -> "Stream":
        """`DataAsTags`: turn data columns into tags."""
        return self._apply("DataAsTags", (), options, _flat(columns))

    def tags_as_data(self, *columns: Names | Mapping[str, str], **options: Any) -> "Stream":
        """`TagsAsData`: move tags to the data or, given a mapping, copy them under new names."""
        one = len(columns) == 1 and isinstance(columns[0], Mapping)
        return self._apply("TagsAsData", (), options, columns[0] if one else _flat(columns))

    def _apply(
        self, kind: str, others: Any, options: dict[str, Any], *settings: object
    ) -> "Stream":
        call = {name: options.pop(name) for name in ("label", "cache_mode") if name in options}
        operator = getattr(_operators(), kind)
        for name in options:
            if name not in (
                known := [*inspect.signature(operator).parameters, "label", "cache_mode"]
            ):
                raise InputValidationError(f"{kind} has no option {name!r}. {choices(name, known)}")
        stream: Stream = operator(*settings, **options)(self, *others, **call)
        return stream


def _flat(groups: tuple[Names, ...]) -> list[str]:
    return [name for group in groups for name in as_names(group)]


def _operators() -> ModuleType:
    from orca_core.pods import operators  # it imports `Stream`

    return operators
