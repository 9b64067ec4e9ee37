"""`Store`: one folder or bucket prefix that holds results, snapshots and runs."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import polars as pl

from orca_core.errors import DamagedStoreError, NotFoundError, StoreError, choices
from orca_core.model import locations, views
from orca_core.model.context import CONTEXT_KEY, DataContext
from orca_core.model.frame import Frame
from orca_core.model.tables import columns_of
from orca_core.store import datasets, leases
from orca_core.store.bucket import open_bucket
from orca_core.store.catalog import Address, Catalog, RunRecord
from orca_core.store.collect import collect, seconds_of
from orca_core.store.inventory import Inventory
from orca_core.store.repair import Checked, Problem, check
from orca_core.store.replay import Replay
from orca_core.store.snapshots import Snapshot
from orca_core.store.usage import Freed, Usage, parts_of

FORMAT_VERSION = 1
MARKER = "orca.json"
_MARKED = {"format": FORMAT_VERSION, "context_key": CONTEXT_KEY}


class Store:
    """Results, snapshots and runs at a path or URL. Nothing is written until a run needs to.

    The default location is `ORCA_STORE`, else `.orca` at the project's root. Results that this
    store lacks are copied from the stores in `read_from`, which are never written to.
    `storage_options` configures an object store beyond what the environment says.
    """

    def __init__(
        self,
        location: "locations.Location | locations.Place | None" = None,
        *,
        read_from: "Iterable[Store | locations.Location]" = (),
        storage_options: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(location, locations.Place):
            url = locations.normalise(location or os.environ.get("ORCA_STORE") or _default_folder())
            location = locations.Place(url, dict(storage_options or {}))
        self.place = location
        self.read_from = tuple(map(as_store, read_from))
        self.bucket = open_bucket(location)
        self.catalog = Catalog(self.bucket)

    @property
    def url(self) -> str:
        """The absolute path or URL."""
        return self.place.url

    def exists(self) -> bool:
        """Whether there is a store here. One that this version cannot read is an error."""
        if (content := self.bucket.get(MARKER)) is None:
            return False
        # Read before the checksum, which a later format may take in another way.
        stated = re.search(rb'"format":\s*(\d+)', content)
        if stated and int(stated[1]) > FORMAT_VERSION:
            raise StoreError(
                f"The store at {self.url} has format {int(stated[1])}, and this version of "
                f"orca-dagster reads format {FORMAT_VERSION}. Upgrade orca-dagster."
            )
        DataContext.default().check(self.bucket.parse(MARKER, content)["context_key"])
        return True

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Create the store if need be, for a block that writes to it."""
        if not self.exists():
            self._create()
        with leases.writing(self.bucket):
            yield

    def read(
        self, pipeline: str, label: str, *, run: str | None = None, partition: str | None = None
    ) -> pl.DataFrame:
        """A node's last published rows, or those that it had in `run`. It needs no user code."""
        return self._read(lambda replay: self.snapshot(pipeline, label, replay, run, partition))

    def errors(self, pipeline: str, label: str) -> pl.DataFrame:
        """The tags, error and traceback of each row that failed when the node last ran."""
        address = Address(pipeline, label)
        return self._read(lambda replay: self.catalog.published(address, replay, "failures"))

    def runs(self, pipeline: str | None = None) -> list[RunRecord]:
        """The recorded runs, oldest first."""
        return self.catalog.runs(pipeline) if self.exists() else []

    def put(self, name: str, data: Any) -> str:
        """Bind `name` to a table, for `DatasetSource`, and give the table's digest."""
        columns = columns_of(data)
        with self.writing():
            return datasets.put(self.bucket, name, columns)

    def unpublish(self, pipeline: str, label: str) -> None:
        """Withdraw a node that the code no longer has. Its results stay until `gc` frees them."""
        self._require()
        self.catalog.unpublish(Address(pipeline, label))

    def du(self) -> Usage:
        """What takes space, by function, node and source."""
        self._require()
        inventory = Inventory(self.bucket)
        return Usage(parts_of(inventory.files.values(), inventory))

    def gc(self, keep: str | timedelta = "30d", *, dry_run: bool = False) -> Freed:
        """Free the results, output files and history that nothing kept needs.

        It keeps every node's published rows, and the runs and results of the last `keep`, such as
        "12h" or "2w". It is safe beside runs, and leaves alone what they use.
        """
        seconds = seconds_of(keep)
        self._require()
        return collect(self.bucket, seconds, dry_run)

    def check(self, *, repair: bool = False) -> Checked:
        """Read every file against its checksum, and name those that are missing or damaged.

        `repair` drops them and what rests on them, so that the next run computes only that again.
        """
        if not (problem := self._marker_problem()):
            return check(self.bucket, repair)
        if repair:
            self.bucket.put_document(MARKER, _MARKED)
        rest = check(self.bucket, repair)
        return replace(rest, problems=(problem, *rest.problems), repaired=repair)

    def replay(self) -> Replay:
        """A reader of this store's snapshots."""
        self.exists()
        return Replay(self.bucket)

    def snapshot(
        self,
        pipeline: str,
        label: str,
        replay: Replay,
        run: str | None = None,
        partition: str | None = None,
    ) -> Snapshot:
        """The snapshot that `read` reads."""
        if run is None:
            return self.catalog.require(Address(pipeline, label, partition), replay)
        nodes = self.catalog.run(getattr(run, "run_id", run), pipeline).nodes
        published = {name: node["snapshot"] for name, node in nodes.items() if node["snapshot"]}
        if label not in published:
            raise NotFoundError(f"Run {run} has no rows of {label!r}. {choices(label, published)}")
        return replay.snapshot(published[label])

    def _read(self, find: Callable[[Replay], Snapshot | None]) -> pl.DataFrame:
        """Readers hold no lease, so upkeep may remove a snapshot once its head has moved on."""
        failed = None
        while True:
            try:
                snapshot = find(replay := self.replay())
                return error_table(replay.values(snapshot) if snapshot else None)
            except DamagedStoreError as error:
                if error.path == failed:
                    raise
                failed = error.path

    def _require(self) -> None:
        if not self.exists():
            raise NotFoundError(f"There is no store at {self.url}. A pipeline's run makes one.")

    def _marker_problem(self) -> Problem | None:
        try:
            if not self.exists() and next(self.catalog.heads(), None):
                return Problem(self.bucket.location(MARKER), "missing")
            self._require()
        except DamagedStoreError as error:
            return Problem(error.path, error.problem)
        return None

    def _create(self) -> None:
        foreign = any(not os.path.basename(file.key).startswith(".") for file in self.bucket.list())
        if foreign and not self.exists():
            raise StoreError(
                f"{self.url} holds other files, and upkeep would take them for a store's own. "
                "Give the store an empty or new folder. If this is a store that lost its "
                f"{MARKER}, run `orca check --repair`."
            )
        first = self.bucket.put_document(MARKER, _MARKED, replace=False)
        if first and not locations.is_url(self.url):
            self.bucket.put(".gitignore", b"*\n")

    def __repr__(self) -> str:
        return f"Store({self.url!r})"


def as_store(store: "Store | locations.Location | None") -> Store:
    """A store, or the one at a location."""
    return store if isinstance(store, Store) else Store(store)


def error_table(failed: Frame | None) -> pl.DataFrame:
    """Failed rows as users see them."""
    if failed is None:
        return pl.DataFrame(schema={"error": pl.String, "traceback": pl.String})
    return views.to_polars(failed)


def _default_folder() -> Path:
    return locations.project_root(".orca") / ".orca"
