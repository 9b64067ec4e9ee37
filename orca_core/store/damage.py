"""Finding the files of a store that are missing or damaged, and all that rests on them."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from orca_core.errors import DamagedStoreError
from orca_core.graph.nodes import upstream_first
from orca_core.hashing.columns import DIGEST_FIELD
from orca_core.model.digests import Digests, digest_of
from orca_core.model.nested import flatten
from orca_core.store import datasets
from orca_core.store.bucket import Bucket, Document
from orca_core.store.delta import (
    INSIDE,
    DeltaLog,
    checked,
    from_inside,
    read_file,
    to_inside,
    version_of,
)
from orca_core.store.documents import execution_key, file_list_key
from orca_core.store.inventory import DOCUMENTS, Inventory, root_of, snapshots_of_run
from orca_core.store.replay import Replay
from orca_core.store.results import EXECUTION, FILES
from orca_core.store.snapshots import Snapshot, snapshot_key
from orca_core.store.values import REFERENCE, value_files


class Damage:
    """Reads every file in use against its checksum. It writes nothing."""

    def __init__(self, bucket: Bucket) -> None:
        self.bucket, self.inventory = bucket, Inventory(bucket)
        self.problems: dict[str, str] = {}
        """What is wrong, by path or URL."""
        self.documents: dict[str, Document] = {}
        """The intact ones, by key."""
        self.logs: dict[str, DeltaLog | None] = {}
        """Each table's log; None if it has to be written again."""
        self.rows: dict[str, pl.Series] = {}
        """For each file of results in which some rest on damage, which ones do not."""
        self.snapshots: dict[str, Snapshot] = {}
        self._intact: set[str] = set()
        self._outputs: dict[str, str | None] = {}

        for file in self.inventory.documents(*DOCUMENTS):
            with self._noting():
                if (document := bucket.get_document(file.key)) is not None:
                    self.documents[file.key] = document
        for folder in self.inventory.data:
            self._check_table(folder)
        self.lost_datasets = {
            listing["version"]
            for listing in self.below("datasets").values()
            if not self._has_rows(datasets.table_of(listing["version"]), listing["files"])
        }
        self.lost = self._check_snapshots()
        """The snapshots that cannot be read, or that rest on one that cannot."""

    def below(self, *folders: str) -> dict[str, Document]:
        """The intact documents below these top folders."""
        return {key: each for key, each in self.documents.items() if root_of(key) in folders}

    def is_intact(self, key: str, bucket: Bucket | None = None) -> bool:
        """Whether a data file is as it was written."""
        location = (bucket or self.bucket).location(key)
        if location not in self._intact and location not in self.problems:
            with self._noting(), checked(bucket or self.bucket, key):
                self._intact.add(location)
        return location in self._intact

    def usable_rows(self, key: str) -> pl.Series:
        """For each result in a file, whether its values, record and output files are intact."""
        rows = read_file(
            self.bucket, key, lambda name, dtype: name in (FILES, EXECUTION) or dtype == REFERENCE
        )
        executions = rows[EXECUTION].unique()
        usable = rows[EXECUTION].is_in([e for e in executions if self._has(execution_key(e))])
        for column in rows:
            if column.dtype == REFERENCE:
                files = column.struct.field("file")
                bad = [file for file in files.drop_nulls().unique() if not self.is_intact(file)]
                usable &= ~files.is_in(bad).fill_null(False) if bad else True
        for file in flatten(rows[FILES]).unique():
            if not self._output_holds(to_inside(self.bucket, file["path"]), file[DIGEST_FIELD]):
                paths = rows[FILES].list.eval(pl.element().struct.field("path"))
                usable &= ~paths.list.contains(file["path"]).fill_null(False)
        return usable

    def _check_table(self, folder: str) -> None:
        self.logs[folder], log = None, DeltaLog(self.bucket, folder)

        def check(names: list[str]) -> None:
            for key in map(log.key, names):
                if self.bucket.location(key) not in self._intact:
                    with checked(self.bucket, key):
                        self._intact.add(self.bucket.location(key))
                if root_of(folder) == "results" and not (usable := self.usable_rows(key)).all():
                    self.rows[key] = usable

        with self._noting():
            log.refresh()
            if any(version_of(file.key) > log.version for file in self.inventory.logs[folder]):
                raise self._missing_commit(log)
            self.logs[folder] = log
            try:
                log.read(check)
            except DamagedStoreError:  # that was the first; find the others too
                check([name for name in log.files if self.is_intact(log.key(name))])

    def _check_snapshots(self) -> set[str]:
        for document in self.below("snapshots").values():
            self.snapshots[document["id"]] = Snapshot.from_document(document)
        named = [head["snapshot"] for head in self.below("heads", "failures").values()]
        named += (each for run in self.below("runs").values() for each in snapshots_of_run(run))

        def inputs(each: str) -> tuple[str, ...]:
            if each not in self.snapshots and self._has(snapshot_key(each)):
                self.snapshots[each] = Snapshot.from_document(self.documents[snapshot_key(each)])
            return self.snapshots[each].inputs if each in self.snapshots else ()

        lost: set[str] = set()
        for each in upstream_first([*filter(None, named), *self.snapshots], inputs):
            snapshot = self.snapshots.get(each)
            if not (snapshot and self._is_whole(snapshot)) or not lost.isdisjoint(snapshot.inputs):
                lost.add(each)
        return lost

    def _is_whole(self, snapshot: Snapshot) -> bool:
        table, names = snapshot.table or "", [segment.file for segment in snapshot.segments]
        whole = [self._has_rows(table, names)]
        if whole[0] and snapshot.kind == "function":
            results = Replay(self.bucket).results_of(snapshot)
            files = {file for name in names for file in value_files(self.bucket, f"{table}/{name}")}
            whole += [self.is_intact(file, results) for file in files]
        if snapshot.files:
            whole.append(self._has(key := file_list_key(snapshot.files)))
            listed = self.documents[key]["files"] if whole[-1] else {}
            whole += [self._output_holds(path, digest) for path, digest in listed.items()]
        return all(whole)

    def _has_rows(self, table: str, names: list[str]) -> bool:
        """Whether these files are intact. If their table's log lacks them, it has lost its end."""
        intact = {name for name in names if self.is_intact(f"{table}/{name}")}
        log = self.logs.get(table)
        if log and intact and not intact <= log.files.keys():
            with self._noting():
                self.logs[table] = None
                if not intact <= log.refresh().files.keys():
                    raise self._missing_commit(log)
                self.logs[table] = log
        return len(intact) == len(set(names))

    def _missing_commit(self, log: DeltaLog) -> DamagedStoreError:
        return DamagedStoreError(self.bucket.location(log.log_key(log.version + 1)), "missing")

    def _has(self, key: str) -> bool:
        if key not in self.documents and self.bucket.location(key) not in self.problems:
            with self._noting():
                if (document := self.bucket.get_document(key)) is None:
                    raise DamagedStoreError(self.bucket.location(key), "missing")
                self.documents[key] = document
        return key in self.documents

    def _output_holds(self, stored: str, digest: str | None) -> bool:
        """Whether a path, if it is in an output folder of this store, still has its digest."""
        is_output = stored.startswith(f"{INSIDE}files/") and not stored.endswith("/")
        if not (is_output and digest and digest.isalnum()):  # or no digest could be taken then
            return True
        path = from_inside(self.bucket, stored)
        if path not in self._outputs:
            with _Unvouched().active():
                self._outputs[path] = digest_of(path)
        if digest != self._outputs[path]:
            self.problems[path] = "damaged" if self._outputs[path] else "missing"
        return path not in self.problems

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except DamagedStoreError as error:
            self.problems[error.path] = error.problem


class _Unvouched(Digests):
    """Reads every file: a disk that decays changes no stamp."""

    def recall(self, path: str, stamp: str) -> str | None:
        return None
