"""Record identity: how a source's rows get it, and the provenance strings that are made of it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from orca_core.errors import InputValidationError, choices
from orca_core.hashing.columns import digest_rows, to_bytes
from orca_core.hashing.values import hex_of
from orca_core.model.frame import Column, Frame, Record, check_names
from orca_core.model.indexing import ascends, order_by, positions, repeated, run_starts, table_of
from orca_core.model.nested import map_leaves, null_where
from orca_core.model.types import Type, list_of, type_of

POSITION_TAG = "row"
_COPY = "copy"
_SPECIAL = r"[\\,=#]|::|:$"
_PART = r"((?:\\.|[^\\])*?)"


def source_frame(
    columns: Mapping[str, Column],
    tag_columns: Sequence[str],
    source_id: str | None,
    record_id_column: str | None = None,
    first_position: int = 0,
) -> Frame:
    """Give a table its records and canonical order. With no `source_id`, its content names it."""
    check_names(list(columns))
    if not columns:
        raise InputValidationError("A source needs at least one column.")
    identifying = [record_id_column] if record_id_column else list(tag_columns)
    for name in (*tag_columns, *identifying):
        if name not in columns:
            raise InputValidationError(f"No column {name!r}. {choices(name, columns)}")
    height = len(next(iter(columns.values())).values)
    tags = {name: columns[name] for name in tag_columns}
    data = {name: column for name, column in columns.items() if name not in tags}
    if not tags:
        name = POSITION_TAG
        while name in data:
            name += "_"
        tags[name] = Column(type_of(int), positions(height).cast(pl.Int64) + first_position)
    frame, unique = _in_order(Frame(tags, data, (Record(pl.Series(dtype=pl.Int8)),)), height)
    keys = [frame.columns[name].values for name in identifying or tags]
    copies = (
        repeated(0, height, pl.Int32) if unique and not record_id_column else copy_numbers(keys)
    )
    record = Record(
        table_of(keys).with_columns(copies.alias(_COPY)).to_struct(),
        path=schema_hash(frame)[:8],
        source_id=source_id or "",
        scope=source_id or "",
        fields=tuple((name, columns[name].type) for name in identifying),
    )
    frame = replace(frame, records=(record,))
    if not unique and (record_id_column or any(key.dtype == pl.List for key in keys)):
        frame = frame.sorted()
    if source_id is None:
        return renamed(frame, frame.version(frame.row_sum())[:16], scope="")
    return frame


def renamed(frame: Frame, source_id: str, scope: str) -> Frame:
    """A source's frame under another source id."""
    return replace(frame, records=(replace(frame.records[0], source_id=source_id, scope=scope),))


def summarised(frame: Frame) -> Frame:
    """`frame`, with one record, `group=<digest>`, in place of each list of records.

    For rows that are about to be repeated: a group's list in each of its rows would be quadratic.
    """

    def summary(record: Record) -> Record:
        if record.values.dtype != pl.List:
            return record
        digests = to_bytes(digest_rows([record.values], None)).bin.encode("hex")
        copies = repeated(0, len(digests), pl.Int32).alias(_COPY)
        values = table_of([digests]).with_columns(copies).to_struct()
        values = null_where(values, record.values.is_null())
        return replace(record, values=values, fields=(("group", type_of(str)),))

    return replace(frame, records=tuple(map(summary, frame.records)))


def schema_hash(frame: Frame) -> str:
    """The hash of the tag and data schemas."""
    return hex_of(sorted(frame.tags), frame.header())


def copy_numbers(keys: Sequence[pl.Series]) -> pl.Series:
    """For each row, how many earlier rows have the same keys."""
    table = table_of(keys)
    return table.select(pl.int_range(pl.len(), dtype=pl.Int32).over(table.columns)).to_series()


