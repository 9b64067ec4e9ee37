"""The identity of loaded code: its bytecode, and all that it reaches in the project."""

import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from types import ModuleType

from orca_core.errors import FingerprintError
from orca_core.functions.environment import version_of
from orca_core.functions.fingerprint.bytecode import digest
from orca_core.functions.fingerprint.places import place_seen_by
from orca_core.functions.fingerprint.project import is_project_module
from orca_core.functions.fingerprint.walk import survey
from orca_core.model.digests import digest_of
from orca_core.model.files import Directory, File, PathUse

__all__ = ["PYTHON", "Fingerprint", "fingerprint"]

PYTHON = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"


@dataclass(frozen=True)
class Fingerprint:
    """A digest, and the parts that it is made of, so that a change can be named."""

    digest: str
    parts: Mapping[str, str]
    state: tuple[str, ...]
    """The names that were left out because the code changes them, or they are locks or the like."""
    packages: tuple[str, ...]
    """The top-level modules of the third-party packages that were reached."""
    place: PathUse
    """How much of a file argument's path the code may look at."""
    volatile: frozenset[str]
    """The parts that hold libraries' objects, such as arrays and models."""
    retake: Callable[[], "Fingerprint"] = field(compare=False, repr=False)

    def settle(self) -> None:
        """Once calls have ended, keep what they did to such objects from counting as an edit.

        A scratch buffer is written, an estimator fitted, a colour map builds its table.
        """
        if self.volatile:
            with suppress(FingerprintError):  # the next run meets the same error, and raises it
                after = self.retake()
                changed = {name for name, _ in after.parts.items() ^ self.parts.items()}
                if changed and changed <= self.volatile | after.volatile:
                    _before[after.digest] = self.digest, self.parts


_before: dict[str, tuple[str, Mapping[str, str]]] = {}
"""For the digest that calls left, the digest and parts that they started from."""


def fingerprint(
    target: object, *, ignore: Collection[str] = (), depends_on: Sequence[object] = ()
) -> Fingerprint:
    """Take the identity of a callable or an operator, as it is loaded now.

    `ignore` leaves out globals, attributes and environment variables by name. `depends_on` adds
    files, the versions of packages, and any other values.
    """
    ignore = frozenset([ignore] if isinstance(ignore, str) else ignore)
    found = _take(target, ignore, depends_on)
    first, parts = _before.get(found.digest, (found.digest, found.parts))
    return replace(found, digest=first, parts=parts)


def _take(target: object, ignore: Collection[str], depends_on: Sequence[object]) -> Fingerprint:
    declared, values = [("Python", digest(PYTHON))], []
    for item in depends_on:
        if part := _dependency(item):
            declared.append(part)
        else:
            values.append(item)
    walk = survey(target, ignore, values, with_starts=True)
    if walk.problems:
        name, problem = walk.problems[0]
        raise FingerprintError(
            f"Cannot tell when `{name}` changes: it is or holds {problem}. Load it with "
            "orca.resource(loader, *args), leave it out by name with ignore=[...], "
            'or pin the function with version="1".'
        ) from problem
    for label, content in declared:
        walk.add(label, content)
    state = walk.state | {state.name for state in walk.effects.state.values() if state.listed}
    return Fingerprint(
        walk.digest,
        walk.parts,
        tuple(sorted(state)),
        tuple(sorted(walk.packages)),
        place_seen_by(walk.effects.flows.values(), ignore),
        frozenset(walk.volatile),
        partial(_take, target, ignore, depends_on),
    )


def _dependency(item: object) -> tuple[str, str] | None:
    """The part for a file or a package in `depends_on`. None for what is hashed by value."""
    if isinstance(item, ModuleType) and not is_project_module(item):
        name = item.__name__.partition(".")[0]
        return f"package {name}", digest(version_of(name) or str(vars(item).get("__version__")))
    if isinstance(item, str) and not os.path.isfile(item) and (version := version_of(item)):
        return f"package {item}", digest(version)
    if isinstance(item, os.PathLike) or (isinstance(item, str) and os.path.exists(item)):
        path = item.path if isinstance(item, File | Directory) else os.path.abspath(item)
        content = digest_of(path)
        if content is None:
            raise FingerprintError(f"depends_on names {path}, which does not exist.")
        return f"file {os.path.basename(path)}", content
    if isinstance(item, str):
        raise FingerprintError(
            f"depends_on names {item!r}, which is neither an installed package nor a file. "
            f"To depend on the text itself, give it a name: {{'model': {item!r}}}."
        )
    return None
