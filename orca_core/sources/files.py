"""A source of the files or folders that match a pattern."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Unpack

import polars as pl
from xxhash import xxh3_128_hexdigest

from orca_core.audit.arguments import check
from orca_core.errors import InputValidationError, SourceError
from orca_core.model import locations
from orca_core.model.digests import digest_at, folder_digest
from orca_core.model.file_columns import file_structs
from orca_core.model.files import Directory, File
from orca_core.model.frame import Column, Frame
from orca_core.model.protocols import Pinned
from orca_core.model.types import type_of
from orca_core.sources.patterns import Pattern
from orca_core.sources.root import RootSource, SourceOptions, TableReader, place_of, reader_fields

_EVERYTHING = "**/*"
_VISIBLE = Pattern(_EVERYTHING)


@dataclass(frozen=True, kw_only=True)
class _FileReader(TableReader):
    root: str
    pattern: str
    column: str

    def settings(self) -> object:
        return super().settings(), self.root, self.pattern, self.column

    def pin(self) -> Pinned:
        pattern, folders = Pattern(self.pattern.rstrip("/")), self.pattern.endswith("/")
        stamps = locations.walk(self.root, None if folders else pattern.depth)
        digests = (
            self._folders(pattern, stamps)
            if folders
            else {
                name: digest_at(f"{self.root}/{name}", stamps[name])
                for name in sorted(filter(pattern.match, stamps))
            }
        )
        if not digests and (others := sorted(filter(_VISIBLE.match, locations.walk(self.root)))):
            raise SourceError(
                f"Nothing in {self.root} matches {self.pattern!r}. It holds files such as "
                f"{others[:3]}. `*` matches within a name, `**/` any folders, and a pattern for "
                "folders ends in '/'."
            )
        version = xxh3_128_hexdigest(os.fsencode("\0".join([*digests, *digests.values()])))
        return Pinned(lambda: version, lambda _: self._frame(pattern, digests, folders))

    def _folders(self, pattern: Pattern, stamps: dict[str, str]) -> dict[str, str]:
        found: dict[str, dict[str, str]] = {}
        for name in sorted(stamps):
            for parent in PurePosixPath(name).parents[:-1]:
                if pattern.match(folder := str(parent)):
                    inner = found.setdefault(folder, {})
                    inner[name[len(folder) + 1 :]] = digest_at(f"{self.root}/{name}", stamps[name])
        return {folder: folder_digest(files) for folder, files in found.items()}

    def _frame(self, pattern: Pattern, digests: dict[str, str], folders: bool) -> Frame:
        tags: dict[str, list[Any]] = {name: [] for name in pattern.types}
        for name in digests:
            match = pattern.match(name)
            assert match
            try:
                name.encode()
                for (tag, parse), text in zip(pattern.parsers.items(), match.groups(), strict=True):
                    tags[tag].append(parse(text))
            except ValueError as error:
                raise SourceError(f"Cannot take tags from {name!r}: {error}. Rename it.") from None
        types = {name: type_of(annotation) for name, annotation in pattern.types.items()}
        table = {
            name: Column(type_, type_.from_python(tags[name])) for name, type_ in types.items()
        }
        names = pl.Series(list(digests), dtype=pl.String)
        table = table or {"name": Column(type_of(str), names)}
        files = file_structs(
            f"{self.root}/" + names, pl.Series(list(digests.values()), dtype=pl.String)
        )
        return self.frame_of(
            table | {self.column: Column(type_of(Directory if folders else File), files)}
        )


class FileSource(RootSource):
    """One row for each file below `root` that matches `pattern`, in the data column `column`.

    Each `{field}` or `{field:int}` (also `float`, `date`) is a tag; with none, the relative path is
    the tag `name`. `*` and `**` are wildcards. A pattern that ends in "/" matches folders that hold
    files.
    """

    def __init__(
        self,
        root: locations.Location,
        pattern: str = _EVERYTHING,
        *,
        column: str = "file",
        storage_options: Mapping[str, str] | None = None,
        **options: Unpack[SourceOptions],
    ) -> None:
        check(pattern=pattern, column=column)
        root, pattern = place_of(root, storage_options).url, pattern.removeprefix("./")
        if pattern == _EVERYTHING and re.search(r"\*|\{.*\}", root) and not os.path.isdir(root):
            raise InputValidationError(
                f"{root} is no folder. Give the pattern apart: FileSource('data', '{{id}}/*.wav')."
            )
        tags = list(Pattern(pattern).types) or ["name"]
        if column in tags:
            raise InputValidationError(
                f"{column!r} would be both a tag and the column of files. Rename the field in "
                f"{pattern!r}, or pass another column=."
            )
        fields = reader_fields(self, tags, PurePosixPath(root).name, options)
        super().__init__(_FileReader(root=root, pattern=pattern, column=column, **fields), options)