def _in_order(frame: Frame, height: int) -> tuple[Frame, bool]:
    """Sort by tags, and repeated tags by content, so that a file's order reaches no result."""
    frame = replace(frame, records=(Record(repeated(0, height, pl.Int8)),))
    if ascends(frame.tag_keys()):
        return frame, True
    frame = frame.take(order_by(frame.tag_keys()))
    if run_starts(frame.tag_keys(), height).all():
        return frame, True
    content = [c.values for _, c in sorted(frame.data.items()) if not c.type.wide]
    return frame.take(order_by([*frame.tag_keys(), *content, frame.row_digests()])), False


def record_ids(record: Record) -> pl.Series:
    """Each row's record id, such as `subject=3,trial=1`."""

    def spell(values: pl.Series) -> pl.Series:
        *keys, copy = values.struct.unnest().get_columns()
        parts = [
            f"{escape(name)}=" + _escaped(as_text(key, type_)).fill_null(r"\N")
            for (name, type_), key in zip(record.fields, keys, strict=False)
        ] or ["row_" + keys[0].cast(pl.String)]
        suffix = pl.when(copy > 0).then("#" + (copy + 1).cast(pl.String)).otherwise(pl.lit(""))
        text = pl.select(pl.concat_str(pl.concat_str(parts, separator=","), suffix)).to_series()
        return null_where(text, copy.is_null())

    return map_leaves(record.values, lambda dtype: dtype == pl.Struct, spell)


def as_text(values: pl.Series, type_: Type) -> pl.Series:
    """Values as they are spelled in record ids, partition keys and file names."""
    plain = type_.to_polars(values)
    if plain.dtype.is_integer() or plain.dtype in (pl.String, pl.Date):
        return plain.cast(pl.String)
    texts = [None if value is None else str(value) for value in type_.to_python(values)]
    return pl.Series(texts, dtype=pl.String)


def system_tags(frame: Frame) -> dict[str, Column]:
    """The `_tag_source_id::...` and `_tag_record_id::...` columns."""
    tags = {}
    for record in sorted((r for r in frame.records if r.path), key=lambda r: r.path or ""):
        ids = record_ids(record)

        def source(texts: pl.Series, name: str = record.source_id) -> pl.Series:
            return null_where(repeated(name, len(texts), pl.String), texts.is_null())

        tags[f"_tag_source_id::{record.path}"] = text_column(
            map_leaves(ids, lambda dtype: dtype == pl.String, source)
        )
        tags[f"_tag_record_id::{record.path}"] = text_column(ids)
    return tags


def text_column(values: pl.Series) -> Column:
    """A column of text, or of lists of text."""
    type_, dtype = type_of(str), values.dtype
    while isinstance(dtype, pl.List):
        type_, dtype = list_of(type_), dtype.inner  # type: ignore[assignment]
    return Column(type_, values)


def tokens(owner: str, ids: pl.Series, column: str) -> pl.Series:
    """Source-info tokens: `source_id::record_id::column`."""
    return f"{escape(owner)}::" + ids + f"::{escape(column)}"


def parse_token(token: str) -> tuple[str, str, str]:
    """A token's source id, record id and column."""
    if not (match := re.fullmatch("::".join([_PART] * 3), token, re.DOTALL)):
        raise InputValidationError(f"{token!r} is not of the form source_id::record_id::column.")
    owner, column = (re.sub(r"\\(.)", r"\1", match[at], flags=re.DOTALL) for at in (1, 3))
    return owner, match[2], column


def escape(text: str) -> str:
    """`text` with a backslash before each character that separates the parts of a token."""
    return str(_escaped(pl.Series([text]))[0])


def _escaped(texts: pl.Series) -> pl.Series:
    if not texts.str.contains(_SPECIAL).any():
        return texts
    texts = texts.str.replace_all(r"[\\,=#]", r"\$0").str.replace_all("::", r"\:\:", literal=True)
    return texts.str.replace(r"(^|[^\\]|\\\\):$", r"$1\:")
