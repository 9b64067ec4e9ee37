"""Readable copies of a node's values, at paths made of its tags."""

import os
import shutil
from pathlib import Path
from string import Formatter
from urllib.parse import quote

from orca_core.errors import InputValidationError, choices
from orca_core.model.frame import Frame

_SAFE = " +,=@()[]"


def export(frame: Frame, pattern: str, column: str | None) -> list[Path]:
    """Write one file or folder per row: a copy of a file, or bytes or text as they are."""
    if column is None:
        candidates = [n for n, c in frame.data.items() if c.type.has_files] or list(frame.data)
        if len(candidates) != 1:
            raise InputValidationError(f"Say which column to export: column= one of {candidates}.")
        column = candidates[0]
    frame.column(column)
    targets = _targets(frame, pattern)
    written = []
    for target, (tags, data) in zip(targets, frame, strict=True):
        if (value := {**tags, **data}[column]) is None:
            continue
        if not isinstance(value, os.PathLike | bytes | str):
            raise InputValidationError(
                f"Column {column!r} holds {frame.column(column).type}, and only files, bytes and "
                "text can be exported. For a table, use to_polars().write_parquet(...)."
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(value, bytes | str):
            target.write_bytes(value if isinstance(value, bytes) else value.encode())
        elif os.path.isdir(value):
            shutil.copytree(value, target, dirs_exist_ok=True)
        else:
            shutil.copyfile(value, target)
        written.append(target)
    return written


def _targets(frame: Frame, pattern: str) -> list[Path]:
    parts = list(Formatter().parse(pattern))
    names = [name for _, name, _, _ in parts if name is not None]
    for name in names:
        if name not in frame.tags:
            raise InputValidationError(
                f"{pattern!r} names no tag: {name!r}. {choices(name, frame.tags)}"
            )
    values = {name: frame.tags[name].to_python() for name in names}
    targets = [
        "".join(
            text + ("" if name is None else _as_name(format(values[name][at], spec or "")))
            for text, name, spec, _ in parts
        )
        for at in range(len(frame))
    ]
    if len({target.casefold() for target in targets}) < len(targets):
        raise InputValidationError(
            f"{pattern!r} gives several rows one path. Use more of the tags {list(frame.tags)}."
        )
    return [Path(target) for target in targets]


def _as_name(text: str) -> str:
    """A tag's value as one part of a path, which cannot lead out of its folder."""
    name = "".join(c if c.isalnum() else quote(c, safe=_SAFE) for c in text)
    return name if name.strip(".") else name.replace(".", "%2E") or "%00"
