"""Which results a function node already has. The runners and `plan()` share this look-up."""

import os
import threading
from collections.abc import Iterator

import polars as pl

from orca_core.engine.file_checks import FileCheck
from orca_core.engine.run import Run
from orca_core.graph.nodes import FunctionNode
from orca_core.graph.resolved import ResolvedFunction
from orca_core.hashing.columns import DIGEST_FIELD
from orca_core.model import locations
from orca_core.model.indexing import locate, repeated
from orca_core.store.bucket import MEMORY, Bucket, Document, open_bucket
from orca_core.store.documents import (
    adopted_by,
    execution_key,
    read_with_files,
    with_files_stored,
)
from orca_core.store.results import EXECUTION, FILES, KEY, SECONDS, Results, results_folder
from orca_core.store.snapshots import Snapshot
from orca_core.store.store import Store


def bases_of(node: FunctionNode) -> list[str]:
    """The folders that a function may spell relative paths from: the working one, and its own."""
    code = node.function.code
    here = os.getcwd()
    known = code and os.path.isfile(code.co_filename)
    return [here, os.path.dirname(os.path.abspath(code.co_filename)) if code and known else here]


class Cache:
    """Results from the node's last snapshot, from the store, and from this run."""

    def __init__(self, run: Run, resolved: ResolvedFunction, previous: Snapshot | None) -> None:
        self._run, self._resolved, node = run, resolved, resolved.node
        self._store = (
            Store(node.place) if node.place else run.results if run.address(node) else None
        )
        if not self._store and "bucket" not in node.memory:
            node.memory["bucket"] = open_bucket(locations.Place(MEMORY))
        bucket = self._store.bucket if self._store else node.memory["bucket"]
        self.results = self._table(bucket, node.function.name, resolved.code.hash)
        published = run.store and run.address(node) and run.store.place == bucket.place
        if self._store and not published and not run.options.dry:
            self.results.share()
        self.check = FileCheck(bases_of(node))
        self.made_with: list[Document] = []
        """The distinct code digests and package versions behind them."""
        self.seconds_per_call: float = (
            previous.notes.get("seconds_per_call", 0.0) if previous else 0.0
        )
        self._executions: dict[int, Document] = {}
        self._names = [KEY, *self.results.names]
        self._known = [self.results.empty()[self._names]]
        self._timed, self._lock = [0, 0.0], threading.Lock()
        self._elsewhere: list[Results] | None = None
        self._located: tuple[pl.Series, pl.Series, int] | None = None
        self._previous = None
        same_code = previous and previous.detail.get("identity") == resolved.code.hash
        if previous and same_code and previous.files is None:  # otherwise each row's files decide
            own = run.replay.own(previous)
            outputs = [own.frame.data[name].values for name in node.function.outputs.types]
            assert own.keys is not None
            columns = zip(self._names, [own.keys, *outputs], strict=True)
            self._known = [pl.DataFrame([values.alias(name) for name, values in columns])]
            self._previous = previous
            self._timed = [previous.rows, previous.rows * self.seconds_per_call]

    def known(self) -> pl.DataFrame:
        """The key and the outputs of every result at hand."""
        with self._lock:
            self._known = [pl.concat(self._known, rechunk=False)]
            return self._known[0]

    def positions(self, keys: pl.Series) -> pl.Series:
        """Where each key is in `known()`, or null. Asked again, it searches only newer results."""
        among, last = self.known()[KEY], self._located
        if last and last[0] is keys and last[1].null_count() < len(keys):
            _, at, searched = last
            rest = at.is_null().arg_true()
            at = at.clone().scatter(
                rest, locate(keys.gather(rest), among.slice(searched)) + searched
            )
        else:
            at = locate(keys, among)
        self._located = keys, at, len(among)
        return at.clone()

    def misses(self, keys: pl.Series, rows: pl.Series) -> pl.Series:
        """Those of `rows`, positions in `keys`, that need a call: the first for each new key."""
        absent = self.positions(keys).is_null()
        if self._previous and not absent.all():
            self._made_with(*self._previous.notes["made_with"])
        rows = rows.filter(absent if len(rows) == len(keys) else absent.gather(rows))
        wanted = keys if len(rows) == len(keys) else keys.gather(rows)
        if wanted.n_unique() < len(wanted):
            first = wanted.is_first_distinct()
            rows, wanted = rows.filter(first), wanted.filter(first)
        for table in self._tables():
            if wanted.is_empty():
                break
            found = table.lookup(wanted, lambda rows, table=table: self.holds(rows, table.bucket))  # type: ignore[misc]
            if len(found):
                self.add(found if table is self.results else self._copied(found, table))
                still = ~wanted.is_in(found[KEY].implode())
                rows, wanted = rows.filter(still), wanted.filter(still)
        return rows

    def add(self, rows: pl.DataFrame) -> None:
        """Take in results that were found or committed."""
        with self._lock:
            self._known.append(rows.select(self._names))
            self._timed[0] += len(rows)
            self._timed[1] += float(rows[SECONDS].sum())
            self.seconds_per_call = self._timed[1] / max(self._timed[0], 1)
            executions = rows[EXECUTION].unique()
            records = {each: self._execution(each, self.results.bucket) for each in executions}
            for execution, path, digest, _ in _files_of(rows).iter_rows():
                self.check.rest_on({path: digest}, records[execution]["bases"])
            for record in records.values():
                self.check.rest_on(record["files"], record["bases"])
                self._made_with({name: record[name] for name in ("code", "packages")})

    def note_execution(self, execution: int, record: Document) -> None:
        """Write the record that results will refer to, unless it is there."""
        if execution not in self._executions:
            bucket = self.results.bucket
            bucket.put_document(execution_key(execution), with_files_stored(bucket, record))
            self._executions[execution] = record

    def holds(self, rows: pl.DataFrame, bucket: Bucket | None = None) -> pl.Series:
        """For each stored result, whether its files are unchanged."""
        records = {
            e: self._execution(e, bucket or self.results.bucket) for e in rows[EXECUTION].unique()
        }
        stale = [e for e, r in records.items() if not self.check.all_hold(r["files"], r["bases"])]
        good = ~rows[EXECUTION].is_in(stale) if stale else repeated(True, len(rows), pl.Boolean)
        files = _files_of(rows)
        with locations.listed(files["path"]):
            for execution, path, digest, at in files.iter_rows():
                if not self.check.holds(path, digest, records[execution]["bases"]):
                    good.scatter(at, False)
        return good

    def _tables(self) -> Iterator[Results]:
        """This function's table; then those that it adopted, and the same in other stores."""
        yield self.results
        if self._elsewhere is None:
            own = [self._resolved.node.function.name, self._resolved.code.hash]
            stores = (self._store, *self._store.read_from) if self._store else ()
            self._elsewhere = [
                self._table(store.bucket, *function)
                for store in stores
                if store.exists()
                for function in [own, *adopted_by(store.bucket, own[1])][store is self._store :]
            ]
        yield from self._elsewhere

    def _table(self, bucket: Bucket, name: str, identity: str) -> Results:
        folder, tables = results_folder(name, identity), self._run.tables
        if (bucket, folder) not in tables:
            types = self._resolved.node.function.outputs.types
            tables[bucket, folder] = Results(bucket, folder, types)
        return tables[bucket, folder].fork()

    def _copied(self, rows: pl.DataFrame, table: Results) -> pl.DataFrame:
        """Adopted results, or another store's, as rows of this table."""
        if self._run.options.dry:
            return rows
        for execution in rows[EXECUTION].unique():
            self.note_execution(execution, self._executions.pop(execution))
        parts = rows.iter_slices(64 if any(map(table.loader, table.names)) else len(rows))
        return pl.concat(self.results.commit(table.loaded(part), self.holds) for part in parts)

    def _execution(self, execution: int, bucket: Bucket) -> Document:
        if execution not in self._executions:
            self._executions[execution] = read_with_files(bucket, execution_key(execution))
        return self._executions[execution]

    def _made_with(self, *entries: Document) -> None:
        self.made_with += [entry for entry in entries if entry not in self.made_with]


def _files_of(rows: pl.DataFrame) -> pl.DataFrame:
    """Each distinct execution, path and digest, with the positions of the rows that have it."""
    if rows[FILES].null_count() == len(rows):
        return pl.DataFrame(schema=[EXECUTION, "path", DIGEST_FIELD, "at"])
    files = rows.select(EXECUTION, FILES).with_row_index("at").drop_nulls(FILES).explode(FILES)
    return files.unnest(FILES).group_by(EXECUTION, "path", DIGEST_FIELD).agg("at")
