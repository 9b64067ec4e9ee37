"""`Provenance`: the questions that a store answers without any user code."""

from collections.abc import Hashable, Iterator
from functools import cache
from typing import Any

from orca_core.audit.arguments import check
from orca_core.audit.diff import Diff
from orca_core.audit.impact import Impact
from orca_core.audit.lineage import Lineage, made_columns, name_of
from orca_core.audit.picture import Box, draw
from orca_core.audit.prov import prov_document
from orca_core.audit.trace import Trace
from orca_core.engine.report import RunReport
from orca_core.errors import InputValidationError, NotFoundError
from orca_core.hashing.columns import digest_rows
from orca_core.model.display import counted
from orca_core.model.locations import Location
from orca_core.model.records import parse_token
from orca_core.model.selection import Where
from orca_core.store.catalog import Address, RunRecord, joined
from orca_core.store.replay import Own, function_owner, source_info
from orca_core.store.snapshots import Snapshot
from orca_core.store.store import Store, as_store

RunRef = str | RunReport | RunRecord
"""A run's id or the start of it, or its report."""


class Provenance:
    """What a store has recorded of the pipeline with this name. It runs and writes nothing."""

    def __init__(self, pipeline: str, store: Store | Location | None = None) -> None:
        check(pipeline=pipeline)
        self.pipeline, self.store = pipeline, as_store(store)

    def trace(
        self,
        label: str,
        *,
        where: Where | None = None,
        column: str | None = None,
        run: RunRef | None = None,
    ) -> Trace:
        """The source cells behind a node's rows that match `where`, as last published or in `run`.

        It follows every data column, or only `column`.
        """
        check(label=label, where=where, column=column)
        lineage, run_id = self._lineage(), None if run is None else _id_of(run)
        snapshot = self.store.snapshot(self.pipeline, label, lineage.replay, run_id)
        return Trace(lineage, label, snapshot, where, column, cache(self._labels))

    def impact(
        self, label: str, *, where: Where | None = None, column: str | None = None
    ) -> Impact:
        """The published rows, of any pipeline, that rest on a node's rows that match `where`."""
        check(label=label, where=where, column=column)
        lineage = self._lineage()
        snapshot = self.store.snapshot(self.pipeline, label, lineage.replay)
        return Impact(lineage, label, snapshot, where, column, published(self.store, lineage))

    def diff(self, before: RunRef | None = None, after: RunRef | None = None) -> Diff:
        """What changed from one run to another: by default to the last, from the one before it.

        A run of one partition is compared only with another of that partition.
        """
        lineage, labels, later = self._lineage(), self._labels(), self._run(after)
        earlier = self._run(before, later)
        if _scope(earlier) != _scope(later):
            raise InputValidationError(
                f"Run {earlier.run_id} is of {_scope(earlier)}, and run {later.run_id} of "
                f"{_scope(later)}. Compare two runs of the same rows."
            )
        states = (self._nodes_of(run, lineage, labels) for run in (earlier, later))
        return Diff(lineage, (earlier.run_id, later.run_id), *states)

    def to_prov(self, run: RunRef | None = None) -> dict[str, Any]:
        """A run, by default the last, as a W3C PROV-JSON document."""
        return prov_document(self._lineage(), self._run(run), self._labels())

    def to_svg(self) -> str:
        """A picture of the published nodes."""
        lineage, labels = self._lineage(), self._labels()
        nodes = {
            k[1]: s for k, s in published(self.store, lineage).items() if k[0] == self.pipeline
        }
        if not nodes:
            self.store.catalog.require(Address(self.pipeline, ""), lineage.replay)
        boxes: dict[Hashable, Box] = {}
        for label, whole in nodes.items():
            part = lineage.parts(whole)[0]
            parents = (lineage.parts(lineage.replay.snapshot(each))[0] for each in part.inputs)
            inputs = [labels[each.id] for each in parents if labels.get(each.id) in nodes]
            lines = [label, f"{part.kind}, {counted(whole.rows, 'row')}"]
            boxes[label] = Box(part.kind, lines, inputs)
        return draw(f"Pipeline {self.pipeline}", boxes)

    def __repr__(self) -> str:
        return f"Provenance({self.pipeline!r}, {self.store!r})"

    def _lineage(self) -> Lineage:
        return Lineage(self.store.replay())

    def _run(self, run: RunRef | None, following: RunRecord | None = None) -> RunRecord:
        """The run that is named, or else the last of the same rows before `following`."""
        if run is not None:
            return self.store.catalog.run(_id_of(run), self.pipeline)
        runs = self.store.runs(self.pipeline)
        if following:
            earlier = (each for each in runs if each.started < following.started)
            runs = [each for each in earlier if _scope(each) == _scope(following)]
            # A trial or a failed run has no rows of the nodes that are worth comparing.
            runs = [r for r in runs if all(n["snapshot"] for n in r.nodes.values())] or runs
        if not runs:
            which = f" before {following.run_id}, of {_scope(following)}" if following else ""
            raise NotFoundError(f"{self.store.url} has no run of {self.pipeline!r}{which}.")
        return runs[-1]

    def _labels(self) -> dict[str, str]:
        """Each snapshot's label, after its pipeline's name if that is another."""
        found = sorted(_publications(self.store), key=lambda each: each[0] == self.pipeline)
        return {
            snapshot: label if pipeline == self.pipeline else f"{pipeline}/{label}"
            for pipeline, label, snapshot in found
        }

    def _nodes_of(
        self, run: RunRecord, lineage: Lineage, labels: dict[str, str]
    ) -> dict[str, Snapshot]:
        """The nodes of a run and those that they rest on, upstream first."""
        own: dict[str, list[str]] = {}
        for label, node in run.nodes.items():
            if node["snapshot"]:
                own.setdefault(node["snapshot"], []).append(label)
        found: dict[str, list[Snapshot]] = {}
        for each in lineage.upstream(*own):
            for label in own.get(each.id) or [labels.get(each.id) or name_of(each)]:
                if each.id in own or (each.kind != "parts" and label not in run.nodes):
                    found[label] = [*found.pop(label, ()), each]
        return {
            label: parts[0] if len(parts) == 1 else joined(parts, label, lineage.replay)
            for label, parts in found.items()
        }


