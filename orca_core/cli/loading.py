"""Importing the user's code that a command names."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import orca_core as orca
from orca_core.errors import InputValidationError, NotFoundError, OrcaError, choices


def load_pipeline(code: str) -> orca.Pipeline:
    """The pipeline in `file.py` or `module`; `:name` picks one, or a function that makes one."""
    with _blamed_on(code):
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
    with _blamed_on(code):
        module = _import_file(Path(where)) if where.endswith(".py") else _import(where, os.getcwd())
    if name and not hasattr(module, name):
        public = (each for each in vars(module) if not each.startswith("_"))
        raise NotFoundError(f"{where} has no {name!r}. {choices(name, public)}")
    return getattr(module, name) if name else module


def _import_file(path: Path) -> ModuleType:
    """Import under the name that the rest of the project uses, so that it is loaded only once."""
    if not path.is_file():
        raise NotFoundError(f"There is no file {path}.")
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
def _blamed_on(code: str) -> Iterator[None]:
    """Report an exception in the user's code as one line, and keep its prints out of our output."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except OrcaError:
        raise
    except Exception as error:
        from orca_core.functions.fingerprint.project import is_library_path

        frames = traceback.extract_tb(error.__traceback__)
        theirs = [
            frame
            for frame in frames
            if not (frame.filename.startswith("<") or frame.filename == __file__)
            and not is_library_path(frame.filename)
        ]
        place = f" at {theirs[-1].filename}, line {theirs[-1].lineno}" if theirs else ""
        problem = orca.redact(f"{type(error).__name__}: {error}")
        raise InputValidationError(f"Loading {code} failed{place}. {problem}") from error
