"""Calls that open a file because of where their argument is, as `a.json` is opened for `a.dat`.

A file argument is keyed by its path only where the code shows that it looks at it. If a call
turns out to, its result must not stand for an equal file elsewhere, nor for the same one moved.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from orca_core.errors import InputValidationError
from orca_core.model.digests import PRESENCE, digest_of
from orca_core.model.file_columns import Files, files_by_row
from orca_core.model.frame import Column


def anchors(declared: Files, opened: Files, texts: Collection[str]) -> Files:
    """The arguments whose paths a result rests on too.

    Those are the ones that a returned text holds, and that an opened file is named after or beside.
    """
    if not (opened or texts):
        return {}
    paths = [path.removesuffix(PRESENCE) for path in opened]
    names = {os.path.basename(_stem(path)) for path in paths}
    folders = set(map(os.path.dirname, paths)) - {os.getcwd()}
    return {
        path: digest
        for path, digest in declared.items()
        if os.path.basename(_stem(path)) in names
        or os.path.dirname(path) in folders
        or any(path in text for text in texts)
    }


def refuse_shared_calls(arguments: Iterable[Column], rested: Files) -> None:
    """Raise if equal files shared a call that opened a neighbour of only one of them."""
    equal: dict[str | None, set[str]] = defaultdict(set)
    for column in arguments if rested else ():
        for files in files_by_row(column.values) if column.type.has_files else ():
            for path, digest in files.items():
                equal[digest].add(path)
    declared = set().union(*equal.values())
    stems, neighbours = set(map(_stem, declared)), defaultdict(list)
    for path in rested.keys() - declared:
        neighbours[_stem(path) if _stem(path) in stems else os.path.dirname(path)].append(path)
    for paths in (sorted(paths) for paths in equal.values() if len(paths) > 1):
        for one, opened, other, twin in _twins(paths, neighbours):
            if twin not in rested and digest_of(twin) not in (None, rested[opened]):
                raise InputValidationError(
                    f"{one} and {other} have equal content, so they share one call, but that "
                    f"opened {opened} and not {twin}. Take that file, or the folder, as an "
                    "argument too."
                )


def _twins(paths: list[str], neighbours: dict[str, list[str]]) -> Iterator[tuple[str, ...]]:
    """Files opened beside one of `paths`, and what would stand for them beside each other one."""
    for place in (_stem, os.path.dirname):
        if one := next((path for path in paths if place(path) in neighbours), None):
            for opened in neighbours[place(one)]:
                rest = opened.removeprefix(place(one))
                yield from ((one, opened, other, place(other) + rest) for other in paths)


def _stem(path: str) -> str:
    """A path without its suffixes."""
    folder, name = os.path.split(path)
    return os.path.join(folder, name.partition(".")[0] or name)
