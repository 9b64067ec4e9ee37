"""What a run did to each node."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from orca_core.errors import NotFoundError, choices
from orca_core.model.display import Table, Tabular, counted

Entry = TypeVar("Entry")
Status = Literal["updated", "unchanged", "partial", "failed", "blocked"]


@dataclass(frozen=True)
class NodeReport:
    """One node in one run. For a function, each row is `computed`, `cached` or `failed`."""

    kind: str
    status: Status
    """"partial": a trial left rows out. "blocked": an input was not complete."""
    rows: int = 0
    computed: int = 0
    """Calls that gave a result. Rows with equal arguments share one."""
    cached: int = 0
    failed: int = 0
    unmatched: int = 0
    """Input rows that a join found no partner for."""
    seconds: float = 0.0
    seconds_saved: float = 0.0
    """What the cached rows would have taken, by the recorded calls."""
    reasons: Sequence[str] = ()
    """What changed since it was last published."""
    notes: Sequence[str] = ()
    """The first errors, drift of pinned code, and reuse across package versions."""
    snapshot: str | None = None
    data_version: str | None = None
    pipeline_hash: str | None = None
    errors: str | None = None
    """The snapshot of the failed rows."""


class ByLabel(Tabular, Mapping[str, Entry]):
    """One entry for each node, under its label."""

    nodes: Mapping[str, Entry]

    def __getitem__(self, label: str) -> Entry:
        if label not in self.nodes:
            raise NotFoundError(f"There is no node {label!r} here. {choices(label, self.nodes)}")
        return self.nodes[label]

    def __contains__(self, label: object) -> bool:
        return label in self.nodes

    def __iter__(self) -> Iterator[str]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)


@dataclass(frozen=True, repr=False)
class RunReport(ByLabel[NodeReport]):
    """Node reports by label. It prints as a table."""

    run_id: str
    nodes: Mapping[str, NodeReport]
    seconds: float = 0.0

    @property
    def computed(self) -> int:
        """Calls that gave a result, in all nodes."""
        return sum(node.computed for node in self.nodes.values())

    def _table(self) -> Table:
        rows: list[list[object]] = []
        notes = []
        for label, node in self.nodes.items():
            calls = (
                [node.computed, node.cached, node.failed] if node.kind == "function" else [""] * 3
            )
            rows.append([label, node.kind, node.status, node.rows, *calls, node.seconds])
            lost = f"{counted(node.unmatched, 'input row')} found no match"
            unmatched = [lost] if node.unmatched else []
            notes += [f"{label}: {note}" for note in (*unmatched, *node.notes)]
        header = ["node", "kind", "status", "rows", "computed", "cached", "failed", "seconds"]
        return f"Run {self.run_id} took {self.seconds:.2f} s", header, rows, notes
