"""Operators: applied afresh whenever an input is new, and stored only as far as replay needs."""

from collections.abc import Sequence
from dataclasses import replace

from orca_core.engine.run import Run, Settled, partial, settled
from orca_core.engine.steps import causes
from orca_core.errors import InputValidationError
from orca_core.graph.nodes import CacheMode
from orca_core.graph.resolved import ResolvedOperator
from orca_core.hashing.values import hex_of
from orca_core.model.frame import Frame, Record
from orca_core.model.records import copy_numbers, schema_hash
from orca_core.operators.kernel import Kept, extended
from orca_core.store.bucket import safe_name
from orca_core.store.history import all_rows, log_rows
from orca_core.store.layouts import describe, from_table
from orca_core.store.publisher import table_folder
from orca_core.store.replay import Own
from orca_core.store.snapshots import Snapshot


class OperatorStep:
    """One operator node in one run."""

    def __init__(self, run: Run, resolved: ResolvedOperator) -> None:
        self._run, self.resolved = run, resolved

    def apply(self, frames: Sequence[Frame]) -> tuple[Frame, int]:
        """The kernel's output for these rows, and the count of those left unmatched."""
        node, expected = self.resolved.node, self.resolved.layout
        with node.blamed():
            frame, unmatched = node.kernel.apply_counting(*extended(frames, self.resolved.suffixes))
            if node.kernel.kept is Kept.ROWS and schema_hash(frame) != schema_hash(expected):
                raise InputValidationError(
                    f"It gave the columns {frame.schemas()}, but {expected.schemas()} were "
                    "expected. Its columns must not depend on the rows; override output_schema."
                )
        return frame, unmatched

    def settle(self, *inputs: Settled) -> Settled:
        """Bring the node up to date."""
        run, node, kernel = self._run, self.resolved.node, self.resolved.node.kernel
        parents = [each.snapshot for each in inputs if each.snapshot]
        complete = all(each.complete for each in inputs)
        head, previous = run.head(node)
        ids, mode = tuple(parent.id for parent in parents), node.cache_mode
        recipe = hex_of(self.resolved.pipeline_hash, ids, mode.value)
        if head and previous and head.recipe == recipe:
            same = settled(node, previous, previous, unmatched=previous.notes["unmatched"])
            return replace(same, causes=head.causes)
        if mode is CacheMode.REPLAY:
            (frame, unmatched), kept, ids = (self._logged(), 0), Kept.ROWS, ()
        else:
            (frame, unmatched), kept = self.apply([run.frame(p) for p in parents]), kernel.kept
        if mode is CacheMode.LOG and complete and run.address(node) and not run.options.dry:
            rows = frame.map_columns(lambda _, column: column.loaded())
            run.publisher.later(lambda: log_rows(run.replay.bucket, self._log_folder(), rows))
        own = (
            None
            if kept is Kept.SETTINGS
            else Own(frame if kept is Kept.ROWS else Frame({}, {}, frame.records))
        )
        draft = Snapshot(
            "",
            "operator",
            len(frame),
            hex_of(self.resolved.identity, [parent.data_version for parent in parents]),
            self.resolved.pipeline_hash,
            describe(frame),
            ids,
            detail={
                "operator": kernel.kind,
                "settings": kernel.settings(),
                "identity": self.resolved.identity,
                "kept": kept.name,
                "cache_mode": mode.value,
                "suffixes": self.resolved.suffixes,
                "reads": kernel.reads(*(parent.layout for parent in self.resolved.inputs)),
            },
            notes={
                "unmatched": unmatched,
                "log": None if mode is CacheMode.OFF else self._log_folder(),
            },
            table=f"nodes/{self.resolved.pipeline_hash}" if own else None,
            stored=describe(own.frame) if own and kept is Kept.RECORDS else None,
        )
        snapshot, _ = run.keep(
            node, draft, own=own, frame=frame, previous=previous, complete=complete
        )
        if not complete:
            return partial(settled(node, snapshot, previous))
        edited = previous and previous.detail.get("identity") != self.resolved.identity
        why = causes.combined(
            [f"operator `{node.label}` changed"] if edited else [], inputs, previous
        )
        lasting = not kernel.is_volatile() and mode is not CacheMode.REPLAY
        run.publish(node, snapshot, recipe if lasting else None, why)
        return settled(node, snapshot, previous, unmatched=unmatched, reasons=why)

    def _log_folder(self) -> str:
        """One log for each structure and set of named sources, whatever their rows."""
        layout = self.resolved.layout
        name = hex_of(self.resolved.pipeline_hash, [record.scope for record in layout.records])
        return table_folder(
            f"operators/{safe_name(self.resolved.node.pipeline or '')}/{name}", layout
        )

    def _logged(self) -> Frame:
        bucket = self._run.replay.bucket
        if (table := all_rows(bucket, self._log_folder())) is None:
            raise InputValidationError(
                "There is nothing to replay. Run this operator with cache_mode='log' first."
            )
        frame = from_table(describe(self.resolved.layout), table, bucket)
        frame = frame.take(frame.row_digests().arg_sort())
        # One record may have had several values over time, and records must tell rows apart.
        return replace(
            frame, records=(*frame.records, Record(copy_numbers([frame.identities()])))
        ).sorted()
