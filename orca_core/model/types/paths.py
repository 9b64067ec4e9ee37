"""Files and folders in columns."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from orca_core.hashing.columns import DIGEST_FIELD
from orca_core.model.files import Directory, File
from orca_core.model.nested import map_leaves
from orca_core.model.types.base import Checked, Type
from orca_core.model.types.layout import join_struct, split_struct
from orca_core.model.types.scalars import Text

FILE_STORAGE = pl.Struct({"path": pl.String, DIGEST_FIELD: pl.String})
CLASSES: dict[str, type] = {"file": File, "directory": Directory, "path": Path}


@dataclass(frozen=True, eq=False, repr=False)
class Location(Type):
    """A "file", a "directory" or a "path" to either, stored beside a digest that starts as null."""

    kind: str
    storage = FILE_STORAGE
    arrow = pa.string()
    has_files = True

    @property
    def spec(self) -> str:
        return self.kind

    @property
    def annotation(self) -> Any:
        return CLASSES[self.kind]

    def encode(self, values: list[Any]) -> Checked:
        paths, misfits = Text().encode(values)
        fields = {"path": paths, DIGEST_FIELD: paths.clear(len(paths))}
        return join_struct(fields, paths.is_not_null()), misfits

    def to_arrow(self, series: pl.Series) -> pa.Array:
        return Text().to_arrow(self.to_polars(series))

    def to_polars(self, series: pl.Series) -> pl.Series:
        return split_struct(series)[0].alias(series.name)

    def to_python(self, series: pl.Series) -> list[Any]:
        paths, digests = (field.to_list() for field in split_struct(series))
        cls = Directory if self.kind == "directory" else File
        found = [path and cls(path, digest) for path, digest in zip(paths, digests, strict=True)]
        # A `Path` cannot name a remote file, so it names a local copy.
        return [file and Path(file) for file in found] if self.kind == "path" else found

    def _from_arrow(self, array: pa.Array) -> pl.Series:
        return self.from_python(array.to_pylist())

    def _snapshot(self, value: Any) -> str:
        wrong = {"file": Directory, "directory": File}.get(self.kind, ())
        if not isinstance(value, str | os.PathLike) or isinstance(value, wrong) or value == "":
            raise self.misfit(value)
        return File(value).path


def map_files(series: pl.Series, fn: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Apply `fn` to each column of files in a stored column, inside lists and structs too."""
    return map_leaves(series, lambda dtype: dtype == FILE_STORAGE, fn)
