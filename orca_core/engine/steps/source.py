"""Root and derived sources."""

from collections.abc import Sequence
from dataclasses import replace

from orca_core.engine.file_checks import FileCheck
from orca_core.engine.run import Run, Settled, content_hash_of, settled
from orca_core.engine.steps import causes
from orca_core.errors import SourceError
from orca_core.graph.nodes import DerivedNode, Node, SourceNode, as_source
from orca_core.graph.resolved import Resolved, resolve_source
from orca_core.hashing.values import hex_of
from orca_core.model.file_columns import with_digests
from orca_core.model.frame import Column, Frame, concat
from orca_core.model.records import source_frame
from orca_core.store.bucket import safe_name
from orca_core.store.catalog import Address
from orca_core.store.derived import derived_folder, write_derived
from orca_core.store.history import all_rows
from orca_core.store.layouts import describe, from_table
from orca_core.store.publisher import table_folder
from orca_core.store.replay import Own
from orca_core.store.snapshots import Snapshot


class SourceStep:
    """Looks up the version when it is made, and reads the rows only if that is new."""

    def __init__(self, run: Run, node: SourceNode, peek: bool) -> None:
        self._run, self._node = run, node
        self._pinned, self._check = run.pin(node), FileCheck()
        head, previous = self._head, self._previous = run.head(node)
        self._version = self._pinned.version() if run.address(node) else None
        self._recipe = recipe_of(run, node, self._version)
        self._frame: Frame | None = None
        same = head and self._recipe and head.recipe == self._recipe
        if same and previous and self._check.vouches_for(run, previous):
            layout = run.replay.layout(previous).revived(run.types)
        elif peek and self._pinned.peek:
            layout = self._pinned.peek()
        else:
            layout = self._frame = self._read()
        self.resolved = resolve_source(node, layout)

    def settle(self) -> Settled:
        """Publish the rows that were read, if any."""
        run, node, frame = self._run, self._node, self._frame
        if frame is None:
            assert self._head and self._previous
            return replace(settled(node, self._previous, self._previous), causes=self._head.causes)
        if node.cumulative and run.address(node):
            frame = _with_history(run, frame, table_folder(_folder(node), frame))
        files = self._check.record(run, write=bool(run.address(node)))
        notes = {"source_kind": node.reader.kind, "version": self._version}
        draft = replace(_draft(self.resolved, frame), files=files, notes=notes)
        return _keep_rows(run, node, draft, frame, self._recipe, self._previous)

    def _read(self) -> Frame:
        part = self._run.partition(self._node)
        frame = self._pinned.read(part)
        frame = frame.filter(part.matches(frame)) if part else frame

        def digested(name: str, column: Column) -> Column:
            if not column.type.has_files:
                return column
            values, files, missing = with_digests(column.values)
            if missing:
                raise SourceError(f"Column {name!r}: {next(iter(missing.values()))}")
            self._check.rest_on(files)
            return replace(column, values=values)

        return frame.map_columns(digested)