def published(store: Store, lineage: Lineage) -> dict[tuple[str, str], Snapshot]:
    """What each pipeline and label of a store last published."""
    addresses = dict.fromkeys((head.pipeline, head.label) for head in store.catalog.heads())
    found = {a: store.catalog.published(Address(*a), lineage.replay) for a in addresses}
    return {address: snapshot for address, snapshot in found.items() if snapshot}


def resolve(token: str, store: Store | Location | None = None, *, run: RunRef | None = None) -> Any:
    """The value that a source-info token names: the latest that it had, or the one in `run`."""
    owner, _, column = parse_token(token)
    store = as_store(store)
    lineage, found = Lineage(store.replay()), {}
    for pipeline, snapshot in _newest_first(store, lineage, run):
        named = function_owner(snapshot) if snapshot.kind == "function" else name_of(snapshot)
        derived = snapshot.kind == "derived"
        if pipeline in found or named != owner or not (derived or column in made_columns(snapshot)):
            continue
        own = Own(lineage.replay.frame(snapshot.id)) if derived else lineage.replay.own(snapshot)
        tokens = source_info(snapshot, own, column)
        assert tokens is not None
        if len(at := (tokens == token).arg_true()):
            found[pipeline] = own.frame.take(at[:1]).column(column)
    if not found:
        raise NotFoundError(f"No published rows in {store.url} have the cell {token!r}.")
    if len({digest_rows([cell.values], None)[0] for cell in found.values()}) > 1:
        raise InputValidationError(
            f"The pipelines {sorted(found)} each have another value for {token!r}. Name a run."
        )
    return next(iter(found.values())).to_python()[0]


def _newest_first(
    store: Store, lineage: Lineage, run: RunRef | None
) -> Iterator[tuple[str, Snapshot]]:
    """Each snapshot that was published, with the pipeline that did so."""
    if run is not None:
        record = store.catalog.run(_id_of(run))
        ids = (node["snapshot"] for node in record.nodes.values() if node["snapshot"])
        yield from ((record.pipeline, each) for each in reversed(lineage.upstream(*ids)))
        return
    for pipeline, _, snapshot in dict.fromkeys(reversed(_publications(store))):
        yield pipeline, lineage.replay.snapshot(snapshot)


def _publications(store: Store) -> list[tuple[str, str, str]]:
    """Each pipeline, label and snapshot, oldest first. Heads outlive the records of their runs."""
    heads = list(store.catalog.heads())
    # A run that brought another pipeline's node up to date records it as "pipeline/label".
    foreign = {f"{head.pipeline}/{head.label}": (head.pipeline, head.label) for head in heads}
    earlier = [
        (*foreign.get(label, (run.pipeline, label)), node["snapshot"])
        for run in store.runs()
        for label, node in run.nodes.items()
        if node["snapshot"]
    ]
    return earlier + [(head.pipeline, head.label, head.snapshot) for head in heads if head.snapshot]


def _scope(run: RunRecord) -> str:
    """The rows that a run was for, in words."""
    key = next((node["partition"] for node in run.nodes.values() if node.get("partition")), None)
    return "all rows" if key is None else f"the partition {key!r}"


def _id_of(run: RunRef) -> str:
    check(run=run)
    return run if isinstance(run, str) else run.run_id
