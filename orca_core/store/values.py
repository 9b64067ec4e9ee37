"""Wide values, kept apart from the rows that refer to them so that they load only when needed."""

from collections.abc import Iterable

import polars as pl

from orca_core.hashing.columns import DIGEST_FIELD, digest_cells
from orca_core.model.indexing import positions, repeated
from orca_core.model.nested import has_leaf, map_leaves, null_where
from orca_core.model.types import Type
from orca_core.store.bucket import MEMORY, Bucket
from orca_core.store.delta import DeltaLog, read_file, write_file

REFERENCE = pl.Struct({DIGEST_FIELD: pl.Binary, "file": pl.String, "row": pl.Int32})
_FILE_BYTES = 8 << 20


def is_kept_apart(type_: Type) -> bool:
    """Whether a function's outputs of this type are stored here. Files are references already."""
    return type_.wide and not type_.has_files


def write_values(log: DeltaLog, values: pl.Series) -> pl.Series:
    """Add `values` to a table in files of a few megabytes, and give their references."""
    step = max(1, int(len(values) * _FILE_BYTES // (values.estimated_size() + 1)))
    added, files, rows = {}, [], []
    for at in range(0, len(values), step):
        part = values.slice(at, step).to_frame("value")
        numbers = positions(len(part)).cast(pl.Int32)
        name, added[name] = write_file(
            log.bucket, log.folder, part.with_columns(row=numbers), dense=True
        )
        files.append(repeated(log.key(name), len(part), pl.String))
        rows.append(numbers)
    log.commit(pl.Schema({"value": values.dtype, "row": pl.Int32()}), added)
    fields = {DIGEST_FIELD: digest_cells(values), "file": pl.concat(files), "row": pl.concat(rows)}
    return null_where(pl.DataFrame(fields).to_struct(values.name), values.is_null())


class Loader:
    """Turns references, at any depth of lists, into the values of one column."""

    def __init__(self, bucket: Bucket, storage: pl.DataType) -> None:
        self._bucket, self._storage = bucket, storage
        self._last: tuple[str, pl.Series] | None = None

    def __call__(self, column: pl.Series) -> pl.Series:
        return map_leaves(column, lambda dtype: dtype == REFERENCE, self._load)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Loader) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> object:
        place = self._bucket.place
        return self._bucket if place.url == MEMORY else place, self._storage

    def _load(self, references: pl.Series) -> pl.Series:
        wanted = references.struct.unnest().select("file", "row").with_row_index("at").drop_nulls()
        parts, order = [pl.Series(dtype=self._storage)], [wanted["at"].clear()]
        for (file,), group in wanted.group_by("file", maintain_order=True):
            parts.append(_compacted(self._file(str(file)), group["row"]))
            order.append(group["at"])
        values, order_ = pl.concat(parts), pl.concat(order)
        if len(values) == len(references) and order_.is_sorted():
            return values
        where = repeated(None, len(references), order_.dtype).scatter(
            order_, positions(len(values))
        )
        return values.gather(where)

    def _file(self, key: str) -> pl.Series:
        if not (last := self._last) or last[0] != key:
            last = self._last = key, read_file(self._bucket, key, ["value"]).to_series()
        return last[1]


def _compacted(values: pl.Series, rows: pl.Series) -> pl.Series:
    """Some values of a file, in memory of their own: a view would keep the whole file alive."""
    taken = values.gather(rows)
    return taken if len(rows) * 2 > len(values) else pl.Series(taken.to_arrow())


def value_files(bucket: Bucket, key: str) -> set[str]:
    """The files of wide values that a data file refers to."""
    rows = read_file(bucket, key, lambda _, dtype: has_leaf(dtype, REFERENCE.__eq__))
    return texts_in(rows, REFERENCE, "file")


def texts_in(columns: Iterable[pl.Series], struct: pl.Struct, field: str) -> set[str]:
    """The values of one field of such structs, at any depth: the paths of files, say."""
    found: set[str] = set()

    def note(structs: pl.Series) -> pl.Series:
        found.update(structs.struct.field(field).drop_nulls().unique())
        return structs

    for column in columns:
        map_leaves(column, struct.__eq__, note)
    return found
