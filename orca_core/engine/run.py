"""The settings of one run, and what its steps share."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

from filelock import FileLock

from orca_core.engine.progress import Listener
from orca_core.engine.report import NodeReport
from orca_core.functions.config import PipelineConfig, require_count
from orca_core.functions.environment import git_state
from orca_core.graph.nodes import DerivedNode, Node, SourceNode
from orca_core.graph.resolved import Resolved
from orca_core.hashing.values import hex_of
from orca_core.model import locations
from orca_core.model.digests import Digests
from orca_core.model.frame import Frame
from orca_core.model.protocols import Pinned, Reader
from orca_core.model.selection import Partition, Where
from orca_core.model.types import Type
from orca_core.store.bucket import MEMORY, Bucket, open_bucket
from orca_core.store.catalog import Address, Head, new_run_id
from orca_core.store.digests import StoredDigests
from orca_core.store.publisher import Change, Publisher
from orca_core.store.replay import Own, Replay
from orca_core.store.results import Results
from orca_core.store.snapshots import Snapshot
from orca_core.store.store import Store


@dataclass(frozen=True)
class RunOptions:
    """How to run. `Pipeline.run` describes each field."""

    config: PipelineConfig = field(default_factory=PipelineConfig)
    workers: int | None = None
    where: Where | None = None
    limit: int | None = None
    partition: Partition | None = None
    upstream: bool | Mapping[str, str] = True
    run_id: str = field(default_factory=new_run_id)
    progress: bool | Listener = True
    dry: bool = False
    """Look up, but call and write nothing."""

    def __post_init__(self) -> None:
        require_count("workers", self.workers, 1)
        require_count("limit", self.limit, 0)


@dataclass(frozen=True)
class Settled:
    """A node's outcome in this run."""

    report: NodeReport
    snapshot: Snapshot | None = None
    """None if it failed or was blocked; unpublished if it is partial."""
    causes: Sequence[str] = ()
    """What changed when it was last published, in this run or an earlier one."""

    @property
    def complete(self) -> bool:
        """Whether it has all of its rows."""
        return self.report.status in ("updated", "unchanged")


@runtime_checkable
class StoreReader(Protocol):
    """A source that may read from whichever store the run uses."""

    def within(self, store: Store, partition: Partition | None) -> Reader:
        """The reader for a run on `store`."""


