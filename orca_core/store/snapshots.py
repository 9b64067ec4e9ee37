"""Snapshots: immutable manifests that say exactly which rows a node had."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from orca_core.store.bucket import Document
from orca_core.store.chains import Segment

Kind = Literal["source", "derived", "operator", "function", "parts", "errors"]


@dataclass(frozen=True)
class Snapshot:
    """A node's rows for given inputs: stored in `table`, replayed from `inputs`, or both."""

    id: str
    kind: Kind
    rows: int
    data_version: str
    """Covers the schema, the files' digests and the multiset of rows."""
    pipeline_hash: str
    layout: Document
    inputs: tuple[str, ...] = ()
    detail: Mapping[str, Any] = field(default_factory=dict)
    """What made the rows: an operator's kind and settings, or a function's identity and columns."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """Facts about the making that are not part of the id."""
    files: str | None = None
    """The document that lists the files that must be unchanged for the rows to hold."""
    table: str | None = None
    stored: Document | None = None
    """The layout of the rows in `table`, where that is not `layout`."""
    row_sum: str = "0"
    segments: tuple[Segment, ...] = ()

    def to_document(self) -> Document:
        """The manifest as JSON."""
        return dict(vars(self))

    @classmethod
    def from_document(cls, document: Document) -> "Snapshot":
        """The inverse of `to_document`."""
        segments = tuple(Segment(*segment) for segment in document["segments"])
        tuples: Document = {"inputs": tuple(document["inputs"]), "segments": segments}
        return cls(**document | tuples)


def snapshot_key(snapshot_id: str) -> str:
    """Where a manifest is."""
    return f"snapshots/{snapshot_id}.json"
