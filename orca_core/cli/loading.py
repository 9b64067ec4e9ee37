"""Importing the user's code that a command names."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import orca_core as orca
from orca_core.errors import InputValidationError, NotFoundError, OrcaError, choices


def load_pipeline(code: str) -> orca.Pipeline:
    """The pipeline in `file.py` or `module`; `:name` picks one, or a function that makes one."""
    with users_code(f"Loading {code}", always=True):
        found = load(code)
        if isinstance(found, ModuleType):
            found = _only_pipeline(code, found)
        elif callable(found):
            found = found()
    if not isinstance(found, orca.Pipeline):
        raise InputValidationError(f"{code} gives {type(found).__name__}, not a pipeline.")
    return found


def load(code: str) -> Any:
    """The module, or the object in it, that `file.py:name` or `module:name` names."""
    where, colon, name = code.rpartition(":")
    where, name = (where, name) if colon and name.isidentifier() else (code, "")
    if not where.endswith(".py") and ("/" in where or not all(where.split("."))):
        raise InputValidationError(f"{where!r} is no .py file or module, as lab.py or my.lab are.")
    with users_code(f"Loading {code}", always=True):
        module = _import_file(Path(where)) if where.endswith(".py") else _import(where, os.getcwd())
    if name and not hasattr(module, name):
        public = (each for each in vars(module) if not each.startswith("_"))
        raise NotFoundError(f"{where} has no {name!r}. {choices(name, public)}")
    return getattr(module, name) if name else module


def _import_file(path: Path) -> ModuleType:
    """Import under the name that the rest of the project uses, so that it is loaded only once."""
    if not path.is_file():
        raise NotFoundError(f"There is no file {path}.")
    if "." in path.stem:
        raise InputValidationError(
            f"Python cannot import {path}. Give it a name with only one dot."
        )
    root, parts = path.resolve().parent, [path.stem]
    while (root / "__init__.py").exists():
        root, parts = root.parent, [root.name, *parts]
    module = _import(".".join(parts), str(root))
    if not path.samefile(module.__file__ or root):
        raise InputValidationError(f"{path} has the name of another module. Rename it.")
    return module


def _import(name: str, folder: str) -> ModuleType:
    if folder not in sys.path:
        sys.path.insert(0, folder)
    return import_module(name)


def _only_pipeline(code: str, module: ModuleType) -> orca.Pipeline:
    found = {
        value: name for name, value in vars(module).items() if isinstance(value, orca.Pipeline)
    }
    if len(found) != 1:
        raise InputValidationError(
            f"{code} has {sorted(found.values()) or 'no pipeline'} at its top level. "
            f"Name one, or a function that makes one: {code}:NAME."
        )
    return next(iter(found))


@contextmanager
def users_code(doing: str, *, always: bool = False) -> Iterator[None]:
    """Keep what the user's code prints out of our output, and report what it raises in one line.

    An exception that never passed through that code keeps its traceback, unless `always`.
    """
    try:
        with redirect_stdout(sys.stderr):
            yield
    except OrcaError:
        raise
    except (Exception, SystemExit) as error:
        theirs = [
            f" at {frame.f_code.co_filename}, line {line}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if _is_users(frame)
        ]
        if not (theirs or always):
            raise
        problem = orca.redact(f"{type(error).__name__}: {error}")
        raise InputValidationError(f"{doing} failed{''.join(theirs[-1:])}. {problem}") from error


def _is_users(frame: FrameType) -> bool:
    from orca_core.functions.fingerprint.project import is_library_path

    path, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
    return not (path.startswith("<") or module.startswith("orca_core.") or is_library_path(path))
