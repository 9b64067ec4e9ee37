"""What a store must keep: all that its heads, its recent runs and its active runs rest on."""

from collections import defaultdict
from datetime import datetime

import polars as pl

from orca_core.graph.nodes import upstream_first
from orca_core.hashing.columns import DIGEST_FIELD
from orca_core.model.file_columns import FILE
from orca_core.model.indexing import repeated
from orca_core.model.nested import has_leaf
from orca_core.store import datasets
from orca_core.store.bucket import Listed
from orca_core.store.chains import Chain
from orca_core.store.delta import DeltaLog, read_file
from orca_core.store.documents import execution_key, file_list_key, read_with_files
from orca_core.store.inventory import (
    Inventory,
    output_folders,
    snapshots_of_run,
    stem_of,
)
from orca_core.store.replay import Replay
from orca_core.store.results import (
    EXECUTION,
    FILES,
    GENERATION,
    KEY,
    TIME,
    identity_of,
    with_keys_read,
)
from orca_core.store.snapshots import Snapshot, snapshot_key
from orca_core.store.values import REFERENCE, texts_in, value_files

_FILE_NAME = "__orca_file"


class Needed:
    """Follows every reference from the roots. It only reads, and damage stops it."""

    def __init__(self, inventory: Inventory, cutoff: float, claims: set[str]) -> None:
        self._inventory, self._bucket, self._cutoff = inventory, inventory.bucket, cutoff
        self.keys: set[str] = set()
        """Documents, data files and output folders."""
        self.whole = set(claims)
        """Tables of which every current file is needed."""
        self.rows: dict[str, pl.Series] = {}
        """For each file of results that is needed only in part, which rows are."""
        self.released: set[str] = set()
        """Output folders of results that are not needed. Some may be needed for another reason."""
        self._listed: dict[str, dict[str, str | None]] = {}
        self._users: dict[str, list[Snapshot]] = defaultdict(list)
        self._vouched = {stem_of(file) for file in inventory.documents("shared")}
        """The functions of which all results are needed."""

        replay = Replay(self._bucket)
        for each in upstream_first(self._roots(claims), lambda id_: replay.snapshot(id_).inputs):
            self._keep_snapshot(replay.snapshot(each))
        self._keep_named_tables()
        self._keep_results()
        for folder in inventory.tables("operators", "datasets", "derived", "sources"):
            if folder in self.whole:
                self._keep_files_named_in(folder)

    def is_recent(self, file: Listed) -> bool:
        """Whether a file was written within the time to keep."""
        return file.modified >= self._cutoff

    def _roots(self, claims: set[str]) -> list[str]:
        inventory, runs = self._inventory, defaultdict(list)
        roots = [head["snapshot"] for _, head in inventory.read("heads", "failures")]
        for file, record in inventory.read("runs"):
            runs[record["run_id"]].append((file, record))
        for steps in runs.values():
            ends = (
                datetime.fromisoformat(r["started"]).timestamp() + r["seconds"] for _, r in steps
            )
            if max(ends) >= self._cutoff:
                self.keys.update(file.key for file, _ in steps)
                roots += (each for _, record in steps for each in snapshots_of_run(record))
        # A run that was killed left no record, and one that is active has none yet.
        manifests = inventory.documents("snapshots")
        roots += (stem_of(file) for file in manifests if file.key in claims or self.is_recent(file))
        return [each for each in roots if each]

    def _keep_snapshot(self, snapshot: Snapshot) -> None:
        self.keys.add(snapshot_key(snapshot.id))
        if snapshot.files and snapshot.files not in self._listed:
            self._listed[snapshot.files] = self._keep_document(file_list_key(snapshot.files))
        if log := snapshot.notes.get("log"):
            self.whole.add(log)
        if snapshot.kind == "function":
            self._users[snapshot.detail["identity"]].append(snapshot)
        elif snapshot.kind == "errors":  # the rows that did finish are in no snapshot yet
            self._vouched.add(snapshot.detail.get("identity", ""))
        for key in {
            f"{snapshot.table}/{segment.file}" for segment in snapshot.segments
        } - self.keys:
            # Also for rows that a later segment removed: `history()` shows those.
            self.keys |= {key, *value_files(self._bucket, key)}
            if snapshot.kind != "function":  # which has no list of the files that it names
                self._keep_files_in(key)

    def _keep_named_tables(self) -> None:
        inventory = self._inventory
        self.whole.update(inventory.tables("derived"))
        self.whole.update(
            table
            for table in inventory.tables("operators")
            if any(map(self.is_recent, inventory.data[table].values()))
        )
        bound = {binding["version"] for _, binding in inventory.read("datasets/names")}
        for file in inventory.documents("datasets/versions"):
            table = datasets.table_of(stem_of(file))
            if stem_of(file) in bound or table in self.whole or self.is_recent(file):
                self.keys.add(file.key)
                self.whole.add(table)

    def _keep_results(self) -> None:
        inventory, vouched = self._inventory, self._vouched
        adoptions = list(inventory.read("adoptions"))
        for file, adoption in adoptions:
            if self.is_recent(file) or adoption["identity"] in vouched:
                vouched.update(identity for _, identity in adoption["adopted"])
        left = set()
        for folder in inventory.tables("results"):
            if identity_of(folder) in vouched:
                self.whole.add(folder)
            if self._keep_rows(folder):
                left.add(identity_of(folder))
        self.keys.update(
            file.key
            for file, adoption in adoptions
            if self.is_recent(file) or any(each in left for _, each in adoption["adopted"])
        )

    def _keep_rows(self, folder: str) -> bool:
        """Mark one function's results, and give whether any are needed."""
        log = DeltaLog(self._bucket, folder)

        def bookkeeping(name: str) -> pl.DataFrame:
            rows = read_file(self._bucket, log.key(name), _bookkeeping)
            return with_keys_read(rows).with_columns(pl.lit(name).alias(_FILE_NAME))

        if not (files := log.read(lambda names: [bookkeeping(name) for name in names])):
            return False
        rows = pl.concat(files)
        keep = repeated(True, len(rows), pl.Boolean)
        if folder not in self.whole:
            keep = self._in_use(rows, self._users[identity_of(folder)])
        kept = rows.filter(keep)
        self.keys |= texts_in(kept, REFERENCE, "file") | _outputs_of(kept)
        self.released |= _outputs_of(rows.filter(~keep))
        for execution in kept[EXECUTION].unique():
            if execution_key(execution) not in self.keys:
                self._keep_document(execution_key(execution))
        by_file = rows.select(_FILE_NAME, keep.alias("keep")).partition_by(_FILE_NAME, as_dict=True)
        for (name,), part in by_file.items():
            if part["keep"].any():
                self.keys.add(key := log.key(str(name)))
                self.rows |= {} if part["keep"].all() else {key: part["keep"]}
        return not kept.is_empty()

    def _in_use(self, rows: pl.DataFrame, users: list[Snapshot]) -> pl.Series:
        """Whether each result is recent, or is the one that a kept snapshot has for its key."""
        # Work goes together: the calls of one run, and all that has yet to be published, however
        # long and however many attempts that took.
        manifests = filter(None, (self._inventory.files.get(snapshot_key(s.id)) for s in users))
        published = max((file.modified for file in manifests), default=0)
        made = pl.col(TIME).dt.epoch("us") / 1e6
        end = pl.when(made > published).then(made.max()).otherwise(made.max().over(EXECUTION))
        keep = rows.select(end >= self._cutoff).to_series()
        latest = rows.select(pl.col(GENERATION) == pl.col(GENERATION).max().over(KEY)).to_series()
        for snapshot in users:
            if keep.all():
                break
            assert snapshot.table
            keys = Chain(self._bucket, snapshot.table, snapshot.segments, [KEY]).table[KEY]
            used = rows[KEY].is_in(keys.implode())
            keep |= used & latest
            listed = self._listed.get(snapshot.files or "", {}).items()
            for at in (used & ~keep).arg_true():  # replaced since, when their files changed
                files = rows[FILES][at]
                if files is None or all((f["path"], f[DIGEST_FIELD]) in listed for f in files):
                    keep[at] = True
        return keep

    def _keep_document(self, key: str) -> dict[str, str | None]:
        files: dict[str, str | None] = read_with_files(self._bucket, key)["files"]
        self.keys |= {key, *output_folders(files)}
        return files

    def _keep_files_named_in(self, folder: str) -> None:
        log = DeltaLog(self._bucket, folder).refresh()
        for name in log.files if DIGEST_FIELD in log.schema else ():
            self._keep_files_in(log.key(name))

    def _keep_files_in(self, key: str) -> None:
        if self._inventory.outputs:
            self.keys |= _outputs_of(read_file(self._bucket, key, _holds_files))


def _outputs_of(rows: pl.DataFrame) -> set[str]:
    return output_folders(texts_in(rows, FILE, "path"))


def _holds_files(name: str, dtype: pl.DataType) -> bool:
    return has_leaf(dtype, FILE.__eq__)


def _bookkeeping(name: str, dtype: pl.DataType) -> bool:
    return name in (KEY, FILES, EXECUTION, GENERATION, TIME) or dtype == REFERENCE
