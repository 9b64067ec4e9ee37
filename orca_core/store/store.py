"""`Store`: one folder or bucket prefix that holds results, snapshots and runs."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from orca_core.errors import NotFoundError, StoreError, choices
from orca_core.model import locations, views
from orca_core.model.context import CONTEXT_KEY, DataContext
from orca_core.model.frame import Frame
from orca_core.model.tables import columns_of
from orca_core.store import datasets
from orca_core.store.bucket import open_bucket
from orca_core.store.catalog import Address, Catalog, RunRecord
from orca_core.store.replay import Replay
from orca_core.store.snapshots import Snapshot

FORMAT_VERSION = 1
MARKER = "orca.json"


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
        if (marker := self.bucket.get_document(MARKER)) is None:
            return False
        if marker["format"] != FORMAT_VERSION:
            raise StoreError(
                f"The store at {self.url} has format {marker['format']}, and this version of "
                f"orca-dagster reads format {FORMAT_VERSION}. Upgrade orca-dagster."
            )
        DataContext.default().check(marker["context_key"])
        return True

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Create the store if need be, for a block that writes to it."""
        if not self.exists():
            self._create()
        yield

    def read(
        self, pipeline: str, label: str, *, run: str | None = None, partition: str | None = None
    ) -> pl.DataFrame:
        """A node's last published rows, or those that it had in `run`. It needs no user code."""
        replay = self.replay()
        return views.to_polars(
            replay.frame(self.snapshot(pipeline, label, replay, run, partition).id)
        )

    def errors(self, pipeline: str, label: str) -> pl.DataFrame:
        """The tags, error and traceback of each row that failed when the node last ran."""
        replay = self.replay()
        snapshot = self.catalog.published(Address(pipeline, label), replay, "failures")
        return error_table(replay.frame(snapshot.id) if snapshot else None)

    def runs(self, pipeline: str | None = None) -> list[RunRecord]:
        """The recorded runs, oldest first."""
        return self.catalog.runs(pipeline) if self.exists() else []

    def put(self, name: str, data: Any) -> str:
        """Bind `name` to a table, for `DatasetSource`, and give the table's digest."""
        columns = columns_of(data)
        with self.writing():
            return datasets.put(self.bucket, name, columns)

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
        nodes = self.catalog.run(run, pipeline).nodes
        published = {name: node["snapshot"] for name, node in nodes.items() if node["snapshot"]}
        if label not in published:
            raise NotFoundError(f"Run {run} has no rows of {label!r}. {choices(label, published)}")
        return replay.snapshot(published[label])

    def _create(self) -> None:
        foreign = any(not os.path.basename(file.key).startswith(".") for file in self.bucket.list())
        if foreign and not self.exists():
            raise StoreError(
                f"{self.url} holds other files, and upkeep would take them for a store's own. "
                "Give the store an empty or new folder."
            )
        marker = {"format": FORMAT_VERSION, "context_key": CONTEXT_KEY}
        if self.bucket.put_document(MARKER, marker, replace=False) and not locations.is_url(
            self.url
        ):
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
    here = Path.cwd()
    marks = (".orca", "pyproject.toml", ".git")
    roots = (f for f in (here, *here.parents) if any((f / mark).exists() for mark in marks))
    return next(roots, here) / ".orca"
