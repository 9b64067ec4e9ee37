"""The rows of a function node that got no result."""

from dataclasses import replace

import polars as pl

from orca_core.engine.backlog import GIVE_UP_AFTER
from orca_core.engine.calls import Calls
from orca_core.engine.job import Failure
from orca_core.engine.run import Run
from orca_core.functions.binding import Arguments
from orca_core.graph.resolved import ResolvedFunction
from orca_core.model.display import printable
from orca_core.model.frame import Frame
from orca_core.model.indexing import INDEX
from orca_core.model.records import text_column
from orca_core.store.layouts import describe
from orca_core.store.replay import Own
from orca_core.store.snapshots import Snapshot

_SHOWN = 3


class Failures:
    """Each failed row, with its tags, error and traceback."""

    def __init__(
        self, frame: Frame, arguments: Arguments, answered: pl.Series, calls: Calls | None
    ) -> None:
        raised = calls.failures if calls else {}
        rows = (~answered).arg_true()
        found = {
            at: Failure(f"Argument {arguments.rejected[at]}")
            if at in arguments.rejected
            else raised.get(key)
            for at, key in zip(rows, arguments.keys.gather(rows), strict=True)
        }
        self._failures = {at: failure for at, failure in found.items() if failure}
        self._frame = frame
        self.stopped = len(self._failures) < len(found)
        """Whether the node gave up before it had tried every row."""

    def __len__(self) -> int:
        return len(self._failures)

    def frame(self) -> Frame:
        """The failed rows as a table."""
        frame = self._frame.take(pl.Series(list(self._failures), dtype=INDEX))
        data = {}
        for field in ("error", "traceback"):
            texts = [getattr(failure, field) for failure in self._failures.values()]
            data[field + "_" * (field in frame.tags)] = text_column(
                pl.Series(texts, dtype=pl.String)
            )
        return replace(frame, data=data)

    def notes(self) -> list[str]:
        """The first errors, for the report."""
        if not self._failures:
            return []
        notes = [
            f"row {printable(dict(tags), 120)} failed: {printable(next(iter(data.values())), 400)}"
            for tags, data in self.frame().slice(0, _SHOWN)
        ]
        stopped = [f"stopped early, since its first {GIVE_UP_AFTER} calls all failed"]
        return notes + stopped * self.stopped

    def publish(self, run: Run, resolved: ResolvedFunction) -> str | None:
        """Store the failed rows in place of the node's earlier ones, and give their snapshot."""
        node, address = resolved.node, run.address(resolved.node)
        if not self._failures:
            if address and not run.options.dry:
                run.publisher.later(lambda: run.replay.bucket.delete(address.key("failures")))
            return None
        frame = self.frame()
        draft = Snapshot("", "errors", len(frame), "", resolved.pipeline_hash, describe(frame))
        # The identity keeps the node's finished rows from being collected while it fails.
        draft = replace(draft, table="errors", detail={"identity": resolved.code.hash})
        snapshot, _ = run.keep(node, draft, own=Own(frame), frame=frame)
        run.publish(node, snapshot, None, [], "failures")
        return snapshot.id