class DerivedStep:
    """Reads its origin's snapshot: this run's if the origin is in it, else the published one."""

    def __init__(self, run: Run, node: DerivedNode, inputs: list[Resolved]) -> None:
        self._run, self._node = run, node
        self._replay, self._origin = run.replay, None
        if inputs:
            layout = inputs[0].layout
        else:
            pipeline, label = node.origin
            store, address = run.store_of(node), Address(pipeline or "", label)
            if store is run.store:
                self._origin = run.upstream(f"{pipeline}/{label}", address)
            else:
                self._replay = store.replay()
                self._origin = store.catalog.require(address, self._replay)
            layout = self._replay.layout(self._origin).revived(run.types)
        self.resolved = resolve_source(node, as_source(layout, node.source_id), inputs)

    def origin_hash(self) -> str:
        """The content hash of the published origin, which is this source's too."""
        assert self._origin
        return content_hash_of(self._origin, self._replay)

    def settle(self, *inputs: Settled) -> Settled:
        """Publish the origin's rows under this source's id, and as a plain Delta table."""
        run, node = self._run, self._node
        origin = inputs[0].snapshot if inputs else self._origin
        assert origin
        head, previous = run.head(node)
        recipe = hex_of(node.code_version(), origin.id)
        if head and previous and head.recipe == recipe:
            return replace(settled(node, previous, previous), causes=head.causes)
        frame = as_source(self._replay.frame(origin.id), node.source_id)
        if not run.address(node) or run.options.dry:
            return self._keep(origin, frame, inputs, recipe, previous)
        folder = derived_folder(node.pipeline or "", node.source_id)
        with run.turn(node, folder):  # two runs must not each win one of the table and the head
            if previous:  # after a crash from here on, the table may be ahead of the head
                run.publish(node, previous, None, [])
            run.publisher.later(lambda: write_derived(run.replay.bucket, folder, frame))
            outcome = self._keep(origin, frame, inputs, recipe, previous)
            run.publisher.wait()
        return outcome

    def _keep(
        self,
        origin: Snapshot,
        frame: Frame,
        inputs: Sequence[Settled],
        recipe: str,
        previous: Snapshot | None,
    ) -> Settled:
        run, node = self._run, self._node
        if self._replay is not run.replay:  # another store's snapshots cannot be replayed here
            frame = frame.map_columns(lambda _, column: column.loaded())
            notes = {"version": origin.id, "content_hash": content_hash_of(origin, self._replay)}
            draft = replace(_draft(self.resolved, frame), notes=notes)
            return _keep_rows(run, node, draft, frame, recipe, previous)
        if origin.kind == "parts":
            run.keep(node, origin)
        detail = {"source_id": node.source_id, "origin": list(node.origin)}
        hashes = origin.data_version, self.resolved.pipeline_hash
        draft = Snapshot("", "derived", len(frame), *hashes, describe(frame), (origin.id,), detail)
        snapshot, _ = run.keep(node, draft, frame=frame)
        why = causes.combined([] if inputs else [f"`{node.label}` changed"], inputs, previous)
        run.publish(node, snapshot, recipe, why)
        return settled(node, snapshot, previous, reasons=why)


def recipe_of(run: Run, node: SourceNode, version: str | None) -> str | None:
    """A hash of all that a source's rows are made of, files that they name aside."""
    part = run.partition(node)
    return version and hex_of(node.code_version(), version, part and vars(part))


def _folder(node: Node) -> str:
    return f"sources/{safe_name(node.pipeline or '')}/{safe_name(node.stable_id() or node.label)}"


def _draft(resolved: Resolved, frame: Frame) -> Snapshot:
    draft = Snapshot("", "source", len(frame), "", resolved.pipeline_hash, describe(frame))
    detail = {"source_id": frame.records[0].source_id}
    return replace(draft, detail=detail, table=_folder(resolved.node))


def _keep_rows(
    run: Run,
    node: Node,
    draft: Snapshot,
    frame: Frame,
    recipe: str | None,
    previous: Snapshot | None,
) -> Settled:
    snapshot, change = run.keep(node, draft, own=Own(frame), frame=frame, previous=previous)
    why = causes.combined(causes.of_source(node.label, change, previous), (), previous)
    run.publish(node, snapshot, recipe, why)
    return settled(node, snapshot, previous, reasons=why)


def _with_history(run: Run, frame: Frame, folder: str) -> Frame:
    """The current rows, and each distinct earlier row that is not among them."""
    if (table := all_rows(run.replay.bucket, folder)) is None:
        return frame
    earlier = from_table(describe(frame), table, run.replay.bucket)
    digests = earlier.row_digests()
    earlier = earlier.filter(
        digests.is_first_distinct() & ~digests.is_in(frame.row_digests().implode())
    )
    (record,), whole = frame.records, concat([frame, earlier])
    fields = [name for name, _ in record.fields]
    id_column = fields[0] if fields and fields != list(frame.tags) else None
    whole = source_frame(whole.columns, list(frame.tags), record.source_id, id_column)
    return replace(whole, records=(replace(record, values=whole.records[0].values),))
