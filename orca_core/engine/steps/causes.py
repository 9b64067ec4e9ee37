"""Saying why a node differs from what it last published."""

import os
from collections.abc import Iterable, Mapping, Sequence

from orca_core.engine.run import Settled
from orca_core.model.digests import PRESENCE
from orca_core.model.display import counted
from orca_core.store.publisher import Change
from orca_core.store.snapshots import Snapshot

_MOST, _FIRST = 8, "first run"


def of_source(label: str, change: Change | None, previous: Snapshot | None) -> list[str]:
    """The rows that came, changed and went."""
    if change is None:
        return [f"the columns or settings of `{label}` changed"] if previous else []
    verbs = {"is new|are new": change.new, "changed|changed": change.changed}
    verbs["is gone|are gone"] = change.removed
    return [
        f"{counted(number, 'row')} of `{label}` {verb.split('|')[number > 1]}"
        for verb, number in verbs.items()
        if number
    ]


def of_code(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The named parts of an identity that differ."""
    changed = [f"{name} changed" for name in now if before.get(name, now[name]) != now[name]]
    changed += [f"{name} is new" for name in now if name not in before]
    return changed + [f"{name} is no longer used" for name in before if name not in now]


def of_files(paths: Iterable[str]) -> list[str]:
    """The files that results rested on."""
    return [
        f"{os.path.basename(path.removesuffix(PRESENCE).rstrip('/'))} changed" for path in paths
    ]


def combined(own: Sequence[str], inputs: Sequence[Settled], previous: Snapshot | None) -> list[str]:
    """A node's own causes, then those of the inputs that are not the ones it last saw."""
    if previous is None:
        return [_FIRST]
    moved = (each for each in inputs if each.snapshot and each.snapshot.id not in previous.inputs)
    inherited = ("an input is new" if c == _FIRST else c for each in moved for c in each.causes)
    causes = list(dict.fromkeys([*own, *inherited]))
    return causes if len(causes) <= _MOST else [*causes[:_MOST], f"and {len(causes) - _MOST} more"]
