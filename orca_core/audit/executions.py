"""The circumstances in which a function's stored rows were computed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from orca_core.audit.lineage import made_columns
from orca_core.model.digests import PRESENCE
from orca_core.model.indexing import locate
from orca_core.store.documents import execution_key, file_list_key, read_with_files
from orca_core.store.replay import Replay
from orca_core.store.results import EXECUTION, FILES, KEY, Results, results_folder
from orca_core.store.snapshots import Snapshot


@dataclass(frozen=True)
class Execution:
    """Calls of one function that one run made."""

    node: str
    function: str
    identity: str
    rows: int
    """How many of the rows in question they gave."""
    run_id: str
    time: str
    executor: Mapping[str, Any]
    git: Mapping[str, Any]
    """The `commit`, `branch` and `dirty` flag; empty outside a repository."""
    packages: Mapping[str, str]
    files: tuple[str, ...]
    """What the calls opened, tested for or returned."""


def files_of(replay: Replay, snapshot: Snapshot) -> dict[str, str | None]:
    """The files that a snapshot rests on, with the digests that they had."""
    if snapshot.files is None:
        return {}
    return dict(read_with_files(replay.bucket, file_list_key(snapshot.files))["files"])


class Outcomes:
    """The stored results behind some rows of a function's snapshot."""

    def __init__(self, replay: Replay, snapshot: Snapshot, rows: pl.Series) -> None:
        self._snapshot, self._then = snapshot, files_of(replay, snapshot)
        self._bucket, own = replay.results_of(snapshot), replay.own(snapshot)
        self._records: dict[int, dict[str, Any]] = {}
        assert own.keys is not None
        keys = own.keys.gather(rows)
        folder = results_folder(snapshot.detail["name"], snapshot.detail["identity"])
        types = {name: own.frame.data[name].type for name in made_columns(snapshot)}
        found = Results(self._bucket, folder, types).lookup(keys.unique(), self._held_then)
        found = found.select(EXECUTION, FILES)[locate(keys, found[KEY])].with_columns(row=rows)
        self._found = found.drop_nulls(EXECUTION)

    def files(self) -> pl.DataFrame:
        """The "row", execution and "path" of each file that a result rests on."""
        kept = [(e, p) for e in self._found[EXECUTION].unique() for p in self._record(e)["files"]]
        shared = pl.DataFrame(kept, {EXECUTION: pl.Int64, "path": pl.String}, orient="row")
        own = self._found.drop_nulls(FILES).explode(FILES).unnest(FILES)
        both = own, self._found.join(shared, EXECUTION)
        return pl.concat(each.select("row", EXECUTION, "path") for each in both)

    def executions(self, node: str) -> list[Execution]:
        """The executions, oldest first."""
        detail, files, found = self._snapshot.detail, self.files(), []
        for execution, rows in self._found[EXECUTION].value_counts().iter_rows():
            record = self._record(execution)
            paths = files.filter(files[EXECUTION] == execution)["path"].cast(pl.String)
            paths = paths.str.strip_suffix(PRESENCE).unique().sort()
            facts = (record[name] for name in ("run_id", "time", "execution", "git", "packages"))
            found.append(
                Execution(node, detail["name"], detail["identity"], rows, *facts, tuple(paths))  # type: ignore[call-arg]
            )
        return sorted(found, key=lambda each: (each.time, each.run_id))

    def _held_then(self, results: pl.DataFrame) -> pl.Series:
        """A key has a result for each state of its files. Pick the one that the snapshot saw."""

        def agree(files: Mapping[str, str | None]) -> bool:
            return all(self._then.get(path, digest) == digest for path, digest in files.items())

        executions = [e for e in results[EXECUTION].unique() if agree(self._record(e)["files"])]
        good = results[EXECUTION].is_in(executions)
        for at in results[FILES].is_not_null().arg_true():
            if not agree(dict(results[FILES][at].struct.unnest().iter_rows())):
                good.scatter(at, False)
        return good

    def _record(self, execution: int) -> dict[str, Any]:
        if execution not in self._records:
            self._records[execution] = read_with_files(self._bucket, execution_key(execution))
        return self._records[execution]
