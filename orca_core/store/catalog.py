"""What is published under which name, and what each run did."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from orca_core.errors import InputValidationError, NotFoundError, choices
from orca_core.hashing.values import hex_of
from orca_core.store.bucket import Bucket, Document, safe_name
from orca_core.store.leases import claim
from orca_core.store.replay import Replay
from orca_core.store.snapshots import Snapshot, snapshot_key


@dataclass(frozen=True)
class Address:
    """A node's name in a store, or that of one of its partitions."""

    pipeline: str
    label: str
    partition: str | None = None

    def key(self, folder: str) -> str:
        """This node's document in `folder`."""
        part = "" if self.partition is None else f"/{safe_name(self.partition)}"
        return f"{folder}/{safe_name(self.pipeline)}/{safe_name(self.label)}{part}.json"


@dataclass(frozen=True)
class Head:
    """A node's latest published snapshot."""

    pipeline: str
    label: str
    partition: str | None
    snapshot: str | None
    """None for a node that is published a partition at a time, or whose rows a repair dropped."""
    recipe: str | None
    """A hash of all that the snapshot was made of; None if that is no reason to skip the node."""
    run_id: str
    causes: Sequence[str] = ()
    """What made it differ from the one before."""


@dataclass(frozen=True)
class RunRecord:
    """One run: for each node that it reached, the report and the snapshot."""

    run_id: str
    pipeline: str
    started: str
    seconds: float
    status: str
    nodes: dict[str, Document]


def new_run_id() -> str:
    """An id that sorts by time."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


class Catalog:
    """The small documents of a store."""

    def __init__(self, bucket: Bucket) -> None:
        self.bucket = bucket

    def head(self, address: Address, folder: str = "heads") -> Head | None:
        """The node's head or, in the folder "failures", that of its latest failed rows."""
        document = self.bucket.get_document(address.key(folder))
        if document and claim(self.bucket, snapshot_key(document["snapshot"] or "")):
            return self.head(address, folder)
        return _head(document) if document else None

    def set_head(self, head: Head, folder: str = "heads") -> None:
        """Publish, atomically."""
        address = Address(head.pipeline, head.label, head.partition)
        claim(self.bucket, snapshot_key(head.snapshot or ""))
        self.bucket.put_document(address.key(folder), vars(head))
        if head.partition is not None:
            whole = Address(head.pipeline, head.label)
            if (current := self.head(whole, folder)) is None or current.snapshot:
                self.set_head(
                    Head(head.pipeline, head.label, None, None, None, head.run_id), folder
                )

    def unpublish(self, address: Address) -> None:
        """Remove a node's heads: of its rows, its partitions and its failures."""
        keys = [address.key(folder) for folder in ("failures", "heads")]
        if not any(map(self.bucket.get, keys)):
            labels = dict.fromkeys(head.label for head in self.heads(address.pipeline))
            raise NotFoundError(
                f"Node {address.label!r} of {address.pipeline!r} is not published. "
                f"{choices(address.label, labels)}"
            )
        for key in keys:
            self.bucket.delete_folder(key.removesuffix(".json"))
            self.bucket.delete(key)

    def heads(self, pipeline: str | None = None, folder: str = "heads") -> Iterator[Head]:
        """Every head, of nodes and of partitions."""
        below = folder if pipeline is None else f"{folder}/{safe_name(pipeline)}"
        return map(_head, self.bucket.documents(below))

    def published(self, address: Address, replay: Replay, folder: str = "heads") -> Snapshot | None:
        """The node's snapshot. Partitions are joined in one that `replay` holds."""
        head = self.head(address, folder)
        if head is None or head.snapshot:
            return replay.snapshot(head.snapshot) if head and head.snapshot else None
        below = address.key(folder).removesuffix(".json")
        heads = list(self.bucket.documents(below))
        if lost := [each["partition"] for each in heads if not each["snapshot"]]:
            raise NotFoundError(
                f"A repair dropped the partitions {lost} of {address.label!r}. Run them again."
            )
        parts = [replay.snapshot(each["snapshot"]) for each in heads]
        return joined(parts, address.label, replay) if parts else None

    def require(self, address: Address, replay: Replay) -> Snapshot:
        """`published`, or an error that lists what there is."""
        if snapshot := self.published(address, replay):
            return snapshot
        if self.published(address, replay, "failures"):
            raise NotFoundError(
                f"Node {address.label!r} of {address.pipeline!r} has no published rows, since some "
                "failed. `orca errors` lists them, and on_error='skip' publishes the rest."
            )
        heads = list(self.heads())
        labels = dict.fromkeys(head.label for head in heads if head.pipeline == address.pipeline)
        if not labels:
            known = choices(address.pipeline, dict.fromkeys(head.pipeline for head in heads))
            raise NotFoundError(
                f"The store at {self.bucket.place.url} holds nothing of the pipeline "
                f"{address.pipeline!r}. Run it first. {known}"
            )
        part = "" if address.partition is None else f", partition {address.partition!r},"
        raise NotFoundError(
            f"Node {address.label!r} of {address.pipeline!r}{part} has no published rows. "
            f"Run it first. {choices(address.label, labels)}"
        )

    def record_run(self, record: RunRecord) -> None:
        """Add to a run. Steps that share a run id each add their own nodes."""
        key = f"runs/{safe_name(record.run_id)}/{secrets.token_hex(6)}.json"
        self.bucket.put_document(key, vars(record))

    def run(self, run_id: str, pipeline: str | None = None) -> RunRecord:
        """A run, by its id or by the start or the end of it."""
        found = _merged(self.bucket.documents(f"runs/{safe_name(run_id)}"), pipeline)
        found = found or [
            run
            for run in self.runs(pipeline)
            if run.run_id.startswith(run_id) or run.run_id.endswith(run_id)
        ]
        if len(found) != 1:
            problem = "matches several runs or pipelines" if found else "is not a run in this store"
            raise NotFoundError(f"{run_id!r} {problem}. `orca runs` lists them.")
        return found[0]

    def runs(self, pipeline: str | None = None) -> list[RunRecord]:
        """All runs, oldest first."""
        return _merged(self.bucket.documents("runs"), pipeline)


