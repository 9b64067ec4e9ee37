"""Files that compiled code reads where no call can be heard, as far as the code shows them."""

import glob
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

scanned: set[str] = set()
"""The paths and patterns from which users have made lazy frames."""


def fixed_files(callee: Any, values: Iterable[object]) -> list[str]:
    """The files among the values that a library's compiled function takes first."""
    code = callee.__init__ if issubclass(type(callee), type) else callee
    package = str(getattr(callee, "__module__", "builtins")).partition(".")[0]
    if isinstance(code, FunctionType | MethodType) or (
        package in sys.stdlib_module_names and callee is not os.stat
    ):
        return []
    return [str(v) for v in values if isinstance(v, str | Path) and os.path.isfile(v)]


def expanded(pattern: str) -> list[str]:
    """The files that a reader takes a path to mean."""
    if os.access(pattern, os.F_OK) or glob.escape(pattern) == pattern:
        return [pattern]
    return sorted(glob.glob(pattern, recursive=True))


def files_scanned_by(value: Any) -> list[str]:
    """The files behind a lazy frame. Its serialised plan names them, in no stable format."""
    if type(value) is not getattr(sys.modules.get("polars"), "LazyFrame", None):
        return []
    plan = value.__getstate__()
    named = (each for each in sorted(scanned) if os.fsencode(os.path.normpath(each)) in plan)
    return list(dict.fromkeys(os.path.abspath(path) for each in named for path in expanded(each)))


def databases_of(value: Any) -> list[str]:
    """The files behind an SQLite connection. A database in memory has an empty name."""
    if (sqlite := sys.modules.get("sqlite3")) and isinstance(value, sqlite.Connection):
        with suppress(sqlite.ProgrammingError):  # closed, or another thread's: calls cannot use it
            cursor = value.cursor()
            cursor.row_factory = None
            return [file for _, _, file in cursor.execute("PRAGMA database_list")]
    return []
