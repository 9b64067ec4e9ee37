"""Garbage collection: remove what is not needed, each thing after all that refers to it."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial

import polars as pl

from orca_core.errors import InputValidationError
from orca_core.graph.nodes import upstream_first
from orca_core.model import locations
from orca_core.store import leases
from orca_core.store.bucket import Bucket, Listed, sync
from orca_core.store.delta import CHECKPOINT_EVERY, DeltaLog, read_file, write_file
from orca_core.store.inventory import TABLES, Inventory, root_of, stem_of
from orca_core.store.needed import Needed
from orca_core.store.usage import Freed, parts_of

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def seconds_of(keep: str | timedelta) -> float:
    """The length of a time such as "30d"."""
    if isinstance(keep, str) and (found := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])", keep)):
        keep = timedelta(**{_UNITS[found[2]]: float(found[1])})
    if not isinstance(keep, timedelta) or keep < timedelta(0):
        raise InputValidationError(
            f"keep is a time such as '30d', not {keep!r}. The units are {', '.join(_UNITS)}."
        )
    return keep.total_seconds()


def collect(bucket: Bucket, seconds: float, dry_run: bool) -> Freed:
    """Free what nothing of the last `seconds` needs."""
    with leases.upkeep(bucket, removes=not dry_run) as claims:
        inventory = Inventory(bucket)
        sweep = _Sweep(inventory, max(time.time() - seconds, 0), claims)
        freed = Freed(parts_of(sweep.freed, inventory), dry_run, claims is not None)
        for step in () if dry_run else sweep.steps:
            leases.confirm(bucket)
            step()
    return freed


def downstream_first(inputs: dict[str, list[str]]) -> list[str]:
    """Snapshots in an order of removal that never leaves one without its inputs."""
    order = upstream_first(inputs, lambda each: inputs.get(each, ()))
    return [each for each in reversed(order) if each in inputs]


class _Sweep:
    """The steps of one collection. The store is whole after each, so it may stop at any."""

    def __init__(self, inventory: Inventory, cutoff: float, claims: set[str] | None) -> None:
        self._inventory, self._bucket = inventory, inventory.bucket
        self._needed = needed = Needed(inventory, cutoff, claims or set())
        self.freed: list[Listed] = []
        self.steps: list[Callable[[], object]] = []

        self._remove(inventory.documents("runs"))
        dead = {stem_of(f): f for f in inventory.documents("snapshots") if f.key not in needed.keys}
        inputs = {
            id_: (self._bucket.get_document(f.key) or {})["inputs"] for id_, f in dead.items()
        }
        self._remove([dead[each] for each in downstream_first(inputs)])
        if dead and not locations.is_url(self._bucket.place.url):
            self.steps.append(partial(sync, self._bucket.location("snapshots")))
        self._remove(inventory.documents("datasets/versions"))
        for folder in sorted(inventory.data, key=lambda folder: TABLES.index(root_of(folder))):
            if folder not in (claims or ()):
                self._shrink(folder)
        # Active runs may be about to refer to anything else that nothing refers to yet.
        outputs = inventory.outputs.keys() if claims is None else needed.released
        for folder in sorted(outputs - needed.keys):
            self.freed += inventory.outputs[folder]
            self.steps.append(partial(self._bucket.delete_folder, folder))
        if claims is None:
            self._remove(inventory.documents("executions", "filelists", "adoptions"))
            self._remove([*self._unused_digests(), *inventory.leftovers])
            self.steps += [partial(self._bucket.prune, root) for root in ("runs", *TABLES)]

    def _remove(self, files: list[Listed]) -> None:
        for file in files:
            if file.key not in self._needed.keys:
                self.freed.append(file)
                self.steps.append(partial(self._bucket.delete, file.key))

    def _shrink(self, folder: str) -> None:
        needed, log = self._needed, DeltaLog(self._bucket, folder).refresh()
        data, commits = self._inventory.data[folder], self._inventory.logs[folder]
        kept = {name for name, file in data.items() if file.key in needed.keys}
        if folder in needed.whole:
            kept |= data.keys() if root_of(folder) == "datasets" else log.files.keys()
        if not kept:
            self.freed += [*data.values(), *commits]
            self.steps.append(log.drop)
            return
        partly = {name: needed.rows[log.key(name)] for name in kept if log.key(name) in needed.rows}
        if partly or log.files.keys() - kept or len(commits) > 2 * CHECKPOINT_EVERY:
            self.freed += commits
            self.steps.append(partial(self._rewrite, log, kept, partly))
        for name, rows in partly.items():
            share = (~rows).sum() / len(rows)
            self.freed.append(replace(data[name], size=int(data[name].size * share)))
        self._remove([file for name, file in data.items() if name not in kept])

    def _rewrite(self, log: DeltaLog, kept: set[str], partly: dict[str, pl.Series]) -> None:
        files = {name: log.files[name] for name in log.files.keys() & kept - partly.keys()}
        for name, rows in partly.items():
            smaller = read_file(self._bucket, log.key(name)).filter(rows)
            files.update([write_file(self._bucket, log.folder, smaller)])
        log.restart(None, files)
        for name in partly:
            self._bucket.delete(log.key(name))

    def _unused_digests(self) -> list[Listed]:
        """Old digests of nodes that were never published, and of large files that are gone."""

        def is_used(file: Listed) -> bool:
            if not file.key.startswith("digests/_large/"):
                return file.key.replace("digests", "heads", 1) in self._inventory.files
            path = (self._bucket.get_document(file.key) or {})["path"]
            return locations.is_url(path) or os.path.exists(path)

        files = self._inventory.documents("digests")
        return [file for file in files if not self._needed.is_recent(file) and not is_used(file)]