def joined(parts: list[Snapshot], label: str, replay: Replay) -> Snapshot:
    """One snapshot for the rows of several partitions."""
    first = parts[0]

    def shape(part: Snapshot) -> object:
        records = [record["storage"] for record in part.layout["records"]]
        return part.layout["tags"], part.layout["data"], records

    if any(shape(part) != shape(first) for part in parts):
        raise InputValidationError(
            f"The partitions of {label!r} have different columns. Run the older ones again."
        )
    ids = tuple(part.id for part in parts)
    version = hex_of(sorted(part.data_version for part in parts))
    rows = sum(part.rows for part in parts)
    whole = Snapshot(hex_of(ids), "parts", rows, version, first.pipeline_hash, first.layout, ids)
    replay.hold(whole)
    return whole


def _head(document: Document) -> Head:
    return Head(**document)


def _merged(documents: Iterator[Document], pipeline: str | None) -> list[RunRecord]:
    runs: dict[tuple[str, str], Document] = {}
    for part in sorted(documents, key=lambda document: document["started"]):
        if pipeline not in (None, part["pipeline"]):
            continue
        run = runs.setdefault((part["run_id"], part["pipeline"]), part)
        if run is not part:
            retried = run["nodes"].keys() <= part["nodes"].keys()
            run["nodes"] |= part["nodes"]
            run["seconds"] += part["seconds"]
            statuses = {node["status"] for node in run["nodes"].values()}
            if part["status"] != "ok" or retried or "failed" not in statuses:
                run["status"] = part["status"]
    return [RunRecord(**run) for run in runs.values()]