class Run:
    """The store, the snapshots at hand, and the queue of writes."""

    def __init__(
        self, store: Store | None, results: Store | None, options: RunOptions, parts: set[Node]
    ) -> None:
        self.store, self.results, self.options = store, results or store, options
        self._parts = parts
        self.replay = store.replay() if store else Replay(open_bucket(locations.Place(MEMORY)))
        self.publisher = Publisher(self.replay)
        self.types: dict[Type, Type] = {}
        """Types that know their Python classes, for rows that come from the store."""
        self.declared_at = store.place if store else None
        """The store that the pipeline was declared with, for which `store` may stand in."""
        self.resolved: dict[Node, Resolved] = {}
        self.tables: dict[tuple[Bucket, str], Results] = {}
        self.changed = False
        self._digests: dict[Node, Digests] = {}
        self._git: dict[str, dict[str, Any]] = {}

    def address(self, node: Node) -> Address | None:
        """Where a node is published, if anywhere."""
        if not self.store or node.pipeline is None:
            return None
        part = self.partition(node)
        return Address(node.pipeline, node.label, part.key if part else None)

    def store_of(self, node: DerivedNode) -> Store:
        """The store that holds a derived source's origin."""
        own = self.store and node.place in (None, self.store.place, self.declared_at)
        return self.store if self.store and own else Store(node.place)

    def partition(self, node: Node) -> Partition | None:
        """The partition that a node is restricted to."""
        return self.options.partition if node in self._parts else None

    def pin(self, node: SourceNode) -> Pinned:
        """Look up a source's version."""
        reader = node.reader
        if isinstance(reader, StoreReader):
            reader = reader.within(self.store or Store(), self.partition(node))
        return reader.pin()

    def head(self, node: Node) -> tuple[Head | None, Snapshot | None]:
        """What the node last published."""
        address = self.address(node)
        head = self.store.catalog.head(address) if self.store and address else None
        return (
            (head, self.replay.snapshot(head.snapshot)) if head and head.snapshot else (None, None)
        )

    def upstream(self, name: str, address: Address) -> Snapshot:
        """The snapshot of a node outside this run: as the options give it, or else its last."""
        assert self.store
        given = self.options.upstream
        if isinstance(given, Mapping) and (chosen := given.get(name)):
            return self.replay.snapshot(chosen)
        return self.store.catalog.require(address, self.replay)

    def frame(self, snapshot: Snapshot) -> Frame:
        """A snapshot's rows."""
        return self.replay.frame(snapshot.id).revived(self.types)

    def keep(
        self,
        node: Node,
        draft: Snapshot,
        *,
        own: Own | None = None,
        frame: Frame | None = None,
        previous: Snapshot | None = None,
        complete: bool = True,
    ) -> tuple[Snapshot, Change | None]:
        """Make a snapshot of `own` rows, or one that is replayed and whose rows are `frame`."""
        write = not self.options.dry
        if not (complete and self.address(node)):
            return self.publisher.held(draft, own, frame), None
        if draft.inputs and draft.kind != "parts":
            links = [content_hash_of(self.replay.snapshot(i), self.replay) for i in draft.inputs]
            link = self.resolved[node].chain(links)
            draft = replace(draft, notes={**draft.notes, "content_hash": link})
        if own is None:
            return self.publisher.replayed(draft, frame, write), None
        return self.publisher.stored(draft, own, frame, previous, write)

    def publish(
        self,
        node: Node,
        snapshot: Snapshot,
        recipe: str | None,
        causes: list[str],
        folder: str = "heads",
    ) -> None:
        """Point the node's head at `snapshot`, once that is written."""
        if self.store and (address := self.address(node)) and not self.options.dry:
            self.changed, catalog = True, self.store.catalog
            names = address.pipeline, address.label, address.partition
            head = Head(*names, snapshot.id, recipe, self.options.run_id, tuple(causes))
            self.publisher.later(lambda: catalog.set_head(head, folder))

    def digests(self, node: Node) -> Digests:
        """The vouched digests of the files that a node uses."""
        if node not in self._digests:
            address = self.address(node)
            self._digests[node] = (
                StoredDigests(self.replay.bucket, address.key("digests")) if address else Digests()
            )
        return self._digests[node]

    def save_digests(self) -> None:
        """Spare later processes the reading."""
        for digests in self._digests.values():
            if isinstance(digests, StoredDigests):
                digests.save()

    def git(self, folder: str) -> dict[str, Any]:
        """The Git state of the code in `folder`."""
        if folder not in self._git:
            self._git[folder] = git_state(folder)
        return self._git[folder]

    def turn(self, node: Node, work: str) -> AbstractContextManager[object]:
        """Wait while another run on this machine does `work`. Its death ends the wait too."""
        if not self.results or self.options.dry or not self.address(node):
            return nullcontext()
        url = self.results.url
        folder = (
            f"{tempfile.gettempdir()}/orca-locks-{os.getuid()}"
            if locations.is_url(url)
            else f"{url}/.locks"
        )
        return FileLock(f"{folder}/{hex_of(url, work)}", thread_local=False)


def content_hash_of(snapshot: Snapshot, replay: Replay) -> str:
    """The snapshot's link in the identity chain that includes the data."""
    if snapshot.kind == "parts":
        return hex_of(sorted(content_hash_of(replay.snapshot(i), replay) for i in snapshot.inputs))
    kind = snapshot.notes.get("source_kind", snapshot.kind)
    return str(snapshot.notes.get("content_hash") or hex_of(kind, snapshot.data_version))


def settled(node: Node, snapshot: Snapshot, previous: Snapshot | None, **report: Any) -> Settled:
    """The outcome of a node that has rows."""
    status = "unchanged" if previous and previous.id == snapshot.id else "updated"
    plain = NodeReport(node.kind, status, snapshot.rows, pipeline_hash=snapshot.pipeline_hash)  # type: ignore[arg-type]
    plain = replace(plain, snapshot=snapshot.id, data_version=snapshot.data_version)
    outcome = Settled(replace(plain, **report), snapshot, report.get("reasons", ()))
    return (
        outcome
        if status == "updated"
        else replace(outcome, report=replace(outcome.report, reasons=()))
    )


def partial(outcome: Settled) -> Settled:
    """The same outcome for a node that a trial left rows out of."""
    report = replace(outcome.report, status="partial", snapshot=None, data_version=None)
    return replace(outcome, report=report)
