"""The outcome of a verification, as a document that can be checked against a store later."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from orca_core.errors import DamagedStoreError, InputValidationError
from orca_core.hashing.values import hex_of
from orca_core.model.display import Table, Tabular
from orca_core.model.locations import Location
from orca_core.store.catalog import Address
from orca_core.store.replay import Replay
from orca_core.store.store import Store, as_store

FORMAT = "orca-certificate/1"
Status = Literal["verified", "mismatch", "unverified", "outdated", "missing"]


@dataclass(frozen=True)
class NodeVerdict:
    """What verifying one node found."""

    kind: str
    status: Status
    """"unverified": nothing says when two of its results agree. "outdated": its source, code or
    files are not those that it was published with. "missing": it has no published rows."""
    pipeline: str = ""
    label: str = ""
    rows: int = 0
    checked: int = 0
    mismatches: int = 0
    notes: Sequence[str] = ()
    """The first rows that differ, or why none were compared."""
    identity: str | None = None
    """That of a function's code or an operator's settings."""
    versions: Sequence[str] = ()
    """A source's version, for each of `snapshots` that has one."""
    packages: Mapping[str, str] | None = None
    snapshots: Sequence[str] = ()
    """One for each partition, or just one."""
    digest: str | None = None
    """A hash of the rows as they were read from the store."""


@dataclass(frozen=True, repr=False)
class Certificate(Tabular):
    """What was verified, with which code, sources and environment, and with what outcome."""

    pipeline: str
    time: str
    environment: Mapping[str, Any]
    sample: int | None
    seed: int
    nodes: Mapping[str, NodeVerdict]

    @property
    def ok(self) -> bool:
        """Whether every node is verified."""
        return all(node.status == "verified" for node in self.nodes.values())

    def to_json(self) -> str:
        """The certificate as JSON text."""
        return json.dumps({"format": FORMAT, "ok": self.ok, **asdict(self)}, indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Certificate":
        """The inverse of `to_json`."""
        try:
            fields = json.loads(text)
            if fields.pop("format") != FORMAT:
                raise ValueError(f"its format is not {FORMAT}")
            del fields["ok"]
            nodes = {label: NodeVerdict(**node) for label, node in fields["nodes"].items()}
            return cls(**fields | {"nodes": nodes})
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise InputValidationError(f"This is not a certificate: {error!r}.") from None

    def check(self, store: Store | Location | None = None) -> list[str]:
        """How a store differs from what was verified; empty if it does not. It needs no code."""
        store, problems = as_store(store), []
        replay = store.replay()
        for label, node in self.nodes.items():
            if not node.snapshots:
                continue
            try:
                now = store.catalog.published(Address(node.pipeline, node.label), replay)
                if now is None:
                    problems.append(f"{label}: the store has no rows of it")
                elif list(now.inputs if now.kind == "parts" else [now.id]) != list(node.snapshots):
                    problems.append(f"{label}: it has been published again since")
                elif now.detail.get("identity", node.identity) != node.identity:
                    problems.append(f"{label}: its code is not the certified one")
                elif rows_digest(replay, now.id) != node.digest:
                    problems.append(f"{label}: its stored rows are not the certified ones")
            except DamagedStoreError as error:
                problems.append(f"{label}: {error}")
        return problems

    def _table(self) -> Table:
        rows = [
            [label, node.kind, node.status, node.rows, node.checked, node.mismatches]
            for label, node in self.nodes.items()
        ]
        notes = [f"{label}: {note}" for label, node in self.nodes.items() for note in node.notes]
        title = f"Pipeline {self.pipeline!r} is {'verified' if self.ok else 'not verified'}"
        return title, ["node", "kind", "status", "rows", "checked", "mismatches"], rows, notes


def rows_digest(replay: Replay, snapshot_id: str) -> str:
    """A hash of a snapshot's rows, taken afresh."""
    frame = replay.frame(snapshot_id)
    return hex_of(frame.header(), frame.row_sum())
