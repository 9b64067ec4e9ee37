"""Send a function to a worker, so that it runs there exactly as it is loaded here."""

import decimal
import io
import os
import pickle
import sys
from collections.abc import Callable, Collection
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple

from orca_core.errors import FingerprintError
from orca_core.functions import secrets
from orca_core.functions.fingerprint import PYTHON
from orca_core.functions.fingerprint.flow import flow_of
from orca_core.functions.fingerprint.project import SHIPPED, builtins_of, is_project_module
from orca_core.functions.fingerprint.state import MISSING, WHOLE
from orca_core.functions.fingerprint.walk import Walk, survey
from orca_core.functions.kept import Memo, refresh
from orca_core.functions.pickling import UNPICKLABLE, CodePickler, Substitute
from orca_core.functions.watch import INHERITED, unwatched


class _Parcel(NamedTuple):
    python: str
    driver: int
    ignore: frozenset[str]
    variables: dict[str, str | None]
    secrets: dict[str, str]
    arithmetic: decimal.Context
    code: frozenset[str]
    imports_by_name: bool
    named_modules: set[str]
    body: bytes


def pack(
    function: object,
    *,
    ignore: Collection[str] = (),
    extra: object = None,
    theirs: Collection[str] = (),
) -> bytes:
    """Pickle a function and `extra`, with the project's code, variables and secrets they use.

    The variables in `theirs` keep the worker's values. The result holds secrets: it is for a
    worker's memory, and must never be stored.
    """
    with unwatched():
        walk = survey(function, ignore, [extra])
        memos = [keeper for keeper in refresh(walk, ignore) if isinstance(keeper, Memo)]
    files = {path: stamp for memo in memos for path, stamp in memo.files().items()}

    def dump(substitute: Substitute) -> bytes:
        buffer = io.BytesIO()
        pickler = CodePickler(buffer, {INHERITED: files}, substitute)
        pickler.dump((pickler.builtins, function, extra, walk.classes))
        return buffer.getvalue()

    try:
        try:
            body = dump(lambda owner, name, value, optional: value)
        except UNPICKLABLE:
            body = dump(_Triage(walk, memos))
    except UNPICKLABLE as error:
        raise _unsendable(getattr(function, "__name__", type(function).__name__), error) from error
    for name in filter(os.environ.get, walk.effects.secrets):
        secrets.secret(name)
    known = secrets.revealed()
    names = walk.effects.variables | walk.effects.secrets | set(known.values())
    variables = {name: os.environ.get(name) for name in names if name not in theirs}
    code = frozenset(flow_of(reached.__code__).digest for reached in walk.functions)
    parcel = _Parcel(
        PYTHON,
        os.getpid(),
        frozenset(ignore),
        variables,
        known,
        decimal.getcontext(),
        code,
        walk.imports_by_name,
        walk.named_modules,
        body,
    )
    return pickle.dumps(tuple(parcel))


def unpack(payload: bytes) -> tuple[Callable[..., Any], Any]:
    """Rebuild what `pack` was given, and set this process's environment variables to match."""
    parcel = _Parcel(*pickle.loads(payload))
    if parcel.python != PYTHON:
        raise FingerprintError(
            f"The worker runs {PYTHON}, and the pipeline {parcel.python}. Use one version for both."
        )
    for name, value in parcel.variables.items():
        os.environ.pop(name, None) if value is None else os.environ.update({name: value})
    for value, name in parcel.secrets.items():
        secrets.remember(name, value)
    is_worker = parcel.driver != os.getpid()
    if is_worker:
        decimal.setcontext(parcel.arithmetic)
    if parcel.imports_by_name and is_worker:
        # Such modules cannot be sent, so at least have them read afresh.
        for name, module in list(sys.modules.items()):
            if is_project_module(module) and name not in ("__main__", "__mp_main__"):
                del sys.modules[name]
    try:
        builtins, function, extra, classes = pickle.loads(parcel.body)
    except (ImportError, *UNPICKLABLE) as error:
        raise FingerprintError(
            f"The worker cannot load the function: {error}. Install the same packages there, "
            "and create what does not survive pickling with orca.resource(loader, *args)."
        ) from error
    builtins["__orca_classes__"] = classes  # some are found only through `__subclasses__`
    if is_worker:
        sys.modules.update({name: builtins[SHIPPED][name] for name in parcel.named_modules})
    with unwatched():
        for reached in survey(function, parcel.ignore).functions:
            if SHIPPED not in builtins_of(reached.__globals__) and (
                flow_of(reached.__code__).digest not in parcel.code
            ):
                raise FingerprintError(
                    f"The worker would run its own `{reached.__qualname__}`, from "
                    f"{reached.__code__.co_filename}, which differs from the pipeline's. "
                    "Restart the workers, and install the same packages there."
                )
    return function, extra


class _Triage:
    """Finds the values that do not pickle, and leaves out those that the worker can do without."""

    def __init__(self, walk: Walk, memos: list[Memo]) -> None:
        self._state = walk.effects.state
        self._initial = {
            (id(m.state.owner), m.state.key): m.initial for m in memos if m.began_empty
        }

    def __call__(self, owner: Any, name: str, value: Any, optional: bool) -> Any:
        try:
            _DataPickler(io.BytesIO(), {}, self).dump(value)
        except UNPICKLABLE as error:
            place = (id(owner), "cell_contents" if isinstance(owner, CellType) else name)
            if place in self._state:
                return self._initial.get(place)
            if (id(value), WHOLE) in self._state and type(value) in (dict, list, set):
                return type(value)(self._initial.get((id(value), WHOLE), ()))
            if optional:
                return MISSING
            raise _unsendable(name, error) from error
        return value


class _DataPickler(CodePickler):
    """Tries a value without the code in it, whose own globals get their own trial."""

    def reducer_override(self, value: Any) -> Any:
        if value is not tuple and isinstance(value, FunctionType | type | ModuleType):
            return tuple, ()
        return super().reducer_override(value)


def _unsendable(name: str, error: Exception) -> FingerprintError:
    return FingerprintError(
        f"`{name}` cannot be sent to a worker: {error}. Create it with "
        "orca.resource(loader, *args), so that each worker makes its own."
    )
