"""The files that a column holds, at any depth."""

import os
from collections.abc import Callable, Mapping

import polars as pl

from orca_core.hashing.columns import DIGEST_FIELD
from orca_core.model.digests import digest_of
from orca_core.model.files import PathUse
from orca_core.model.locations import project_root
from orca_core.model.nested import null_where
from orca_core.model.types import map_files

FILE = pl.Struct({"path": pl.String, DIGEST_FIELD: pl.String})
Files = Mapping[str, str | None]
"""Paths with their digests; None for a path at which nothing was found."""


def with_digests(column: pl.Series) -> tuple[pl.Series, dict[str, str | None], dict[int, str]]:
    """Fill in the digests that are absent. Also gives those, and the rows whose file is missing."""
    digested: dict[str, str | None] = {}

    def fill(files: pl.Series) -> pl.Series:
        paths, digests = files.struct.unnest()
        absent = paths.filter(digests.is_null()).drop_nulls().unique()
        if absent.is_empty():
            return files
        digested.update({path: digest_of(path) for path in absent if path not in digested})
        fresh = paths.replace_strict(digested, default=None, return_dtype=pl.String)
        return file_structs(paths, digests.fill_null(fresh))

    column = map_files(column, fill)
    missing = {}
    if None in digested.values():
        for at, files in enumerate(files_by_row(column)):
            if gone := [path for path, digest in files.items() if digest is None]:
                missing[at] = f"{gone[0]} does not exist."
    return column, digested, missing


def file_structs(paths: pl.Series, digests: pl.Series) -> pl.Series:
    """Files in storage form."""
    files = pl.DataFrame({"path": paths, DIGEST_FIELD: digests}, schema=FILE.to_schema())
    return null_where(files.to_struct(), paths.is_null())


def with_paths(column: pl.Series, move: Callable[[str], str]) -> pl.Series:
    """The same files at the paths that `move` gives."""

    def moved(files: pl.Series) -> pl.Series:
        paths, digests = files.struct.unnest()
        changes = {old: new for old in paths.drop_nulls().unique() if (new := move(old)) != old}
        return file_structs(paths.replace(changes), digests) if changes else files

    return map_files(column, moved)


def paths_included(column: pl.Series) -> pl.Series:
    """A form whose hash covers where files are as well as what they hold."""
    return map_files(column, lambda files: files.struct.rename_fields(["path", "digest"]))


def with_place(column: pl.Series, place: PathUse) -> pl.Series:
    """A form whose hash covers the files' names too, or their paths within the project."""
    if place is None:
        return column
    root = os.path.join(project_root(), "")
    seen = os.path.basename if place == "name" else lambda path: path.removeprefix(root)
    return paths_included(with_paths(column, seen))


def files_by_row(column: pl.Series) -> list[dict[str, str | None]]:
    """The files in each row."""

    def gather(value: object, found: dict[str, str | None]) -> dict[str, str | None]:
        if isinstance(value, dict) and DIGEST_FIELD in value:
            found[value["path"]] = value[DIGEST_FIELD]
        elif isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                gather(item, found)
        return found

    return [gather(value, {}) for value in column.to_list()]
